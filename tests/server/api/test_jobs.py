"""The server's side of jobs. The tests play the drivers."""

import asyncio
import base64
import io
import time
import zipfile

import pytest

from gateway_server._engines.spark.settings import application_settings
from gateway_server._model import Reason
from gateway_server._reconciler.dispatcher import Dispatcher
from gateway_server._reconciler.planner import jobs as plan
from gateway_server._reconciler.planner.jobs import new_run
from gateway_server._registry.kinds.jobs import StoredJobs
from gateway_server._registry.sealing import Sealer
from gateway_server.backends import Observation, PermanentError, State
from tests.rigs.simulation import ADMIN, Driver, Simulation, bearer
from tests.rigs.waiting import eventually

JOBS = "/api/v2/jobs"
SPARK = {"engine": "spark"}
CALLABLE = {"command": None, "callable": "AAAA"}


def encoded(data):
    return base64.b64encode(data).decode()


def script(name, content):
    return {"command": None, "script": name, "files": {name: encoded(content)}}


def outcome(report):
    return report["status"], report["reason"]["code"], len(report["attempts"])


def waits_for(words):
    return lambda report: words in (report["waiting"] or "")


async def post(sim, **body):
    return await sim.call("POST", JOBS, {"command": ["true"]} | body)


async def nothing_is_left(sim):
    await eventually(
        lambda: not (sim.world.processes or sim.registry.clusters.live(with_runs=True))
    )


BAD_JOBS = [
    ({"command": "true"}, 422, "command should be a valid list"),
    ({"command": []}, 422, "Give one of"),
    ({"command": [""]}, 422, "name of a program"),
    ({"script": "a.py"}, 422, "Give one of"),
    ({"command": None, "script": "a.py"}, 422, "'a.py' is not among the job's files"),
    (CALLABLE | {"arguments": ["a"]}, 422, "in its pickle"),
    (CALLABLE | {"callable": "?"}, 422, "not base64"),
    ({"arguments": [1]}, 422, "arguments.0"),
    ({"arguments": ["a\0"]}, 422, "NUL"),
    ({"arguments": ["\ud800"]}, 400, "not JSON"),
    ({"arguments": ["a" * 90_000] * 6}, 413, "512 KiB"),
    ({"options": {"environment": dict.fromkeys("ABCDEF", "a" * 90_000)}}, 413, "512 KiB"),
    ({"environment": {"A=": "b"}}, 422, "variable named"),
    ({"environment": {"A": "\0"}}, 422, "NUL"),
    ({"retry": 1}, 422, "Did you mean"),
    *(({"id": id}, 422, "A job's id") for id in ("", "..", "a/b", "a b", "a\0", "a" * 101)),
    *(
        ({"files": {name: ""}}, 422, "plain relative path")
        for name in ("../x", "a/../../x", "/x", "", ".", "a//b", "a/", "-x", "a\0", "é" * 128)
    ),
    ({"files": {"a": "", "a/b": ""}}, 422, "both a file and a directory"),
    *(({"files": {"a": text}}, 422, "'a' is not base64") for text in ("A", "????", "é")),
    ({"files": {"a": encoded(bytes(600)), "b": encoded(bytes(600))}}, 413, "1 KiB together"),
    ({"files": dict.fromkeys(map(str, range(1001)), "")}, 413, "1000 files"),
    ({"py_files": ["a.py"]}, 422, "not among"),
    ({"workers": -1}, 422, "greater than or equal to 0"),
    ({"workers": 10**400}, 422, "room for 2 workers"),
    ({"max_workers": 10**400}, 422, "room for 2 workers"),
    ({"groups": {"a": {"workers": 10**400}}}, 422, "room for 2 workers"),
    ({"groups": {"a": {"workers": 2}, "b": {"workers": 1}}}, 422, "room for 0 workers"),
    ({"workers": 3}, 422, "Beside the driver, there is room for 2 workers, not 3"),
    ({"options": {"driver_cores": 3}}, 422, "room for 0 workers"),
    ({"options": {"driver_cores": 5}}, 422, "driver_cores is above the cap"),
    ({"workers": 2, "max_workers": 1}, 422, "must not be less"),
    ({"retries": 10**400}, 422, "less than or equal to 100"),
    *(({"time_limit": t}, 422, "time_limit") for t in (-1, "soon", float("nan"), 10**400, True)),
    ({"after": ["nobody"]}, 404, "no job 'nobody'"),
    ({"id": "me", "after": ["me"]}, 404, "no job 'me'"),
    ({"arguments": [{"result_of": "\0"}]}, 404, "no job"),
    ({"after": list(map(str, range(101)))}, 422, "100 others"),
    *(({"cluster": name}, 404, "no cluster") for name in ("", "\0", "0" * 16)),
    *(
        ({"cluster": "mine"} | asked, 422, "as it is")
        for asked in ({"workers": 1}, {"max_workers": 1}, SPARK, {"options": {"worker_cores": 2}})
    ),
    ({"engine": "ray"}, 422, "engine takes"),
    ({"options": {"driver_queue": "a"}}, 422, "needs the option 'worker_queue'"),
    ({"options": {"driver_cores": "many"}}, 422, "For the driver"),
    ({"engine": "dask", "main_class": "A"}, 422, "main_class is for Spark"),
    ({"cluster": "mine", "spark_conf": {"spark.a": 1}}, 422, "spark_conf is for Spark"),
    ({"spark_conf": {"spark.master": "local"}}, 422, "cannot be set"),
    ({"spark_conf": {"master": "local"}}, 422, "start with 'spark.'"),
    ({"spark_conf": {"spark.executor.memory": "9g"}}, 422, "leaves only"),
    ({"spark_conf": {"spark.a": "a" * 200_000}}, 422, "100 KiB"),
    ({"spark_conf": {f"spark.{n}": "a" * 90_000 for n in range(6)}}, 413, "512 KiB"),
    ({"jars": ["file:/a\0.jar"]}, 422, "NUL"),
    (SPARK | {"files": {"a,b": ""}}, 422, "misread"),
    (SPARK | script("r#1.py", b""), 422, "misread"),
    (script("run.sh", b"echo"), 422, "needs a '#!' line"),
    ({"spark_conf": {"spark.executor.cores": 0}}, 422, "from 1 to the member's 1"),
    ({"spark_conf": {"spark.ui.enabled": False}}, 422, "cannot be set"),
]
BAD_READS = [
    ("/%00", 404),
    ("/%ED%A0%80", 404),
    ("/odd?owner=%00", 404),
    ("/odd?after=-1", 422),
    ("/odd/logs?attempt=0", 422),
    (f"/odd/logs?attempt={10**30}", 422),
    (f"/odd/logs?tail={10**30}", 422),
    ("/odd/result", 409),
    ("?owner=%00", 422),
    ("?status=bored", 422),
    ("?cursor=1", 422),
]


