"""Histories of use, with the advice and the overview that follow from them."""

import functools
import json
import time

import pytest

from gateway_client import GatewayRequestError
from gateway_server._registry.storage import storage_left
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually

GIB = 2**30
BUSY = {"workers": 2, "idle": 0, "cores": 8, "cpu": 7, "memory": 9 * GIB, "memory_limit": 16 * GIB}
LARGE = {"worker_cores": 4, "worker_memory": "8 GiB"}


def message(samples, peak=5 * GIB, group="default", seconds=100):
    series = {name: [one.get(name) for one in samples] for name in samples[0]}
    latest = {"peak": peak, "cpu": samples[-1]["cpu"], "memory": samples[-1]["memory"]}
    use = {"series": series | {"seconds": [seconds] * len(samples)}, "groups": {group: latest}}
    return json.dumps({"use": use})


async def measured(sim, text, user="alice"):
    name = await sim.running(user=user, workers=2, options=LARGE)
    sim.world.scheduler(name).messages.append(text)
    await eventually(lambda: sim.registry.use_histories.of([name]))
    return name


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (message([BUSY] * 5), None),
        (
            message([BUSY] * 5, peak=1.05 * GIB),
            "Workers used at most 1.1 of 8 GiB each. 3 GiB would",
        ),
        (message([BUSY] * 5, peak=GIB, seconds=5), None),
        (message([BUSY, *[BUSY | {"idle": 2, "cpu": 0}] * 4]), "No task ran for 80% of"),
        (message([BUSY | {"idle": 2, "cpu": 0}] * 4, peak=GIB), "No task ran for 100% of"),
        (message([BUSY | {"workers": 1e-300, "idle": 1e18}]), "No task ran for 100% of"),
        (message([BUSY | {"spilled": 40 * GIB}], peak=GIB), "It spilled up to 40 GiB to disk."),
        (message([BUSY | {"cpu": 1}] * 5), "While tasks ran, workers used 1.0 of 8 cores"),
        (message([BUSY, *[BUSY | {"cpu": 0.1}] * 9]), None),
        (message([BUSY | {"gpus": 2, "gpu": 0.1}] * 5), "Its GPUs were in use for 5% of the time."),
    ],
    ids=lambda value: (value or "nothing")[:30].replace("{", ""),
)
async def test_advice_comes_at_the_end_and_only_where_the_numbers_support_it(sim, text, advice):
    name = await sim.running(workers=2, options=LARGE)
    sim.world.scheduler(name).messages.append(text)

    async def has_history():
        return (await sim.client().get_use(name)).workers

    await eventually(has_history)
    assert (await sim.client().get_use(name)).advice == []
    await sim.client().stop_cluster(name)
    found = (await sim.client().get_use(name)).advice
    assert [one[: len(advice or "")] for one in found] == ([advice] if advice else [])


async def test_a_history_outlives_its_cluster_and_the_gateway_and_goes_with_the_record(sim):
    name = await measured(sim, message([BUSY] * 3))
    revision = (await sim.report(name))["revision"]
    sim.world.scheduler(name).messages.append(message([BUSY] * 4))

    async def is_saved():
        return "[7, 7, 7, 7]" in (await sim.registry.use_histories.of([name]))[name].message

    await eventually(is_saved)
    assert (await sim.report(name))["revision"] == revision
    await sim.client().stop_cluster(name)
    await sim.reaches(name, "stopped")
    await sim.restart()
    history = (await sim.client().get_use(name)).workers
    assert history.series["cpu"] == [7] * 4
    assert time.time() - history.began_at.timestamp() == pytest.approx(400, abs=60)
    await sim.registry.clusters.forget_ended(before=time.time() + 1)
    assert await sim.registry.use_histories.of([name]) == {}


async def test_a_bad_history_is_dropped_and_harms_nothing(sim):
    name = await measured(sim, message([BUSY]))
    scheduler = sim.world.scheduler(name)
    for series in (
        {"seconds": [1], "cpu": [-1]},
        {"seconds": [1], "cpu": [float("nan")]},
        {"seconds": [1], "cpu": [1, 2]},
        {"seconds": [1e17]},
        {"seconds": [1] * 121},
        {"seconds": [1], "x" * 40_000: [1]},
        {},
    ):
        scheduler.messages.append(json.dumps({"use": {"series": series}}))
        await eventually(lambda: not scheduler.messages)
        await sim.some_checks_pass()
        assert (await sim.client().get_use(name)).workers.series["cpu"] == [7]
    assert scheduler.is_connected


@pytest.mark.parametrize(("exit_status", "count"), [(0, 1), (1, 0)])
async def test_a_job_that_is_done_gets_advice_for_its_driver(sim, exit_status, count):
    await sim.submit("sum", cluster=False, options={"driver_memory": "8 GiB"})
    driver, job = await sim.driver("sum"), await sim.client().get_job("sum")
    await driver.call("PUT", "/use", message([{"cpu": 1, "memory": 1}], 0.3 * GIB, "driver"))
    await driver.finish(exit_status)
    await sim.job_ends("sum")
    use = await job.get_use()
    assert use.advice == ["The program used at most 0.3 of 8 GiB. 1 GiB would do."] * count
    assert (use.workers, use.driver.series["memory_limit"]) == (None, [8 * GIB])
    with pytest.raises(GatewayRequestError, match="has had 1 attempt"):
        await job.get_use(2)


async def test_a_drivers_history_counts_toward_its_owners_storage(sim):
    await sim.submit("sum", cluster=False)
    driver, histories = await sim.driver("sum"), sim.registry.use_histories

    async def room():
        return await sim.registry.store.database.read(lambda one: storage_left(one, "alice", 0))

    async def has(text):
        return [one.message for one in (await histories.of([driver.run])).values()] == [text]

    before = await room()
    for count in (9, 3):
        await driver.call("PUT", "/use", text := message([{"cpu": 1, "memory": 1}] * count))
        await eventually(functools.partial(has, text))
        assert before - await room() == len(text)


async def test_the_overview_has_load_waste_and_failures(simulation):
    simulation.config.Quotas.backends = {"simulated": {"cores": 19}}
    sim = await simulation.start()
    await sim.submit("bad", cluster=False)
    await (await sim.driver("bad")).finish(1)
    code = (await sim.job_ends("bad"))["reason"]["code"]
    thrifty = await measured(sim, message([BUSY] * 36))
    wasteful = await measured(sim, message([BUSY | {"idle": 2, "cpu": 0}] * 36), "bob")
    await sim.create(workers=2, wait_in_line=True)
    overview = await sim.client(ADMIN).overview()
    [load] = overview["backends"]
    assert (load["capacity"], load["held"]["cores"], load["cpu"]) == ({"cores": 19}, 18, 7)
    assert (load["memory"], load["waiting"], load["waiting_cores"]) == (18 * GIB, 1, 3)
    first, second = overview["wasteful"]
    assert [(one["name"], one["unused_core_hours"]) for one in (first, second)] == [
        (wasteful, 8),
        (thrifty, 1),
    ]
    assert first["advice"][0].startswith("No task ran") and second["advice"] == []
    assert [(f["kind"], f["code"], f["count"]) for f in overview["failures"]] == [("job", code, 1)]
