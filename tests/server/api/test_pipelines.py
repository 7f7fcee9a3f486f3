"""Conditions, pipelines and retries."""

import pytest

from gateway_client import GatewayRequestError, JobError, QuotaError
from tests.rigs.simulation import ADMIN

STEP = {"command": ["true"], "cluster": False}


async def run(sim, name, status=0, attempt=1):
    driver = await sim.driver(name, attempt)
    orders = await driver.check_in()
    await driver.finish(status)
    await sim.job_ends(name)
    return orders


async def codes(sim, *names):
    return [(await sim.job_ends(name))["reason"]["code"] for name in names]


async def submit_pipeline(sim, **steps):
    await sim.submit("p", command=None, steps={name: STEP | one for name, one in steps.items()})
    return await sim.client().get_job("p")


@pytest.mark.parametrize("status", [0, 1])
async def test_a_job_runs_on_the_failure_of_another_or_either_way(sim, status):
    await sim.submit("main", **STEP)
    await sim.submit("alert", **STEP, after=["main"], run_if="failed")
    await sim.submit("page", **STEP, after=["alert"])
    await sim.submit("clean", **STEP, after=["main"], run_if="always")
    await run(sim, "main", status)
    variables = (await run(sim, "clean"))["environment"]
    assert variables == ({"CLUSTER_GATEWAY_FAILED": "main"} if status else {})
    for name in ("alert", "page") * status:
        await run(sim, name)
    assert await codes(sim, "alert", "page") == ["done" if status else "skipped"] * 2


async def test_a_retry_runs_the_job_and_what_failed_because_of_it_with_fresh_retries(sim):
    await sim.submit("a", **STEP, retries=1, retry_interval=0, files={"data": "aGk="})
    await sim.submit("b", **STEP, after=["a"])
    await sim.submit("c", **STEP, after=["b"])
    await sim.submit("given-up", **STEP, after=["a"])
    await sim.call("POST", "/api/v2/jobs/given-up/stop")
    await sim.job_ends("given-up")
    await (await sim.driver("a")).finish(1)
    await run(sim, "a", 1, attempt=2)
    assert await codes(sim, "b", "c") == ["dependency_failed"] * 2
    await sim.restart()
    with pytest.raises(JobError, match=r"needs 'a'\. Retry that one"):
        await (await sim.client().get_job("b")).retry()
    await (job := await sim.client().get_job("a")).retry()
    with pytest.raises(JobError, match="has not ended"):
        await job.retry()
    third = await sim.driver("a", 3)
    assert b"hi" in (await third.call("GET", "/files")).body
    await third.finish(1)
    await run(sim, "a", attempt=4)
    for name in "bc":
        await run(sim, name)
    assert await codes(sim, "a", "b", "c", "given-up") == ["done", "done", "done", "requested"]
    with pytest.raises(JobError, match="its files are gone"):
        await job.retry()


async def test_a_retry_that_is_repeated_runs_nothing_more(sim):
    await sim.submit("a", **STEP)
    await run(sim, "a", 1)
    route = f"/api/v2/jobs/a/retry?revision={(await sim.job('a'))['revision']}"
    await sim.call("POST", route)
    await run(sim, "a", 1, attempt=2)
    assert (await sim.call("POST", route)).json["status"] == "failed"


async def test_a_retry_is_refused_where_the_files_or_the_right_to_the_backend_are_gone(sim):
    for name in "ab":
        await sim.submit(name, **STEP)
        await run(sim, name, 1)
    await sim.stop()
    # The first release deleted a job's files however it had ended.
    await sim.sql("DELETE FROM job_data WHERE job IN (SELECT key FROM jobs WHERE id = 'a')")
    sim.config.Backend.allowed_groups = ["research"]
    await sim.start()
    assert "files of the job 'a' are gone" in (await sim.call("POST", "/api/v2/jobs/a/retry")).error
    assert (await sim.call("POST", "/api/v2/jobs/b/retry")).status == 403


async def test_a_failed_jobs_files_count_toward_its_owners_storage_until_it_is_deleted(simulation):
    simulation.config.DaskGateway.max_job_storage = "100 KiB"
    gateway = (await simulation.start()).client()
    keywords = {"files": {"data": bytes(60_000)}, "cluster": False}
    job = await gateway.submit_job(["true"], id="a", **keywords)
    for attempt in (1, 2):
        await run(simulation, "a", 1, attempt)
        with pytest.raises(QuotaError):
            await gateway.submit_job(["true"], **keywords)
        await job.retry()
    await run(simulation, "a", attempt=3)
    await gateway.submit_job(["true"], **keywords)