async def test_bad_input_is_refused_in_words(simulation):
    simulation.config.DaskGateway.max_job_files_size = "1 KiB"
    simulation.config.ClusterConfig.cluster_max_cores = 4
    sim = await simulation.start()
    await sim.create(alias="mine")
    for body, status, words in BAD_JOBS:
        reply = await post(sim, **body)
        assert (reply.status, words in reply.json.get("error", "")) == (status, True), reply.body
    assert (await sim.call("POST", JOBS, data=io.BytesIO(b" " * 2**21))).status == 413
    assert (await sim.call("GET", JOBS)).json["items"] == []

    odd = await sim.submit(" ODD", user=ADMIN, title="a\0\n b", files={"a": encoded(bytes(1024))})
    assert (odd["id"], odd["title"]) == ("odd", "a b")
    for path, status in BAD_READS:
        assert (await sim.call("GET", JOBS + path, user=ADMIN)).status == status, path
    assert (await sim.call("POST", f"{JOBS}/odd/stop?reason=%00", user=ADMIN)).status == 422


async def test_concurrent_submits_of_an_id_make_one_job(sim):
    replies = await asyncio.gather(*(post(sim, id="once") for _ in range(8)))
    assert sorted(reply.status for reply in replies) == [200] * 7 + [201]
    assert {reply.json["warning"] for reply in replies} == {None}
    await (await sim.driver("once")).finish()
    await sim.job_ends("once")
    again = await post(sim, id="once", command=["false"])
    assert (again.status, again.json["status"]) == (200, "done")
    assert "stays as it was" in again.json["warning"]
    assert "has ended, so nothing new runs" in (await post(sim, id="once")).json["warning"]
    assert sum(count for name, count in sim.world.starts.items() if "driver" in name) == 1
    await sim.submit("once", user="bob")


