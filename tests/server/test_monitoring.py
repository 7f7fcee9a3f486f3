import json
import re
import signal
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from gateway_server.backends import Observation, State
from tests.rigs.waiting import eventually

ALERTS = Path(__file__).parents[2] / "config/alerts.yaml"


async def scrape(sim):
    families = text_string_to_metric_families((await sim.call("GET", "/metrics")).body.decode())
    return {
        (
            sample.name.removeprefix("cluster_gateway_"),
            *sorted(sample.labels.values()),
        ): sample.value
        for family in families
        for sample in family.samples
    }


async def test_metrics_follow_what_happens(sim):
    before = await scrape(sim)
    name = await sim.running(workers=2)
    await sim.world.show(f"{name}-worker-1", Observation(State.EXITED, code="out_of_memory"))
    await eventually(lambda: sim.world.named("worker-3"))
    await sim.has_workers(name, 2)
    page = await sim.call("GET", (await sim.report(name))["dashboard_route"])
    after = await scrape(sim)

    def gain(*key):
        return after[key] - before.get(key, 0)

    assert (
        after["clusters", "running", "simulated"],
        after["clusters", "pending", "simulated"],
    ) == (1, 0)
    assert (after["workers", "running", "simulated"], after["leader",]) == (2, 1)
    assert gain("failures_total", "out_of_memory", "simulated", "worker") == 1
    assert gain("start_seconds_count", "scheduler", "simulated") == 1
    assert gain("start_seconds_count", "simulated", "worker") == 3
    assert gain("request_seconds_count", "/api/v2/clusters", "2xx", "POST") == 1
    assert gain("proxy_bytes_total", "dashboard", "out") == len(page.body)
    assert gain("reconcile_lag_seconds_count") > 3
    assert set(re.findall(r"cluster_gateway_(\w+)", ALERTS.read_text())) <= {
        key[0] for key in after
    }


async def test_what_callers_type_makes_no_new_label(sim):
    async def wander(word):
        name = await sim.create(user=word)
        for method, path in (
            ("GET", f"/{word}"),
            ("GET", f"/api/v2/clusters/{word}"),
            ("PATCH", "/"),
        ):
            await sim.call(method, path, user=word)
        await sim.reaches(name, "running")
        await scrape(sim)
        return set(await scrape(sim))

    assert await wander("one") == await wander("other")


async def test_metrics_can_be_public(simulation):
    simulation.config.DaskGateway.public_metrics = True
    assert (await (await simulation.start()).call("GET", "/metrics", user=None)).status == 200


async def test_a_request_keeps_its_id_if_that_is_harmless(sim):
    for given, is_kept in (("trace-1.a", True), ('a"b', False), ("x" * 65, False)):
        reply = await sim.call("GET", "/api/version", headers={"X-Request-Id": given})
        assert (reply.headers["X-Request-Id"] == given) == is_kept


async def test_the_log_names_a_requests_user_only_if_it_has_one(sim, caplog):
    caplog.set_level("INFO", "gateway_server")
    await sim.submit("a")
    await (await sim.driver("a")).check_in()
    assert "POST /api/v2/jobs by alice: 201" in caplog.messages
    assert "POST /api/v2/drivers/{name}: 200" in caplog.messages


def test_json_logs_tie_an_event_to_its_request(launch):
    server = launch("c.DaskGateway.log_json = True; c.UnsafeLocalBackend.warm_start = False")
    name = server.client('o"hara').submit()
    server.end(signal.SIGINT)
    lines = [json.loads(line) for line in server.log.splitlines()]
    [created] = [line for line in lines if line.get("code") == "created"]
    related = [line for line in lines if line.get("request_id") == created["request_id"]]
    assert created["cluster"] == name
    assert [(line.get("user"), line.get("status")) for line in related] == [
        (None, None),
        ('o"hara', 201),
    ]
