"""Everybody is served in time, beside a greedy user and among hiccups and steps of the clock.

Nothing crashes here and no message is lost, so that every wait has a tight bound.
"""

import asyncio
import contextlib
import time

import pytest

from gateway_server._fair_queue import FairQueue
from gateway_server._model import Status
from gateway_server._reconciler.planner import Age
from gateway_server._reconciler.stopwatches import Reading
from gateway_server._registry.database.uptime import Uptime
from gateway_server.models import User
from tests.rigs.virtual import jobs
from tests.rigs.virtual.faults import Faults
from tests.rigs.virtual.site import simulate
from tests.rigs.virtual.world import FaultyBackend

TIMEOUT = 40
"""Of starts, of leases and of idleness."""
GREEDY, MUTE = User("greedy"), User("mute")
# At 1.5 s a call and two at a time, either half of this takes longer than any bound below.
GREEDY_WORKERS, GREEDY_JOBS = 120, 8
TO_RUN, TO_HAVE_WORKERS, TO_STOP, FOR_A_JOB = 15, 30, 30, 80


def configure(c):
    c.ClusterConfig.update(cluster_max_workers=GREEDY_WORKERS, idle_timeout=TIMEOUT)
    c.Backend.update(parallelism=2, cluster_start_timeout=TIMEOUT, worker_start_timeout=TIMEOUT)
    c.Proxy.resume_timeout, c.DaskGateway.lease_timeout = 10, TIMEOUT


class Day:
    def __init__(self, site):
        self.site, self.chance = site, site.faults.random
        site.world.call_time, site.world.mute = 1.5, {MUTE.name}

    async def run(self):
        troubles = [asyncio.create_task(self.hiccups()), asyncio.create_task(self.clock_steps())]
        people = [self.greedy(), self.submitter(), self.forgetful(), self.idler(), self.unlucky()]
        people += [self.modest(User(f"modest{n}"), after) for n, after in enumerate([10, 70, 130])]
        try:
            await asyncio.gather(*people)
        finally:
            for trouble in troubles:
                trouble.cancel()

    async def hiccups(self):
        """They come more often than any timeout is long, and cost about a tenth of the time."""
        while True:
            await asyncio.sleep(self.chance.uniform(15, 25))
            if self.chance.random() < 0.5:
                self.chance.choice(self.site.gateways).pause_for(2.5)
            else:
                self.site.faults.is_database_down = True
                await asyncio.sleep(1)
                self.site.faults.is_database_down = False

    async def clock_steps(self):
        while True:
            await asyncio.sleep(self.chance.uniform(10, 30))
            self.site.faults.step_clock(self.chance.choice(self.site.gateways))

    async def greedy(self):
        name = await self.site.create(GREEDY_WORKERS, GREEDY)
        for number in range(GREEDY_JOBS):
            await jobs.submit(self.site, f"greedy{number}", [0], user=GREEDY)
        cluster = await self.until(name, lambda seen: serving(seen) == GREEDY_WORKERS)
        assert cluster.workers_named == GREEDY_WORKERS, "A wait in the queue counted as a failure."
        await self.site.stop(name)
        for number in range(GREEDY_JOBS):
            assert await jobs.outcome(self.site, f"greedy{number}", GREEDY) == b"greedy%d" % number

    async def modest(self, user, after):
        await asyncio.sleep(after + self.chance.uniform(0, 10))
        with within(TO_HAVE_WORKERS, "for two workers"):
            with within(TO_RUN, "for a cluster"):
                name = await self.site.create(2, user, lease=True)
                renewing = asyncio.create_task(self.renew(name))
                await self.until(name, lambda seen: seen.status is Status.RUNNING)
            await self.until(name, lambda seen: serving(seen) == 2)
        await asyncio.sleep(1.5 * TIMEOUT)
        renewing.cancel()
        with within(TO_STOP, "for a stop"):
            await self.site.stop(name)
            cluster = await self.until(name, lambda seen: seen.ended_at)
        assert cluster.stop_reason.code == "requested"

    async def submitter(self):
        await asyncio.sleep(self.chance.uniform(20, 60))
        with within(FOR_A_JOB, "for a job"):
            await jobs.submit(self.site, "modest", [0])
            outcome = await jobs.outcome(self.site, "modest")
        assert outcome == b"modest"

    async def forgetful(self):
        await self.ends_in_time(await self.site.create(0, lease=True), "lease_expired")

    async def idler(self):
        name = await self.site.create(0)
        await asyncio.sleep(self.chance.uniform(20, 60))
        self.site.world.idle_since[name] = time.monotonic()
        await self.ends_in_time(name, "idle_timeout")

    async def unlucky(self):
        await self.ends_in_time(await self.site.create(0, MUTE), "start_timeout")

    async def ends_in_time(self, name, code):
        began = time.monotonic()
        with within(2 * TIMEOUT, f"for {code}"):
            cluster = await self.until(name, lambda seen: seen.stop_reason)
        assert cluster.stop_reason.code == code
        assert time.monotonic() - began > TIMEOUT - 3, f"{code} came early."
        self.site.wanted[name] = None

    async def renew(self, name):
        user = self.site.owners[name]
        while True:
            await self.site.world.ask(lambda gateway: gateway.clusters.set_lease(user, name, True))
            await asyncio.sleep(TIMEOUT / 4)

    async def until(self, name, condition):
        deadline = time.monotonic() + 600
        while True:
            cluster = await self.site.world.ask(lambda gateway: gateway.registry.clusters.get(name))
            if condition(cluster) or time.monotonic() > deadline:
                return cluster
            assert not cluster.ended_at, f"It ended early: {cluster.stop_reason}"
            await asyncio.sleep(1)