async def test_a_job_that_would_be_stored_just_after_a_shutdown_began_is_refused(sim, monkeypatch):
    add = StoredJobs.add

    async def add_late(*arguments):
        await sim.server.jobs.stop_all(Reason("gateway_shutdown", "Shut down."))
        return await add(*arguments)

    monkeypatch.setattr(StoredJobs, "add", add_late)
    reply = await sim.call("POST", "/api/v2/jobs", {"command": ["true"]})
    assert (reply.status, reply.error) == (503, "The gateway is shutting down.")
    assert not sim.registry.jobs.live()
    await nothing_is_left(sim)


async def test_likely_slips_get_a_warning(sim):
    await post(sim, id="call", **CALLABLE)
    other = await post(sim, id="call", **CALLABLE | {"callable": "BBBB"})
    assert "stays as it was" in other.json["warning"]
    spark = script("pi.py", b"import os\r\nfrom pyspark.sql import SparkSession")
    assert "uses pyspark" in (await post(sim, **spark)).json["warning"]
    for engine in ("spark", "dask"):
        assert (await post(sim, engine=engine, **spark)).json["warning"] is None


async def test_a_spark_job_adds_to_the_sites_lists_and_its_executors_share_a_worker(simulation):
    c = simulation.config.ClusterConfig
    c.update(spark_conf={"spark.files": "/site.txt"}, worker_cores=4, worker_memory="8 GiB")
    sim = await simulation.start()
    await sim.submit("a", files={"n.txt": ""}, spark_conf={"spark.executor.cores": 1})
    job = await sim.registry.jobs.by_id("alice", "a")
    cluster, driver = job.spec.cluster.blueprint.spec, job.spec.driver.spec.scheduler
    settings = application_settings(
        cluster, driver, job.spec.program.engine_arguments["spark_conf"]
    )
    assert settings["spark.files"] == "/site.txt,n.txt"
    assert settings["spark.executor.memory"] == f"{int((8192 - 256) / 4 / 1.4)}m"


async def test_a_job_waits_for_its_quota_unless_it_could_never_fit(simulation):
    simulation.config.Quotas.user = {"cores": 4}
    sim = await simulation.start()
    name = await sim.running(workers=2)
    big_driver = {"options": {"driver_cores": 3}}
    for never in (
        {"workers": 3},
        big_driver | {"max_workers": 2},  # It would never get a worker.
        {"cluster": name, "options": {"driver_cores": 4}},  # The scheduler has one.
    ):
        reply = await post(sim, **never)
        assert (reply.status, reply.json.get("code")) == (409, "over_quota"), never

    await sim.submit("later", cluster=name, **big_driver)
    await sim.job("later", waits_for("with 3 cores in use. The job needs 3 cores."))
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 0})
    driver = await sim.driver("later")
    [quota] = await sim.client().quotas()
    assert (quota.used["cores"], quota.used["clusters"]) == (4, 1)
    await driver.finish()
    await sim.call("DELETE", f"/api/v2/clusters/{name}")

    # Both drivers and schedulers would fit, and leave nothing for a worker.
    await sim.submit("first", max_workers=2)
    await sim.submit("second", max_workers=2)
    driver = await sim.driver("first")
    await sim.job("second", waits_for("with 2 cores in use"))
    await driver.finish()
    await sim.driver("second")


async def test_each_user_has_limits_on_jobs_and_their_storage(simulation):
    limits = {"max_running_jobs": 1, "max_unfinished_jobs": 3, "max_job_storage": "64 KiB"}
    simulation.config.DaskGateway.update(limits)
    sim = await simulation.start()
    for id in "abc":
        await sim.submit(id, workers=0)
    assert "3 jobs that have not ended" in (await post(sim)).error
    await sim.job("c", waits_for("under way at once"))
    await sim.submit("a", user="bob", workers=0)
    await sim.driver("a", user="bob")

    await (await sim.driver("a")).finish(result=bytes(55_000))
    await sim.driver("b")
    assert (await sim.job("c"))["attempts"] == []
    assert "may take 64 KiB" in (await post(sim, arguments=["x" * 10_000])).error
    await sim.call("DELETE", f"{JOBS}/a")
    await sim.submit("d", arguments=["x" * 10_000])
    first = (await sim.call("GET", f"{JOBS}?limit=2")).json
    rest = (await sim.call("GET", f"{JOBS}?limit=2&cursor={first['next']}")).json
    assert [job["id"] for job in first["items"] + rest["items"]] == ["d", "c", "b"]
    assert rest["next"] is None


