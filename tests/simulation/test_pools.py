"""Warm pools and early workers, among faults and on the virtual clock."""

import asyncio
import time

import pytest

from gateway_server._model import Phase
from gateway_server._monitoring import POOL_STARTS
from gateway_server._reconciler.pools.keeper import Keeper
from gateway_server.backends import Observation, Role, State
from gateway_server.options import Mapping, Options
from tests.rigs.virtual.faults import Faults
from tests.rigs.virtual.site import simulate
from tests.rigs.virtual.spares import PoolingBackend, free_spares

from .test_simulation import a_bad_day


def pooling(pool=(), **settings):
    def configure(c):
        c.DaskGateway.backend_class = PoolingBackend
        c.Backend.warm_pools = {"usual": {"schedulers": 1, "workers": 2, **dict(pool)}}
        c.Backend.cluster_options = Options(Mapping("environment"))
        for name, value in settings.items():
            section, _, setting = name.partition("__")
            c[section][setting] = value

    return configure


async def full(site, spares=3):
    site.spares = spares
    await site.converge()


def starts(outcome):
    return sum(POOL_STARTS.labels("default", role, outcome)._value.get() for role in Role)


async def one_warm_life(site):
    await full(site)
    await site.create(workers=2)
    await site.converge()


def test_a_crash_between_any_two_steps_leaks_no_spare_and_uses_none_twice(pytestconfig):
    """The short run tries every seventh."""
    long_runs = pytestconfig.getoption("--seeds") // 500
    for seed in range(long_runs or 1):
        site = simulate(undisturbed := Faults(seed), one_warm_life, configure=pooling())
        assert site.world.warm_starts == 3
        for step in range(1, len(undisturbed.steps) + 1, 1 if long_runs else 7):
            print(f"Seed {seed}, step {step}: {undisturbed.steps[step - 1]}")
            simulate(Faults(seed, crash_at_step=step), one_warm_life, configure=pooling())


def test_seeded_faults(pytestconfig):
    async def story(site):
        site.spares = 3
        await a_bad_day(site)

    first, warm_starts = pytestconfig.getoption("--first-seed"), 0
    for seed in range(first, first + max(6, pytestconfig.getoption("--seeds") // 10)):
        print(f"Seed {seed}")
        faults = Faults(seed, rate=[0.01, 0.05][seed % 2])
        warm_starts += simulate(faults, story, 1 + seed % 3, pooling()).world.warm_starts
    assert warm_starts


def test_it_finds_a_spare_that_is_never_stopped(monkeypatch):
    async def story(site):
        await full(site)
        site.world.crash(free_spares(site.world)[0])
        await asyncio.sleep(5)

    monkeypatch.setattr(Keeper, "stop_dismissed", lambda _: asyncio.sleep(0))
    monkeypatch.setattr(Keeper, "_is_past_hope", lambda *_: False)  # Or the sweeper would step in.
    with pytest.raises(AssertionError, match="the spares are"):
        simulate(Faults(0), story, configure=pooling())


def test_only_a_like_member_is_a_hit_and_each_outcome_is_counted():
    async def story(site):
        await full(site)
        before = {outcome: starts(outcome) for outcome in ("hit", "empty", "unlike")}
        await site.create(workers=1, options={"environment": {"IMAGE": "other"}})
        await site.converge()
        await site.create(workers=3, options={"environment": {"MINE": "1"}})
        await site.converge()
        assert {o: starts(o) - n for o, n in before.items()} == {"hit": 3, "empty": 1, "unlike": 2}

    assert simulate(Faults(0), story, configure=pooling()).world.warm_starts == 3


def test_a_pool_follows_the_time_of_day():
    async def story(site):
        await asyncio.sleep(1)
        for hour, spares in ((7, 0), (8, 3), (17, 3), (18, 0)):
            site.gateways[0].clock_error = (hour * 3600 - time.time()) % 86400
            await asyncio.sleep(5)
            await full(site, spares)

    simulate(Faults(0), story, configure=pooling({"during": "* 8-17 * * *"}))


def test_old_spares_are_replaced_one_by_one():
    async def story(site):
        await full(site)
        first = {process.spare for process in free_spares(site.world)}
        for _ in range(200):
            ready = site.gateways[0].registry.ready_spares()
            assert any(spare.role is Role.WORKER for spare in ready)
            await asyncio.sleep(0.5)
        assert first.isdisjoint(process.spare for process in free_spares(site.world))

    simulate(Faults(0), story, configure=pooling(Backend__spare_lifetime=100))


def test_spares_count_toward_capacity_and_make_room_before_a_cold_start():
    async def story(site):
        await full(site)
        await site.create(workers=2, options={"environment": {"IMAGE": "other"}})
        site.spares, most = 2, 0
        for _ in range(300):
            most = max(most, len(site.world.processes))
            await asyncio.sleep(0.1)
        assert most == 5
        await site.converge()
        await site.create(workers=1)
        await full(site, 0)
        assert site.world.warm_starts == 2
        for name in site.wanted:
            await site.stop(name)
        await full(site)

    limits = {"default": {"cores": 5}}
    simulate(Faults(0), story, configure=pooling(Quotas__backends=limits))


def test_spares_give_way_to_a_member_that_the_backend_has_no_room_for():
    async def story(site):
        await full(site)
        name = await site.create(workers=1, options={"environment": {"IMAGE": "other"}})
        await asyncio.sleep(15)
        assert not free_spares(site.world)
        assert site.gateways[0].registry.clusters.get_live(name).primary.phase is Phase.RUNNING
        await site.stop(name)

    simulate(Faults(0), story, configure=pooling(PoolingBackend__room=3))


def test_early_workers_make_way_for_a_scheduler_that_waits_and_are_not_blamed():
    async def story(site):
        def waiting(member):
            is_held = member.role is Role.SCHEDULER and site.world.mute
            return Observation(State.PENDING) if is_held else observe(member)

        observe, site.world.observe = site.world.observe, waiting
        site.world.mute.add("alice")
        name = await site.create(workers=2)
        await asyncio.sleep(10)
        assert len(site.world.running(name, Role.WORKER)) == 2
        await asyncio.sleep(120)
        cluster = site.gateways[0].registry.clusters.get_live(name)
        assert not site.world.running(name, Role.WORKER)
        assert (cluster.workers_named, cluster.groups["default"].failures) == (2, 0)
        site.world.mute.clear()
        [scheduler] = site.world.running(name, Role.SCHEDULER)
        scheduler.life = site.world.spawn(site.world.live(scheduler))

    simulate(Faults(0), story, configure=pooling(Backend__warm_pools={}))


def test_a_member_that_fits_nowhere_does_not_keep_the_pool_empty():
    async def story(site):
        await full(site)
        observe = site.world.observe
        unfit = Observation(State.PENDING, "No GPU.", "no_capacity")
        site.world.observe = lambda member: unfit if "-worker-" in member.name else observe(member)
        site.world.mute.add("alice")
        name = await site.create(workers=1, options={"environment": {"IMAGE": "other"}})
        counts = [len(free_spares(site.world)) for _ in range(60) if not await asyncio.sleep(10)]
        assert 0 in counts
        assert counts.count(3) > 40
        await site.stop(name)
        site.world.observe = observe

    simulate(Faults(0), story, configure=pooling())
