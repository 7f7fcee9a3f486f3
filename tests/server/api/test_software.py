"""Builds and deliveries, with the test in the parts of the builder and the members."""

import asyncio
import hashlib
import json
import re
import time

import pytest

from gateway_agent.ticket import ticket_of
from gateway_client import GatewayRequestError, GatewayWarning
from gateway_server._errors import StartupError
from gateway_server.backends import Observation, Role, State
from gateway_server.options import Options, String
from tests.rigs.builder import NODE, Builder
from tests.rigs.simulation import ADMIN, bearer
from tests.rigs.waiting import eventually

ZARR = {"pip": ["zarr"]}


async def as_member(sim, member, method, route, body=None, *, ticket_for=None):
    cluster = (process := sim.world.processes[member]).launch.member.cluster
    key = json.loads(process.launch.shape.files["ticket.json"])["token"]
    headers = bearer(ticket_of(key, ticket_for or member))
    path = f"/api/v2/members/{cluster}/{member}{route}"
    return await sim.call(method, path, body, user=None, headers=headers)


async def built(sim, software=ZARR, content=b"archive", **details):
    name = await sim.create(software=software, **details)
    sha256 = await (await Builder.of(sim, name)).finish(content)
    await sim.reaches(name, "running")
    return name, sha256


async def builds(sim, user="alice"):
    return (await sim.call("GET", "/api/v2/builds", user=user)).json["items"]


async def upload(sim, content, user="alice"):
    sha256 = hashlib.sha256(content).hexdigest()
    await sim.call("POST", "/api/v2/uploads", {"sizes": {sha256: len(content)}}, user=user)
    await sim.call("PUT", f"/api/v2/uploads/{sha256}", data=content, user=user)
    return sha256


async def stop(sim, name, user="alice"):
    await sim.call("DELETE", f"/api/v2/clusters/{name}", user=user)
    await sim.reaches(name, "stopped")


async def test_clusters_wait_for_one_build_which_survives_a_restart(sim):
    first = await sim.create(software=ZARR)
    second = await sim.create(software={"pip": [" Zarr  # again", ""]})
    builder = await Builder.of(sim, first)
    assert (await Builder.of(sim, second)).name == builder.name
    await builder.check_in()
    await builder.call("PUT", "/step", {"text": "Fetching https://me:hush@example.org/a.\n"})
    await sim.registry.clusters.wait_for(second, lambda c: "Fetch" in c.software_status.waiting, 30)
    waiting = "Its software is being built. Fetching https://***@example.org/a."
    assert (await sim.report(second))["waiting"] == waiting
    assert not sim.world.of(first, Role.SCHEDULER)
    await stop(sim, first)

    await sim.restart()
    await builder.finish()
    await sim.reaches(second, "running")
    await sim.running(software=ZARR)
    assert [(one["id"], one["status"]) for one in await builds(sim)] == [(builder.name, "ready")]
    listed = (await sim.call("GET", "/api/v2/clusters?status=all")).json["items"]
    assert builder.name not in [one["name"] for one in listed]


async def test_a_build_that_nobody_waits_for_is_stopped(sim):
    builder = await Builder.of(sim, name := await sim.create(software=ZARR))
    await stop(sim, name)
    assert (await sim.reaches(builder.name, "stopped")).stop_reason.code == "build_cancelled"
    assert not sim.world.processes


async def test_a_builder_that_dies_or_overruns_fails_its_cluster(simulation):
    simulation.config.Software.build_time_limit = 0.05
    sim = await simulation.start()
    builder = await Builder.of(sim, name := await sim.create(software=ZARR))
    await sim.world.show(f"{builder.name}-builder", Observation(State.EXITED, exit_status=-9))
    await sim.reaches(name, "failed")
    reason = (await sim.report(name))["reason"]
    assert reason["message"].endswith("could not be built. The builder was killed by SIGKILL.")
    assert reason["log_tail"] == f"{builder.name}-builder starts\n"

    await (await Builder.of(sim, name := await sim.create(software=ZARR))).check_in()
    assert "maximum lifetime" in (await sim.reaches(name, "failed")).stop_reason.message


