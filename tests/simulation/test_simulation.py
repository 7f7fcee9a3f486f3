"""`make simulate` runs many more seeds. A failure's seed repeats it exactly."""

import asyncio
from collections import Counter

import pytest

from gateway_server._reconciler import sweeper
from gateway_server._registry.store import Store
from gateway_server.backends import Role
from gateway_server.models import User
from tests.rigs.virtual.faults import Faults
from tests.rigs.virtual.site import CAP, simulate
from tests.rigs.virtual.world import FaultyBackend


async def one_life(site):
    name = await site.create(workers=2)
    await site.converge()
    site.world.crash(site.world.running(name, Role.WORKER)[0])
    await site.converge()
    await site.scale(name, 1)


async def a_bad_day(site):
    chance, faults = site.faults.random, site.faults

    async def user(who):
        await asyncio.sleep(chance.uniform(0, 20))
        name = await site.create(chance.randint(0, CAP + 2), User(who))
        for _ in range(chance.randint(0, 5)):
            await asyncio.sleep(chance.expovariate(1 / 8))
            await site.scale(name, chance.randint(0, CAP + 2))
        if chance.random() < 0.4:
            await site.stop(name)

    async def outage(part):
        await asyncio.sleep(chance.uniform(0, 60))
        setattr(faults, part, True)
        await asyncio.sleep(chance.uniform(0, 30))
        setattr(faults, part, False)

    async def vandal():
        for _ in range(6):
            await asyncio.sleep(chance.uniform(0, 20))
            victims = [
                process
                for process in site.world.processes
                if process.member.role is Role.WORKER or chance.random() < 0.1
            ]
            if victims:
                site.world.crash(chance.choice(victims))

    users = [user(who) for who in ("alice", "alice", "bob")]
    await asyncio.gather(*users, outage("is_database_down"), outage("is_backend_down"), vandal())


def bad_day(seed):
    faults = Faults(seed, rate=[0.01, 0.03, 0.08][seed // 3 % 3])
    simulate(faults, a_bad_day, replicas=1 + seed % 3)
    return faults


def test_a_crash_between_any_two_steps(pytestconfig):
    """The short run tries every third."""
    long_runs = pytestconfig.getoption("--seeds") // 200
    for seed in range(long_runs or 1):
        simulate(undisturbed := Faults(seed), one_life)
        assert len(undisturbed.steps) > 100
        for step in range(1, len(undisturbed.steps) + 1, 1 if long_runs else 3):
            print(f"Seed {seed}, step {step}: {undisturbed.steps[step - 1]}")
            simulate(Faults(seed, crash_at_step=step), one_life)


def test_seeded_faults(pytestconfig):
    injected, first = Counter(), pytestconfig.getoption("--first-seed")
    for seed in range(first, first + pytestconfig.getoption("--seeds")):
        print(f"Seed {seed}")
        injected += bad_day(seed).injected
    print(dict(injected))
    assert first or injected.keys() == {"crash", "pause", "lost", "late", "doubled", "clock step"}


def test_seeded_faults_with_groups_that_overflow(pytestconfig):
    def two_backends(c):
        del c.DaskGateway["backend_class"]
        half = {"backend_class": FaultyBackend, "cluster_max_workers": CAP // 2}
        c.DaskGateway.backends = {"home": half, "far": half}
        # Few starts are slow enough to overflow after the longer time.
        c.Backend.overflow_timeout = [1, 15][seed % 2]

    first, codes = pytestconfig.getoption("--first-seed"), set()

    async def story(site):
        await a_bad_day(site)
        codes.update(code for (code,) in site.events())

    for seed in range(first, first + max(6, pytestconfig.getoption("--seeds") // 10)):
        print(f"Seed {seed}")
        simulate(Faults(seed, rate=[0.03, 0.08][seed % 2]), story, 1 + seed % 3, two_backends)
    assert first or "overflow" in codes


def test_a_seed_repeats_exactly():
    assert bad_day(5).steps == bad_day(5).steps


def test_it_finds_a_missing_fence(monkeypatch):
    write = Store.write
    monkeypatch.setattr(
        Store, "write", lambda self, edit, term=None, **how: write(self, edit, **how)
    )
    with pytest.raises(AssertionError, match="does not lead"):
        for seed in range(8, 200, 9):
            bad_day(seed)


def test_it_finds_a_leak(monkeypatch):
    monkeypatch.setattr(sweeper.Sweeper, "_has_record", lambda *_: True)
    with pytest.raises(AssertionError, match=r"run, instead of|not cleaned up"):
        for seed in range(6, 900, 9):
            bad_day(seed)
