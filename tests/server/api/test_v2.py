import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from openapi_spec_validator import validate

from gateway_server.backends import Observation, State
from tests.rigs.simulation import basic


async def test_the_openapi_document_is_valid_and_public(sim):
    document = (await sim.call("GET", "/api/v2/openapi.json", user=None)).json
    validate(document)
    report = await sim.report(await sim.create())
    assert report.keys() == document["components"]["schemas"]["ClusterReport"]["properties"].keys()


async def test_lists_are_paged_newest_first(sim):
    names = [await sim.create() for _ in range(5)]
    await sim.call("DELETE", f"/api/v2/clusters/{names[0]}")
    seen, cursor = [], ""
    while cursor is not None:
        page = (await sim.call("GET", f"/api/v2/clusters?limit=2&status=ALL{cursor}")).json
        seen.append([item["name"] for item in page["items"]])
        cursor = page["next"] and f"&cursor={page['next']}"
    assert seen == [names[:2:-1], names[2:0:-1], names[:1]]
    assert len((await sim.call("GET", "/api/v2/clusters")).json["items"]) == 4
    assert "status takes" in (await sim.call("GET", "/api/v2/clusters?status=runing")).error


async def test_a_repeated_create_makes_one_cluster(sim):
    def create(body, user="alice"):
        return sim.call(
            "POST", "/api/v2/clusters", body, user=user, headers={"Idempotency-Key": "k"}
        )

    replies = await asyncio.gather(*(create({"workers": 1}) for _ in range(8)))
    assert sorted(reply.status for reply in replies) == [200] * 7 + [201]
    await sim.restart()
    assert len({reply.json["name"] for reply in [*replies, await create({"workers": 1})]}) == 1
    assert (await create({"workers": 2})).status == 409
    assert (await create({"workers": 2}, user="bob")).status == 201


async def test_an_alias_stands_for_one_live_cluster(sim):
    def create(alias, **options):
        return sim.call("POST", "/api/v2/clusters", {"alias": alias, "options": options})

    replies = await asyncio.gather(
        *(create(alias) for alias in ("nightly", " Nightly", "NIGHTLY") * 3)
    )
    [name] = {reply.json["name"] for reply in replies}
    assert (await sim.report("Nightly"))["name"] == name
    assert "keeps its own worker_cores" in (await create("nightly", worker_cores=2)).json["warning"]
    await sim.call("DELETE", "/api/v2/clusters/nightly")
    assert (await create("nightly")).json["name"] != name
    for alias in ("", "a/b", "..", "x" * 101, "a\nb", name):
        assert (await create(alias)).status == 422


@pytest.mark.parametrize(
    ("setting", "value", "allowed", "words"),
    [
        ("ClusterConfig.cluster_max_workers", 3, 3, "3 workers"),
        ("ClusterConfig.cluster_max_cores", 3.5, 2, "3.5 cores, the scheduler's included"),
        ("ClusterConfig.cluster_max_memory", "4 GiB", 1, "4 GiB of memory"),
        ("DaskGateway.max_workers_per_cluster", 4, 4, "4 workers"),
    ],
)
async def test_a_count_above_a_cap_is_lowered_with_a_warning(
    simulation, setting, value, allowed, words
):
    section, name = setting.split(".")
    simulation.config[section][name] = value
    sim = await simulation.start()
    cluster = await sim.create()
    scaled = (await sim.call("POST", f"/api/v2/clusters/{cluster}/scale", {"count": 10**30})).json
    assert f"capped at {words}" in scaled["warning"]
    await sim.has_workers(cluster, allowed)
    adapted = (await sim.call("POST", f"/api/v2/clusters/{cluster}/adapt", {"minimum": 99})).json
    assert adapted["groups"][0]["adaptive"] == {"minimum": allowed, "maximum": allowed}
    assert words in adapted["warning"]