def serving(cluster):
    return sum(worker.is_serving for worker in cluster.workers())


@contextlib.contextmanager
def within(bound, what):
    began = time.monotonic()
    yield
    assert (waited := time.monotonic() - began) <= bound, f"Somebody waited {waited:.0f} s {what}."


def crowded_day(seed):
    simulate(Faults(seed), lambda site: Day(site).run(), 1 + seed % 2, configure)


def test_everybody_is_served_in_time(pytestconfig):
    first = pytestconfig.getoption("--first-seed")
    for seed in range(first, first + max(pytestconfig.getoption("--seeds") // 25, 2)):
        print(f"Seed {seed}")
        crowded_day(seed)


def test_logs_that_hang_hold_up_a_large_clusters_stop_no_longer_than_a_small_ones(monkeypatch):
    async def stop_a_large_cluster(site):
        day, site.world.call_time = Day(site), 0
        name = await site.create(40)
        await day.until(name, lambda seen: serving(seen) == 40)
        with within(120, "for a stop"):
            await site.stop(name)
            await day.until(name, lambda seen: seen.ended_at)

    monkeypatch.setattr(FaultyBackend, "read_log", lambda *_: asyncio.Event().wait())
    simulate(Faults(0), stop_a_large_cluster, 1, configure)


def test_it_finds_a_queue_that_serves_the_first_to_come(monkeypatch):
    acquire, release = FairQueue.acquire, FairQueue.release
    monkeypatch.setattr(FairQueue, "acquire", lambda self, *_, **__: acquire(self, ""))
    monkeypatch.setattr(FairQueue, "release", lambda self, _: release(self, ""))
    with pytest.raises(AssertionError, match=r"Somebody waited|start_timeout"):
        crowded_day(0)


def test_it_finds_timeouts_that_begin_again_after_a_hiccup(monkeypatch):
    halt, read, halted_at = Uptime.halt, Reading.__call__, [0]

    def note_halt(self, since):
        halted_at.append(time.monotonic())
        halt(self, since)

    def since_the_last_halt(self, moment):
        return Age(
            read(self, moment).real,
            min(read(self, moment).served, time.monotonic() - halted_at[-1]),
        )

    monkeypatch.setattr(Uptime, "halt", note_halt)
    monkeypatch.setattr(Reading, "__call__", since_the_last_halt)
    with pytest.raises(AssertionError, match=r"waited .* for (lease_expired|start_timeout)"):
        for seed in range(0, 20, 2):
            crowded_day(seed)


def test_it_finds_trust_in_the_wall_clock(monkeypatch):
    monkeypatch.setattr(Reading, "__call__", lambda _, moment: Age(*[time.time() - moment] * 2))
    with pytest.raises(
        AssertionError, match=r"early|start_timeout|Somebody waited|no longer running"
    ):
        crowded_day(0)
