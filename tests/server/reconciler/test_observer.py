import asyncio
from types import SimpleNamespace

import pytest

from gateway_server._model import MemberRecord, Phase, Presence
from gateway_server._reconciler.observer import Observer
from gateway_server.backends import Member, Observation, Role, State

ABSENT = Observation(State.ABSENT)


@pytest.mark.parametrize("news", [{"presence": Presence.CONNECTED}, {"phase": Phase.RUNNING}])
async def test_an_absence_from_before_a_late_start_does_not_count_against_the_member(news):
    async def check(members):
        return {member.name: ABSENT for member in members}

    backend = SimpleNamespace(check_clusters=check, check_workers=check, call_timeout=60)
    backend.cluster_status_period = backend.worker_status_period = 60
    woken, member = asyncio.Queue(), Member("w", Role.WORKER, "c")
    record = MemberRecord("w", Role.WORKER, "default", 0, Phase.NEW, 0)
    observer, cluster = Observer(backend, woken.put_nowait), SimpleNamespace(members={"w": record})
    serving = asyncio.create_task(observer.serve_requests())

    observer.watch(member, Phase.NEW)
    await woken.get()
    assert observer.seen(cluster) == {"w": ABSENT}
    for name, value in news.items():
        setattr(record, name, value)
    assert observer.seen(cluster) == {}

    observer.watch(member, Phase.RUNNING)
    observer.request("w")
    await woken.get()
    assert observer.seen(cluster) == {"w": ABSENT}
    serving.cancel()
