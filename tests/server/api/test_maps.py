"""How a map's items are handed out, and what becomes of them when a driver goes."""

import json

import pytest

from gateway_client import GatewayRequestError
from gateway_server.backends import Observation, Role, State


async def submit(sim, count, max_running, **body):
    await sim.submit("map", map={"items": list(range(count)), "max_running": max_running}, **body)


async def lose(sim, driver):
    [process] = sim.world.of(driver.run, Role.SCHEDULER)
    await sim.world.show(process.launch.member.name, Observation(State.EXITED, exit_status=137))


async def test_a_map_counts_as_one_job_and_its_drivers_toward_the_quota(simulation):
    simulation.config.DaskGateway.update(max_running_jobs=2, max_unfinished_jobs=2)
    simulation.config.Quotas.user = {"cores": 4}
    sim = await simulation.start()
    await submit(sim, 10_000, 3)
    await sim.driver("map", 3)
    await sim.submit("other", cluster=False)
    await (await sim.driver("other")).finish()
    await sim.call("POST", "/api/v2/jobs/map/stop")
    await sim.job_ends("map")
    await sim.submit("wide", map={"items": [0] * 100, "max_running": 20})
    await sim.driver("wide", 4)
    await sim.some_checks_pass()
    assert len((await sim.job("wide"))["attempts"]) == 4
    await sim.submit("theirs", user="bob", cluster=False)
    await sim.driver("theirs", user="bob")


async def test_a_repeated_exchange_changes_nothing_and_anothers_items_are_refused(sim):
    await submit(sim, 6, 2)
    first, second = await sim.driver("map", 1), await sim.driver("map", 2)
    assert await first.exchange(6) == [0, 1, 2]
    assert await first.exchange(6, done=[0], keep=[1], want=1) == [2]
    first.turn -= 1
    assert await first.exchange(6, done=[0], keep=[1], want=1) == [2]
    await second.check_in()
    theft = {"turn": 1, "count": 6, "finished": [{"index": 1}], "keep": [], "want": 0}
    assert (await second.call("POST", "/items", json.dumps(theft))).status == 409
    assert (await second.keep({"out": b""}, item=1)).status == 409
    counts = {"total": 6, "waiting": 3, "running": 2, "done": 1, "failed": 0}
    assert (await sim.job("map"))["items"] == counts


async def test_of_a_lost_drivers_items_only_the_one_that_kills_again_fails(sim):
    await submit(sim, 3, 1)
    first = await sim.driver("map")
    assert await first.exchange(3) == [0, 1, 2]
    await lose(sim, first)
    second = await sim.driver("map", 2)
    assert await second.exchange(3) == [0]
    assert await second.exchange(3, done=[0]) == [1]
    await lose(sim, second)
    third = await sim.driver("map", 3)
    assert await third.exchange(3) == [2]
    assert await third.exchange(3, done=[2]) == []
    await third.finish()
    zero, lost, two = await (await sim.client().get_job("map")).results("return")
    assert (zero, two) == (0, 2)
    assert "Its driver was lost" in str(lost)


async def test_a_driver_that_is_no_longer_needed_is_stopped_before_it_starts(sim):
    await submit(sim, 2, 2)
    first, _ = await sim.driver("map", 1), await sim.driver("map", 2)
    for done in ([], [0], [1]):
        await first.exchange(2, done=done)
    await first.finish()
    report = await sim.job_ends("map")
    assert [one["reason"]["code"] for one in report["attempts"]] == ["done", "job_ended"]
    assert report["status"] == "done"


async def test_a_map_whose_drivers_cannot_start_fails_with_their_reason(sim):
    await submit(sim, 5, 1, submit_retries=1, submit_retry_interval=0)
    for attempt in (1, 2):
        await lose(sim, await sim.driver("map", attempt))
    report = await sim.job_ends("map")
    assert (report["status"], len(report["attempts"]), report["items"]["waiting"]) == (
        "failed",
        2,
        5,
    )


async def test_a_map_is_bound_by_its_items_and_by_the_caps_of_one_cluster(simulation):
    simulation.config.ClusterConfig.cluster_max_cores = 8
    gateway = (await simulation.start()).client()
    with pytest.raises(GatewayRequestError, match="up to 10,000 items"):
        await gateway.map_jobs(abs, range(10**12))
    with pytest.raises(
        GatewayRequestError, match="max_running is 5, but this map may run 4 at once"
    ):
        await gateway.map_jobs(abs, range(10), max_running=5, driver_cores=2)


@pytest.mark.parametrize(
    "path", ["../up", "/etc/passwd", "a//b", "a\nb", "", ("語" * 80 + "/") * 11 + "a"]
)
async def test_a_driver_cannot_name_an_output_that_leads_elsewhere(sim, path):
    await sim.submit("job", cluster=False, outputs=["out"])
    assert (await (await sim.driver("job")).keep({path: b"x"})).status == 422


async def test_drivers_that_fail_before_they_ask_for_items_count_as_not_started(sim):
    await submit(sim, 5, 2)
    first, second = await sim.driver("map", 1), await sim.driver("map", 2)
    await second.check_in()
    await first.finish(1)
    await sim.job("map", lambda report: report["attempts"][0]["ended_at"])
    await second.finish(1)
    assert len((await sim.job_ends("map"))["attempts"]) == 2


async def test_a_number_that_could_not_be_stored_is_refused(sim):
    with pytest.raises(GatewayRequestError, match="items cannot hold infinity or NaN"):
        await sim.client().map_jobs(["echo"], [{"depth": float("inf")}])