async def test_failed_submissions_and_failed_runs_have_their_own_counts_and_intervals(sim):
    cluster, refusals = await sim.running(), [True, False, True]

    async def before_start(launch):
        if refusals and refusals.pop(0):
            raise PermanentError("No room.")

    sim.world.before_start = before_start
    at_once = {"cluster": cluster, "retry_interval": 0, "submit_retry_interval": 0}
    await sim.submit("both", retries=1, submit_retries=2, **at_once)
    await (await sim.driver("both", 2)).finish(3)
    driver = await sim.driver("both", 4)
    assert (await driver.check_in())["attempt"] == 4
    await driver.finish(4)
    report = await sim.job_ends("both")
    assert (*outcome(report), report["exit_code"]) == ("failed", "program_failed", 4, 4)
    assert [bool(one["started_at"]) for one in report["attempts"]] == [False, True, False, True]

    refusals.append(True)
    await sim.submit("unborn", retries=5, **at_once)
    assert len((await sim.job_ends("unborn"))["attempts"]) == 1

    slow = {"retry_interval": "2 hours", "submit_retry_interval": "3 hours"}
    refusals.append(True)
    await sim.submit("submission", cluster=cluster, retries=1, submit_retries=1, **slow)
    await sim.job("submission", waits_for("Attempt 2 follows after 3 hours"))
    await sim.submit("run", cluster=cluster, retries=1, submit_retries=1, **slow)
    driver = await sim.driver("run")
    await driver.check_in()
    await sim.world.show(f"{driver.run}-driver", Observation(State.EXITED, exit_status=-9))
    await sim.job("run", waits_for("Attempt 2 follows after 2 hours"))
    await sim.call("POST", f"{JOBS}/run/stop")
    assert outcome(await sim.job_ends("run")) == ("stopped", "requested", 1)


async def test_a_driver_is_heard_once_and_only_within_bounds(simulation):
    simulation.config.DaskGateway.max_job_result_size = "1 KiB"
    sim = await simulation.start()
    await sim.submit("job", workers=0)
    driver = await sim.driver("job")
    assert await driver.check_in() == await driver.check_in()
    for method, route, body, status in [
        ("POST", "?instance=twin", None, 409),
        ("POST", "?instance=%00", None, 422),
        ("GET", "/inputs/job", None, 404),
        ("PUT", "/ending", None, 422),
        ("PUT", "/ending?exit_status=999", None, 422),
        ("PUT", "/ending?exit_status=0&format=exe", None, 422),
        ("PUT", "/ending?exit_status=0&format=bytes", bytes(1025), 413),
    ]:
        assert (await driver.call(method, route, body)).status == status, route

    sim.world.is_down = True  # So the run cannot end yet.
    assert "cannot be read now" in (await sim.call("GET", f"{JOBS}/job/logs")).error
    await driver.finish(result=bytes(1024))
    for late in ("exit_status=1", "exit_status=0&format=json"):
        assert (await driver.call("PUT", f"/ending?{late}", b"1")).status == 200
    sim.world.is_down = False
    assert (await sim.job_ends("job"))["result"] == {"format": "bytes", "size": 1024}
    assert (await sim.call("GET", f"{JOBS}/job/result")).body == bytes(1024)
    assert (await sim.call("GET", f"{JOBS}/job/logs")).body.endswith(b"-driver starts\n")
    assert (await driver.call("GET", "/files")).status == 401


async def test_a_run_is_no_cluster_and_its_token_is_good_for_nothing_else(sim):
    cluster = await sim.running()
    for id in "ab":
        await sim.submit(id, cluster=cluster)
    driver, other = await sim.driver("a"), await sim.driver("b")
    await driver.check_in()
    for path in (
        f"agents/{driver.run}",
        f"agents/{cluster}",
        f"drivers/{other.run}/files",
        f"drivers/{cluster}/files",
        f"clusters/{cluster}/credentials",
        "jobs/a",
    ):
        reply = await sim.call("GET", f"/api/v2/{path}", user=None, headers=bearer(driver.token))
        assert reply.status == 401, path
    agents_token = sim.world.scheduler(cluster).link["token"]
    for name in (cluster, driver.run):
        assert (await Driver(sim, name, agents_token).call("GET", "/files")).status == 401

    await other.finish()
    await sim.job_ends("b")
    for run in (driver.run, other.run):
        for path in ("v1/clusters/", "v2/clusters?scope=all&status=all"):
            assert run.encode() not in (await sim.call("GET", f"/api/{path}", user=ADMIN)).body
        for method, part in (("GET", ""), ("GET", "/credentials"), ("DELETE", "")):
            assert (await sim.call(method, f"/api/v2/clusters/{run}{part}")).status == 404
        assert (await post(sim, cluster=run)).status == 404
    assert [one.name for one in await sim.client().list_clusters()] == [cluster]


