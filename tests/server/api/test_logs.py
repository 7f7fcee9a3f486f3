"""A log never loses output without a word, and nobody's reading starves another's."""

import asyncio
from collections import Counter
from dataclasses import replace

import pytest

from gateway_server._services.logs import _rest
from gateway_server.backends import LogChunk, TemporaryError
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import basic
from tests.rigs.waiting import eventually

CUT = b"[cluster-gateway: earlier output was cut]\n"
UNSURE = b"[cluster-gateway: some output may be missing here]\n"


def numbers(*span):
    return b"".join(b"%d\n" % number for number in range(*span))


@pytest.fixture
def around_reads(monkeypatch):
    """Give it a function of the member and the true answer."""
    read_log = SimulatedBackend.read_log

    def install(change):
        async def changed(self, member, limit, cursor=None):
            return await change(member, await read_log(self, member, limit, cursor))

        monkeypatch.setattr(SimulatedBackend, "read_log", changed)

    return install


async def follow(sim, name, user="alice"):
    url = f"{sim.url}/api/v2/clusters/{name}/logs?follow=true"
    stream = await sim.session.get(url, headers=basic(user))
    assert b"starts" in await stream.content.readline()
    return stream


async def test_a_tail_says_that_there_was_more_also_once_it_is_saved(sim):
    name = await sim.running()
    [scheduler] = sim.world.named("scheduler")
    scheduler.log, path = numbers(300_000), f"/api/v2/clusters/{name}/logs"
    live = (await sim.call("GET", path)).body
    assert (await sim.call("GET", f"{path}?tail=1")).body == b"299999\n"
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.reaches(name, "stopped")
    for tail in (live, (await sim.call("GET", path)).body):
        assert tail.startswith(CUT) and scheduler.log.endswith(tail.removeprefix(CUT))


async def test_a_follower_is_told_what_the_backend_skipped(sim, around_reads):
    async def skipping(member, chunk):
        return replace(chunk, skipped=77) if chunk.data == b"later\n" else chunk

    around_reads(skipping)
    async with await follow(sim, await sim.running()) as stream:
        [scheduler] = sim.world.named("scheduler")
        scheduler.log += b"half"
        assert await stream.content.readexactly(4) == b"half"
        scheduler.log += b"later\n"
        mark = b"\n[cluster-gateway: 77 bytes of output were skipped here]\n"
        assert await stream.content.readuntil(b"later\n") == mark + b"later\n"


async def test_a_tail_that_stands_in_for_a_lost_place_starts_a_line(sim, around_reads):
    chunks = [LogChunk(b"half", "", 0), LogChunk(b"later\n", "", None)]

    async def placeless(member, chunk):
        return chunks.pop(0) if chunks else LogChunk(b"", "")

    async with await follow(sim, await sim.running()) as stream:
        around_reads(placeless)
        assert await stream.content.readuntil(b"later\n") == b"half\n" + CUT + b"later\n"


async def test_a_follower_that_is_behind_at_the_end_is_told(sim):
    name = await sim.running()
    [scheduler] = sim.world.named("scheduler")
    async with await follow(sim, name) as stream:
        # More than the connection holds, so the follower cannot keep up.
        scheduler.log += b"".join(b"%999d\n" % number for number in range(50_000))
        await sim.call("DELETE", f"/api/v2/clusters/{name}")
        await sim.reaches(name, "stopped")
        before, rest = (await stream.read()).split(UNSURE)
    assert before.strip() in scheduler.log and rest and scheduler.log.endswith(rest)


@pytest.mark.parametrize("kind", [TemporaryError, OSError])
async def test_a_follow_outlasts_one_failed_read(sim, around_reads, kind):
    failures = [kind("Stale file handle.")]

    async def failing(member, chunk):
        if failures:
            raise failures.pop()
        return chunk

    async with await follow(sim, await sim.running()) as stream:
        around_reads(failing)
        sim.world.named("scheduler")[0].log += b"more\n"
        assert await stream.content.readline() == b"more\n"


@pytest.mark.parametrize(
    ("tail", "sent", "rest"),
    [
        (b"a\na\na\n", b"a\n", b"a\na\n"),
        (b"a\n", b"a\nb\n", b""),
        (CUT + numbers(500, 2000), numbers(1000), numbers(1000, 2000)),
        (CUT + numbers(1500, 2000), numbers(1000), UNSURE + numbers(1500, 2000)),
        (CUT + b"same\n" * 9000 + b"end\n", b"same\n" * 5000, UNSURE + b"end\n"),
        (CUT + b"end\n", b"", CUT + b"end\n"),
    ],
    ids=["whole", "older", "overlapping", "apart", "repeating", "unread"],
)
def test_a_saved_tail_continues_what_was_sent_or_says_that_it_may_not(tail, sent, rest):
    assert _rest(tail, sent, is_behind=False) == rest


async def test_one_users_hanging_reads_leave_room_for_another(sim, around_reads):
    greedy, modest = await sim.running(), await sim.running(user="bob")
    under_way, released = Counter(), asyncio.Event()

    async def hanging(member, chunk):
        under_way[member.owner] += 1
        if member.owner == "alice":
            await released.wait()
        return chunk

    around_reads(hanging)
    flood = asyncio.gather(*(sim.call("GET", f"/api/v2/clusters/{greedy}/logs") for _ in range(40)))
    await eventually(lambda: under_way["alice"] >= 4)
    reply = await sim.call("GET", f"/api/v2/clusters/{modest}/logs", user="bob")
    seen = dict(under_way)
    released.set()
    assert b"starts" in reply.body and seen == {"alice": 4, "bob": 1}
    assert {reply.status for reply in await flood} == {200}