async def test_a_quota_that_fits_the_cluster_fits_its_first_build_but_not_a_second(simulation):
    simulation.config.Quotas.user = {"cores": 1}
    sim = await simulation.start()
    name, _ = await built(sim)
    sim.world.scheduler(name).report["software"] = {"applied": 1}
    await sim.registry.clusters.wait_for(name, lambda seen: seen.software_status.applied, 30)
    for query in ("", "?wait_in_line=true"):
        reply = await sim.call("PUT", f"/api/v2/clusters/{name}/software{query}", {"pip": ["b"]})
        assert reply.json["code"] == "over_quota"
        assert "The build needs 1 core. Scale the cluster down" in reply.error


async def test_a_build_for_a_running_cluster_can_wait_in_line(simulation):
    simulation.config.Quotas.user = {"cores": 2}
    sim = await simulation.start()
    name, other = await sim.running(), await sim.running()
    sim.world.scheduler(name).report["software"] = {"applied": 0}
    await sim.registry.clusters.wait_for(name, lambda c: c.software_status.applied == 0, 30)
    await sim.call("PUT", f"/api/v2/clusters/{name}/software?wait_in_line=true", ZARR)
    [waiting] = await eventually(sim.client().line)
    assert (waiting.kind, waiting.place) == ("build", 1)
    assert not sim.world.of(waiting.name, Role.SCHEDULER)
    await stop(sim, other)
    await (await Builder.named(sim, waiting.name)).finish()


async def test_one_users_builds_are_bounded_and_hold_up_no_other_user(simulation):
    simulation.config.Software.max_running_builds = 1
    sim = await simulation.start()
    builder = await Builder.of(sim, await sim.create(software=ZARR))
    waiting = await sim.create(software={"pip": ["other"]})
    await sim.registry.clusters.wait_for(waiting, lambda seen: seen.software_status.waiting, 30)
    assert "your other builds" in (await sim.report(waiting))["waiting"]
    await built(sim, user="bob")
    await builder.finish()
    await (await Builder.of(sim, waiting)).finish(b"another")
    await sim.reaches(waiting, "running")


async def test_a_ticket_opens_only_its_own_clusters_software_while_its_member_lives(sim):
    code = await upload(sim, b"code")
    name, build = await built(sim, ZARR | {"code": code}, workers=1)
    _, other = await built(sim, {"pip": ["other"]}, b"other")
    _, bobs = await built(sim, content=b"bob's", user="bob")
    await sim.has_workers(name, 1)
    worker = f"{name}-worker-1"
    delivery = (await as_member(sim, worker, "POST", "/software", NODE)).json
    assert (delivery["build"], delivery["code"], delivery["revision"]) == (build, code, 1)
    replies = [await as_member(sim, worker, "GET", f"/archives/{one}") for one in (build, code)]
    assert [reply.body for reply in replies] == [b"archive", b"code"]
    for sha256 in (other, bobs):
        assert (await as_member(sim, worker, "GET", f"/archives/{sha256}")).status == 404
    borrowed = await as_member(
        sim, worker, "POST", "/software", NODE, ticket_for=f"{name}-scheduler"
    )
    assert borrowed.status == 401
    refused = await sim.call("POST", "/api/v2/clusters", {"software": {"code": code}}, user="bob")
    assert refused.json["code"] == "no_upload"

    process = sim.world.processes[worker]
    await stop(sim, name)
    sim.world.processes[worker] = process
    assert (await as_member(sim, worker, "POST", "/software", NODE)).status == 401