async def test_a_cluster_that_stops_fails_its_jobs_for_good(sim):
    cluster = await sim.running()
    await sim.submit("running", cluster=cluster, retries=3, retry_interval=0)
    await (await sim.driver("running")).check_in()
    await sim.submit("gate", workers=0)
    await sim.submit("waiting", cluster=cluster, after=["gate"])
    await sim.call("DELETE", f"/api/v2/clusters/{cluster}")
    assert outcome(await sim.job_ends("running")) == ("failed", "cluster_ended", 1)
    assert outcome(await sim.job_ends("waiting")) == ("failed", "cluster_ended", 0)
    assert "no longer running" in (await post(sim, cluster=cluster)).error


async def test_a_cluster_is_not_idle_under_a_job(simulation):
    simulation.config.ClusterConfig.idle_timeout = 0.1
    sim = await simulation.start()
    cluster = await sim.running()
    await sim.submit("job", cluster=cluster)
    driver = await sim.driver("job")
    sim.world.scheduler(cluster).report["idle_for"] = 3600
    await sim.registry.clusters.wait_for(cluster, lambda seen: seen.idle_since, 30)
    await sim.some_checks_pass()
    assert (await sim.report(cluster))["status"] == "running"
    await driver.finish()
    assert (await sim.reaches(cluster, "stopped")).stop_reason.code == "idle_timeout"
    assert (await sim.job_ends("job"))["status"] == "done"


async def test_a_share_that_is_taken_back_ends_the_jobs_that_use_it(sim):
    cluster = await sim.running(user="bob")
    shares = f"/api/v2/clusters/{cluster}/shares"
    await sim.call("PUT", shares, {"user": "alice"}, user="bob")
    assert (await post(sim, cluster=cluster)).status == 403
    await sim.call("PUT", shares, {"user": "alice", "access": "use"}, user="bob")
    await sim.submit("running", cluster=cluster, retries=3)
    await (await sim.driver("running")).check_in()
    await sim.submit("gate", workers=0)
    await sim.submit("waiting", cluster=cluster, after=["gate"])
    await sim.call("DELETE", f"{shares}?user=alice", user="bob")
    assert outcome(await sim.job_ends("running")) == ("failed", "forbidden", 1)
    assert outcome(await sim.job_ends("waiting")) == ("failed", "forbidden", 0)
    assert sim.registry.clusters.get_live(cluster).status == "running"


async def test_an_admins_stop_is_not_retried(sim, monkeypatch):
    async def started(id):
        await sim.submit(id, retries=3, submit_retries=3, retry_interval=0)
        await (driver := await sim.driver(id)).check_in()
        return driver, f"/api/v2/clusters/{(await sim.job(id))['cluster']}"

    async def was_stopped(id):
        report = await sim.job_ends(id)
        assert outcome(report) == ("stopped", "stopped_by_admin", 1)
        assert report["reason"]["message"].endswith("Stopped by the admin ada: Too big.")

    await started("job")
    await sim.call("POST", f"{JOBS}/job/stop?owner=alice&reason=Too+big.", user=ADMIN)
    await was_stopped("job")

    _, cluster = await started("cluster")
    await sim.call("DELETE", f"{cluster}?reason=Too+big.", user=ADMIN)
    await was_stopped("cluster")

    # The program loses its scheduler, and fails before the dispatcher has looked.
    driver, cluster = await started("race")
    monkeypatch.setattr(plan, "reason_to_stop", lambda *_: None)
    await sim.call("DELETE", f"{cluster}?reason=Too+big.", user=ADMIN)
    await driver.finish(1)
    await was_stopped("race")
    await nothing_is_left(sim)


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_run_that_was_stored_but_not_noted_is_found_after_a_restart(
    simulation, monkeypatch, has_ended
):
    """The first release commits the two apart, so it can leave this behind."""

    # Its own cluster fills the quota, so the job must not wait for room.
    simulation.config.Quotas.user = {"clusters": 1}
    sim = await simulation.start()
    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "_pass", lambda _: asyncio.sleep(0))
        await sim.submit("job", workers=0)
        clusters, job = sim.registry.clusters, await sim.registry.jobs.by_id("alice", "job")
        run, cluster = new_run(job, None, (), time.time())
        run.is_held = False
        await sim.registry.store.write(lambda edit: [edit.add(clusters, c) for c in (run, cluster)])
        await eventually(lambda: len(sim.world.processes) == 2)
        if has_ended:
            reason = Reason("max_lifetime", "Too old.")
            await clusters.update(run.name, lambda draft: draft.stop(time.time(), reason))
            await sim.reaches(run.name, "stopped")
        assert (await sim.job("job"))["attempts"] == []
        await sim.stop()
    await sim.start()
    if not has_ended:
        await (await sim.driver("job")).finish()
    expected = ("failed", "max_lifetime", 1) if has_ended else ("done", "done", 1)
    assert outcome(await sim.job_ends("job")) == expected
    await nothing_is_left(sim)
    assert list(sim.world.starts.values()) == [1, 1]


