"""Jobs on the virtual clock. `make simulate` runs many more seeds."""

import asyncio

import pytest

from gateway_server._services import Drivers
from tests.rigs.virtual import jobs
from tests.rigs.virtual.faults import Faults
from tests.rigs.virtual.site import simulate


async def a_retry(site):
    await jobs.submit(site, "a", [1, 0], retries=1)
    assert await jobs.outcome(site, "a") == b"a"
    assert site.world.programs_run == [("a", 1), ("a", 2)]


async def a_night_shift(site):
    chance, faults = site.faults.random, site.faults

    async def chain():
        await jobs.submit(site, "a", [1, 0], retries=5)
        await jobs.submit(site, "b", [0], after=["a"], retries=5)
        assert await jobs.outcome(site, "b") == b"ab"
        assert await jobs.outcome(site, "a") == b"a"

    async def broken_chain():
        await jobs.submit(site, "c", [1], retries=1, cluster=await site.create(workers=1))
        await jobs.submit(site, "d", [0], after=["c"])
        assert await jobs.outcome(site, "d") == "dependency_failed"
        assert await jobs.outcome(site, "c") == "program_failed"
        assert [ran for ran in site.world.programs_run if ran[0] in "cd"] == [("c", 1), ("c", 2)]

    async def change_of_mind():
        await jobs.submit(site, "e", [1], retries=100)
        await asyncio.sleep(chance.uniform(0, 40))
        await jobs.stop(site, "e")
        assert await jobs.outcome(site, "e") == "requested"

    async def outage(part):
        await asyncio.sleep(chance.uniform(0, 60))
        setattr(faults, part, True)
        await asyncio.sleep(chance.uniform(0, 30))
        setattr(faults, part, False)

    outages = outage("is_database_down"), outage("is_backend_down")
    await asyncio.gather(chain(), broken_chain(), change_of_mind(), *outages)


def night_shift(seed):
    faults = Faults(seed, rate=[0.01, 0.03, 0.08][seed // 3 % 3])
    simulate(faults, a_night_shift, replicas=1 + seed % 3)


def test_a_crash_between_any_two_steps_runs_no_attempt_twice_and_loses_none(pytestconfig):
    simulate(undisturbed := Faults(0), a_retry)
    stride = 1 if pytestconfig.getoption("--seeds") >= 200 else 23
    for step in range(1, len(undisturbed.steps) + 1, stride):
        print(f"Step {step}: {undisturbed.steps[step - 1]}")
        simulate(Faults(0, crash_at_step=step), a_retry)


def test_seeded_faults(pytestconfig):
    first = pytestconfig.getoption("--first-seed")
    for seed in range(first, first + pytestconfig.getoption("--seeds") // 3):
        print(f"Seed {seed}")
        night_shift(seed)


def test_it_finds_a_second_driver_that_gets_orders(monkeypatch):
    check_in = Drivers.check_in
    monkeypatch.setattr(Drivers, "check_in", lambda self, run, _: check_in(self, run, "anybody"))
    with pytest.raises(AssertionError, match="ran twice"):
        for seed in range(6, 200, 9):
            night_shift(seed)