async def test_a_pipeline_fails_with_its_first_cause_and_a_retry_goes_on_from_there(sim):
    pipeline = await submit_pipeline(
        sim,
        last={"after": ["Middle"]},
        alert={"after": ["last"], "run_if": "failed"},
        middle={"arguments": [{"result_of": "first"}]},
        first={},
    )
    await run(sim, "p.first")
    await run(sim, "p.middle", 3)
    await run(sim, "p.alert")
    report = await pipeline.wait()
    assert report.reason.message.startswith("The step 'p.middle' failed. The job's program exited")
    steps = [(step.name, step.status, step.after) for step in report.steps]
    assert steps == [
        ("first", "done", []),
        ("middle", "failed", ["first"]),
        ("last", "failed", ["middle"]),
        ("alert", "done", ["last"]),
    ]
    await (await sim.client().get_job("p.middle")).retry()
    await run(sim, "p.middle", attempt=2)
    await run(sim, "p.last")
    assert (await pipeline.wait()).status == "done"
    assert await codes(sim, "p.alert") == ["skipped"]
    with pytest.raises(JobError, match="Delete 'p' instead"):
        await (await sim.client().get_job("p.first")).delete()
    await pipeline.delete()
    assert await sim.client().list_jobs() == []


async def test_the_steps_that_clean_up_and_raise_the_alarm_follow_each_retry(sim):
    follows = {"after": ["work"]}
    pipeline = await submit_pipeline(
        sim, work={}, clean=follows | {"run_if": "always"}, alarm=follows | {"run_if": "failed"}
    )
    for attempt in (1, 2):
        await run(sim, "p.work", 1, attempt)
        for name in ("p.clean", "p.alarm"):
            await run(sim, name, attempt=attempt)
        await pipeline.wait()
        await pipeline.retry()
    for name in ("p.work", "p.clean"):
        await run(sim, name, attempt=3)
    assert await codes(sim, "p", "p.alarm") == ["done", "skipped"]


async def test_stopping_a_pipeline_stops_all_its_steps(sim):
    pipeline = await submit_pipeline(sim, a={}, b={"after": ["a"], "run_if": "always"})
    await (await sim.driver("p.a")).check_in()
    await (await sim.client(ADMIN).get_job("p", owner="alice")).stop()
    assert await codes(sim, "p", "p.a", "p.b") == ["stopped_by_admin"] * 3
    await pipeline.retry()
    await run(sim, "p.a", attempt=2)
    await run(sim, "p.b")
    assert (await pipeline.wait()).status == "done"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({"a": {"after": ["b"]}, "b": {"after": ["a"]}}, "wait for each other: a -> b -> a"),
        ({"load": {}, "b": {"after": ["lod"]}}, "Did you mean 'load'"),
        ({"a": {}, "b": {"secrets": ["NONE"]}}, "In the step 'b': There is no secret NONE"),
        ({"a": {}, "taken": {}}, "the id of your job 'p.taken'"),
        ({f"s{n}": {} for n in range(101)}, "up to 100 steps"),
    ],
)
async def test_a_pipeline_that_is_refused_leaves_no_step(sim, steps, message):
    await sim.submit("p.taken", **STEP)
    body = {"id": "p", "steps": {name: STEP | one for name, one in steps.items()}}
    assert message in (await sim.call("POST", "/api/v2/jobs", body)).error
    assert [report.id for report in await sim.client().list_jobs()] == ["p.taken"]


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("retires", "retries"),
        ("secret", "secrets"),
        ("timelimit", "time_limit"),
        ("output", "outputs"),
        ("retry", "retries"),
        ("worker_memry", "worker_memory"),
    ],
)
async def test_a_mistyped_keyword_is_refused_with_the_near_name(sim, wrong, meant):
    with pytest.raises(GatewayRequestError, match=f"Did you mean '{meant}'"):
        await sim.client().submit_job(["true"], **{wrong: 1})


@pytest.mark.parametrize("keywords", [{"n_workers": 2}, {"max_workers": 2}, {"engine": "spark"}])
async def test_a_job_with_no_cluster_takes_nothing_that_needs_one(sim, keywords):
    with pytest.raises(GatewayRequestError, match="no cluster has no workers"):
        await sim.client().submit_job(["true"], cluster=False, **keywords)