async def test_a_job_is_deleted_or_expires_only_once_no_other_needs_it(sim):
    async def ids():
        return {job["id"] for job in (await sim.call("GET", JOBS)).json["items"]}

    cluster = await sim.running()
    for id in ("needed", "spare"):
        await sim.submit(id, cluster=cluster)
        await (await sim.driver(id)).finish(result=id.encode())
        await sim.job_ends(id)
    await sim.submit("user", cluster=cluster, arguments=[{"result_of": " Needed"}])
    driver = await sim.driver("user")
    assert "Stop it first" in (await sim.call("DELETE", f"{JOBS}/user")).error
    assert "needed by 'user'" in (await sim.call("DELETE", f"{JOBS}/needed")).error
    await sim.registry.clusters.forget_ended(before=time.time())
    await sim.registry.jobs.forget_ended(before=time.time())
    assert await ids() == {"needed", "user"}
    assert b"starts" in (await sim.call("GET", f"{JOBS}/needed/logs")).body
    assert (await driver.check_in())["inputs"] == {"needed": "bytes"}
    assert (await driver.call("GET", "/inputs/needed")).body == b"needed"

    await driver.finish(result=b"more")
    await sim.job_ends("user")
    assert (await sim.call("DELETE", f"{JOBS}/needed")).status == 200
    await sim.registry.jobs.forget_ended(before=time.time())
    assert await ids() == set()
    await sim.stop()
    assert await sim.sql("SELECT job FROM job_data") == []
    assert await sim.sql("SELECT name FROM clusters") == [(cluster,)]


async def test_a_new_key_keeps_files_and_results(simulation):
    old, new, gateway = Sealer.new_key(), Sealer.new_key(), simulation.config.DaskGateway
    gateway.db_encrypt_keys = [old]
    sim = await simulation.start()
    await sim.submit("done", workers=0)
    await (await sim.driver("done")).finish(result=b"hush")
    await sim.submit("next", workers=0, after=["done"], files={"a/b": encoded(b"hush")})
    driver = await sim.driver("next")
    for gateway.db_encrypt_keys in ([new, old], [new]):
        await sim.restart()
    assert (await sim.call("GET", f"{JOBS}/done/result")).body == b"hush"
    files = zipfile.ZipFile(io.BytesIO((await driver.call("GET", "/files")).body))
    assert files.read("work/a/b") == b"hush"


async def test_any_replica_serves_a_job_and_takes_it_over(simulation, request, tmp_path):
    if not request.config.getoption("--postgres"):
        pytest.skip("Replicas need --postgres.")
    leader, other = simulation, Simulation(tmp_path)
    other.world = leader.world
    other.config.DaskGateway.db_url = leader.config.DaskGateway.db_url
    await leader.start()
    try:
        await other.start()
        replies = await asyncio.gather(*(post(one, id="job") for one in (leader, other) * 2))
        assert sorted(reply.status for reply in replies) == [200, 200, 200, 201]
        driver = await other.driver("job")
        port = other.world.scheduler((await other.job("job"))["cluster"]).report["scheduler_port"]
        assert (await driver.check_in())["scheduler"] == f"127.0.0.1:{port}"
        twin = Driver(leader, driver.run, driver.token)
        assert (await twin.call("POST", "?instance=twin")).status == 409

        await other.submit("stopped", after=["job"])
        await leader.call("POST", f"{JOBS}/stopped/stop")
        assert outcome(await leader.job_ends("stopped")) == ("stopped", "requested", 0)
        await leader.stop()
        await driver.finish(result=b"3")
        assert outcome(await other.job_ends("job")) == ("done", "done", 1)
        assert (await other.call("GET", f"{JOBS}/job/result")).body == b"3"
        await nothing_is_left(other)
    finally:
        await other.close()
