"""A member's record says what it is and where it runs. Its name says nothing."""

import secrets
import time

from gateway_server._model import MemberId, MemberRecord, MemberRole, Phase
from gateway_server.backends import Observation, Role, State
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually


async def test_a_job_runs_and_explains_its_failure_whatever_its_members_are_called(
    sim, monkeypatch
):
    def opaque(cluster, role, number=0):
        return MemberId(f"m{secrets.token_hex(4)}", cluster, role, number)

    monkeypatch.setattr(MemberId, "new", opaque)
    await sim.submit("a", workers=2, retries=0)
    driver = await sim.driver("a")
    cluster = (await sim.job("a"))["cluster"]
    await sim.has_workers(cluster, 2)
    path = f"/api/v2/clusters/{cluster}"
    members = (await sim.call("GET", f"{path}/members")).json["items"]
    assert [member["name"] for member in members] == ["scheduler", "worker-1", "worker-2"]
    log = await sim.call("GET", f"{path}/logs?member=worker-2")
    assert log.body.decode() == f"{members[2]['id']} starts\n"

    await sim.world.show(members[1]["id"], Observation(State.EXITED, exit_status=1))
    await eventually(lambda: sim.registry.clusters.get_live(cluster).workers_named == 3)
    events = (await sim.call("GET", f"{path}/events")).json["items"]
    assert ("worker_exited", "worker-1") in [(one["code"], one["member"]) for one in events]

    await driver.finish(exit_status=3)
    await sim.job_ends("a")
    await eventually(lambda: not sim.world.processes)
    await sim.restart()
    report = await sim.job("a")
    assert (report["exit_code"], report["reason"]["member"]) == (3, "driver")
    assert report["reason"]["log_tail"].endswith(" starts\n")


async def test_a_worker_is_started_read_stopped_and_charged_on_its_own_backend(
    simulation, monkeypatch
):
    calls = set()

    def record_calls(method, members_of):
        original = getattr(SimulatedBackend, method)

        async def recorded(backend, first, *rest):
            workers = [one for one in members_of(first) if one.role is Role.WORKER]
            calls.update((method, backend.context.label, one.cluster_handle) for one in workers)
            return await original(backend, first, *rest)

        monkeypatch.setattr(SimulatedBackend, method, recorded)

    record_calls("start_member", lambda launch: [launch.member])
    record_calls("check_members", list)
    record_calls("read_log", lambda member: [member])
    record_calls("stop_member", lambda member: [member])
    gateway = simulation.config.DaskGateway
    del gateway["backend_class"]
    gateway.backends = {name: {"backend_class": SimulatedBackend} for name in ("home", "away")}
    sim = await simulation.start()
    name = await sim.running()

    def add_worker(draft):
        now, role = time.time(), MemberRole.WORKER
        draft.workers_named = draft.groups["default"].target = 1
        draft.members.put(MemberRecord("w", name, role, 1, "away", "default", now, Phase.NEW, now))

    await sim.registry.clusters.update(name, add_worker)
    await sim.has_workers(name, 1)
    await sim.restart()
    away = sim.world.processes["w"].label
    assert away != sim.world.processes[f"{name}-scheduler"].label
    assert (await sim.call("GET", f"/api/v2/clusters/{name}/logs?member=w")).body == b"w starts\n"
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.reaches(name, "stopped")

    methods = ("start_member", "check_members", "read_log", "stop_member")
    assert calls == {(method, away, None) for method in methods}
    usage = (await sim.call("GET", "/api/v2/usage?by=backend", user=ADMIN)).json["items"]
    assert {row["backend"] for row in usage} == {"home", "away"}