async def test_nodes_that_differ_get_a_build_that_relies_on_none_and_then_an_explanation(sim):
    async def ask(node):
        return await as_member(sim, f"{name}-scheduler", "POST", "/software", node)

    async def play_next_builder(needs):
        await eventually(lambda: sim.world.named("builder"))
        builder = await Builder.named(sim, sim.world.named("builder")[0].launch.member.cluster)
        uses_site = (await builder.check_in()).json["uses_site"]
        await builder.finish(repr(needs).encode(), needs)
        await sim.reaches(builder.name, "stopped")
        return uses_site

    name, _ = await built(sim)
    await eventually(lambda: not sim.world.named("builder"))
    bare = NODE | {"packages": {}}
    for needs, uses_site in [(NODE, True), (bare, False)]:
        reply, has_used = await asyncio.gather(ask(bare), play_next_builder(needs))
        assert (bool(reply.json["waiting"]), has_used) == (True, uses_site)
    assert (await ask(bare)).json["build"] == hashlib.sha256(repr(bare).encode()).hexdigest()
    assert "Python 3.9.0 and not 3.12.1" in (await ask(bare | {"python": "3.9.0"})).error


async def test_builds_count_toward_storage_and_unused_ones_expire(simulation):
    simulation.config.DaskGateway.max_job_storage = "1 MiB"
    sim = await simulation.start()
    name, _ = await built(sim, content=bytes(900_000))
    builder = await Builder.of(sim, second := await sim.create(software={"pip": ["other"]}))
    new = {"sha256": "0" * 64, "size": 200_000}
    assert "or some builds" in (await builder.call("POST", "/uploads", new)).error
    await stop(sim, second)
    await sim.reaches(builder.name, "stopped")

    await sim.registry.builds.forget_unused(time.time() + 1, 50)
    assert [one["status"] for one in await builds(sim)] == ["ready"]
    await stop(sim, name)
    await sim.registry.builds.forget_unused(time.time() - 60, 50)
    assert len(await builds(sim)) == 1
    await sim.registry.builds.forget_unused(time.time() + 1, 50)
    assert await builds(sim) == []
    await built(sim, {"pip": ["other"]}, bytes(800_000))


async def test_a_run_of_failures_pushes_out_no_build_that_works(sim):
    await stop(sim, (await built(sim))[0])
    for package in "abc":
        builder = await Builder.of(sim, await sim.create(software={"pip": [package]}))
        await builder.call("PUT", "/ending", {"failure": "No."})
        await sim.reaches(builder.name, "failed")
    await sim.registry.builds.forget_unused(0, most_kept=2)
    assert [one["title"] for one in await builds(sim)] == ["c", "zarr"]


async def test_only_the_owner_and_admins_see_a_build_and_nobody_its_passwords(sim):
    await built(sim, {"pip": ["own @ https://me:hush@example.org/own.whl"]})
    [build] = await builds(sim)
    assert await builds(sim, "bob") == []
    for route in ("", "/logs"):
        path = f"/api/v2/builds/{build['id']}{route}"
        assert (await sim.call("GET", path, user="bob")).status == 403
        reply = await sim.call("GET", path, user=ADMIN)
        assert (reply.status, b"hush" in reply.body) == (200, False)


@pytest.mark.parametrize(
    ("software", "status", "complaint"),
    [
        ({"pip": ["numpy=2"]}, 422, "For one version, write =="),
        ({"pip": ["a\n--index-url x"]}, 422, "one line"),
        ({"pip": ["a # b\nc"]}, 422, "one line"),
        ({"pip": ["a;" + "(" * 1500]}, 422, "not a requirement"),
        ({"pip": ["a"] * 2001}, 413, "2,000 lines"),
        ({"pip": "zarr"}, 422, "pip"),
        ({"python": "latest"}, 422, "python takes a version"),
        ({"environment": "geo"}, 422, "no environment 'geo'"),
        ({"inputs": "0" * 64}, 409, "no finished upload"),
    ],
)
async def test_bad_software_is_refused(sim, software, status, complaint):
    for route, body in [("clusters", {}), ("jobs", {"command": ["true"]})]:
        reply = await sim.call("POST", f"/api/v2/{route}", body | {"software": software})
        assert (reply.status, complaint in reply.error) == (status, True), reply.error