async def test_a_held_request_returns_at_the_next_change(sim):
    name = await sim.running()
    revision = (await sim.report(name))["revision"]
    path = f"/api/v2/clusters/{name}?after={revision + 1}"
    assert (await sim.call("GET", f"{path}&wait=0")).json["status"] == "running"
    held = asyncio.create_task(sim.call("GET", f"{path}&wait=60"))
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    assert (await asyncio.wait_for(held, 30)).json["revision"] > revision + 1


async def test_events_come_in_pages_and_as_a_stream(sim):
    name = await sim.running()
    url = f"{sim.url}/api/v2/clusters/{name}/events/stream"
    async with sim.session.get(url, headers=basic("alice") | {"Last-Event-ID": "1"}) as stream:
        await sim.call("DELETE", f"/api/v2/clusters/{name}")
        lines = (await stream.text()).splitlines()
    streamed = [json.loads(line[5:]) for line in lines if line.startswith("data:")]
    assert [event["code"] for event in streamed] == [
        "cluster_running",
        "requested",
        "cluster_ended",
    ]
    first = (await sim.call("GET", f"/api/v2/clusters/{name}/events?limit=1")).json
    rest = (await sim.call("GET", f"/api/v2/clusters/{name}/events?after={first['next']}")).json
    assert rest == {"items": streamed, "next": None}


async def test_a_log_is_tailed_followed_to_its_last_line_and_kept(sim):
    name = await sim.running(workers=1)
    [worker] = sim.world.named("worker")
    worker.log = b"one\ntwo\nthree\n"
    path = f"/api/v2/clusters/{name}/logs?member=Worker-1"
    assert (await sim.call("GET", f"{path}&tail=2")).body == b"two\nthree\n"
    assert (await sim.call("GET", f"{path}&tail=0")).body == b""
    async with sim.session.get(
        f"{sim.url}{path}&tail=1&follow=true", headers=basic("alice")
    ) as stream:
        assert await stream.content.readline() == b"three\n"
        worker.log += b"four\n"
        assert await stream.content.readline() == b"four\n"
        worker.log += b"last \xff\n"
        await sim.world.show(worker.launch.member.name, Observation(State.EXITED, exit_status=1))
        assert await stream.read() == b"last \xff\n"
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.reaches(name, "stopped")
    assert (await sim.call("GET", path)).body == worker.log
    missing = await sim.call("GET", f"/api/v2/clusters/{name}/logs?member=schedular")
    assert "Did you mean 'scheduler'?" in missing.error


async def test_a_stopped_cluster_refuses_changes_and_says_why(sim):
    name = await sim.create()
    for _ in range(2):
        assert (await sim.call("DELETE", f"/api/v2/clusters/{name}")).status == 200
    await sim.reaches(name, "stopped")
    for method, route, body in [("POST", "scale", {"count": 1}), ("GET", "credentials", None)]:
        reply = await sim.call(method, f"/api/v2/clusters/{name}/{route}", body)
        assert reply.status == 409
        assert "Stopped by alice" in reply.error
    assert not sim.world.processes


async def test_no_list_or_report_holds_a_key(sim):
    name = await sim.running()
    for path in ("/api/v1/clusters/", "/api/v2/clusters", f"/api/v2/clusters/{name}"):
        assert b"PRIVATE KEY" not in (await sim.call("GET", path)).body
    assert b"PRIVATE KEY" in (await sim.call("GET", f"/api/v2/clusters/{name}/credentials")).body


async def test_health_and_writes_reflect_the_database(simulation):
    del simulation.config.DaskGateway["db_url"]
    sim = await simulation.start()
    assert (await sim.call("GET", "/api/health", user=None)).json == {"status": "pass"}
    with closing(sqlite3.connect(sim.directory / "state/gateway.db")) as intruder:
        await sim.registry.ping()
        intruder.execute("BEGIN IMMEDIATE")
        health = await sim.call("GET", "/api/health", user=None)
        assert (health.status, health.json) == (503, {"status": "fail"})
        assert (await sim.call("POST", "/api/v2/clusters", {})).status == 503
    assert (await sim.call("GET", "/api/health", user=None)).status == 200
    assert not sim.registry.clusters.live()