async def test_the_admin_can_turn_it_off(simulation, tmp_path):
    simulation.config.Software.enabled = False
    sim = await simulation.start()
    assert (await sim.call("POST", "/api/v2/clusters", {"software": ZARR})).status == 403
    with pytest.raises(GatewayRequestError, match="turned off"):
        await sim.client().submit(software=["zarr"])
    (script := tmp_path / "job.py").write_text("# /// script\n# dependencies = ['zarr']\n# ///\n")
    with pytest.warns(GatewayWarning, match="header is ignored"):
        await sim.client().submit_job(script)


async def test_an_admins_option_that_is_called_software_wins(simulation):
    options = Options(String("software"), handler=lambda _: {})
    simulation.config.Backend.update(builtin_options=False, cluster_options=options)
    sim = await simulation.start()
    report = await sim.report(await sim.client().submit(software="sync"))
    assert (report["options"], report["software"]) == ({"software": "sync"}, None)


async def test_an_agent_that_cannot_change_software_is_not_asked_to(sim):
    reply = await sim.call("PUT", f"/api/v2/clusters/{await sim.running()}/software", ZARR)
    assert "a new cluster is needed" in reply.error


async def test_a_builder_reads_only_the_admins_index_and_never_sees_its_login(simulation, index):
    index.add("served", 1)
    simulation.config.Software.update(
        indexes=[index.url], conda_channels={"c": f"{index.root}/conda"}
    )
    sim = await simulation.start()
    builder = await Builder.of(sim, await sim.create(software=ZARR))
    orders, page = await builder.check_in(), await builder.call("GET", "/indexes/0/served/")
    assert b"s3cret" not in orders.body + page.body
    [(route, digest)] = re.findall(
        r'href="\.\./\.\./\.\.(/files/.*)#sha256=(\w+)"', page.body.decode()
    )
    assert hashlib.sha256((await builder.call("GET", route)).body).hexdigest() == digest

    index.requests.clear()
    other_secret = sim.registry.sealer.seal(b"{}").decode()
    for route in [
        "/indexes/1/served/",
        "/indexes/0/..%2Ffiles/",
        "/indexes/0/%2E%2E/",
        "/files/made-up/a.whl",
        f"/files/{other_secret}/a.whl",
        "/channels/0/%2E%2E/simple",
        "/channels/0/noarch/..%2F..%2Fsimple",
    ]:
        assert (await builder.call("GET", route)).status == 404, route
    assert index.requests == []


async def test_a_waiting_worker_makes_way_for_a_builder_that_finds_no_node(sim, monkeypatch):
    monkeypatch.setattr("gateway_server._services.deliveries._LONGEST_HOLD", 0.01)
    name, _ = await built(sim)
    sim.world.scheduler(name)._workers = dict  # No worker joins, since each waits for software.
    sim.world.first_seen[Role.SCHEDULER] = Observation(State.PENDING)
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 2})
    await sim.registry.clusters.wait_for(
        name, lambda c: sum(bool(w.launched_at) for w in c.workers()) == 2, 30
    )
    sim.world.first_seen[Role.WORKER] = Observation(State.PENDING)
    for number in (1, 2):
        await as_member(
            sim, f"{name}-worker-{number}", "POST", "/software", NODE | {"packages": {}}
        )
    members = sim.registry.clusters.get_live(name).members
    assert "made way" in members[f"{name}-worker-1"].reason.message
    assert members[f"{name}-worker-2"].is_starting


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"environments": {"a": ["-i https://me:hush@example.org"]}}, "URL with a login"),
        ({"environments": {"a": {"python": 3.1}}}, "in quotes"),
        ({"environments": {"a": {"pips": []}}}, "has the key 'pips'"),
        ({"environments": {"a": "zarr"}}, "takes a list of strings"),
        ({"environments": {"Sync": []}}, "is not 'sync'"),
        ({"indexes": ["me:hush@example.org"]}, "takes URLs such as"),
    ],
)
async def test_bad_settings_stop_the_start_and_show_no_password(simulation, settings, complaint):
    simulation.config.Software.update(settings)
    with pytest.raises(StartupError, match=complaint) as error:
        await simulation.start()
    assert "hush" not in str(error.value)
