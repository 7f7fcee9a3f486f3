"""Schedules, pipelines, maps, outputs and notifications on the virtual clock."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import replace

import pytest

from gateway_server._errors import NoSchedule
from gateway_server._model import LastLogin, OutputsOf, Program
from gateway_server._reconciler.job_writer import JobWriter
from gateway_server._registry.storage import IS_REFERRED_TO, storage_left
from gateway_server._registry.tables import blobs
from gateway_server._services import JobFiles, MapRequest, ScheduleRequest, Ticker
from tests.rigs.virtual import jobs
from tests.rigs.virtual.driver import read_outputs
from tests.rigs.virtual.faults import Faults
from tests.rigs.virtual.site import USER, simulate

NOTIFY = ("https://receiver.invalid/",)
# A clock that is a day off would hold back, or bring on, a day's ticks.
SMALL_CLOCK_STEPS = 5, 90


def step(**choices):
    return jobs.request([0], cluster=False, outputs=("out",), **choices)


def pipeline(submit_retries):
    steps = {
        "extract": step(),
        "each": step(after=["extract"], map=MapRequest(["a", "b", "c"], max_running=2)),
        "report": step(outputs_of=(OutputsOf("extract"), OutputsOf("each"))),
    }
    steps = {
        name: replace(one, failed_submissions=replace(one.failed_submissions, count=submit_retries))
        for name, one in steps.items()
    }
    whole = jobs.request([], steps=steps, notify=NOTIFY, notify_on=("done", "failed"))
    return replace(whole, program=Program("pipeline", (), {}, ()))


def sql(site, statement):
    with site.connection.begin():
        return site.connection.exec_driver_sql(statement).all()


async def until(condition):
    while not (result := condition()):
        await asyncio.sleep(1)
    return result


async def create(site, name, request):
    asked = ScheduleRequest(name, "@every 1m", overlap="wait", missed="all")
    login = LastLogin("simple", USER.name, ())
    made = await site.world.ask(
        lambda g: g.schedules.create(USER, login, asked, request, JobFiles())
    )
    return made.schedule


async def ended(site, name):
    await until(lambda: sql(site, f"SELECT 1 FROM jobs WHERE id = '{name}' AND ended_at"))
    # The database shows a commit before the gateway that is making it has heard back.
    while (job := await jobs.get(site, name)).ended_at is None:
        await asyncio.sleep(1)
    return job


async def leave_nothing(site, *schedules):
    """Delete all that the user has made, and check that it takes no more room."""
    await until(lambda: not sql(site, "SELECT 1 FROM jobs WHERE ended_at IS NULL"))
    await until(lambda: not sql(site, "SELECT 1 FROM notifications WHERE ended_at IS NULL"))
    assert {
        key for (key,) in sql(site, "SELECT key FROM notifications")
    } == site.world.notified.keys()
    for schedule in schedules:
        with contextlib.suppress(NoSchedule):  # The answer to the first try was lost.
            await site.world.ask(lambda g, one=schedule: g.schedules.delete(USER, one))
    for (name,) in sql(site, "SELECT id FROM jobs WHERE pipeline IS NULL"):
        job = await jobs.get(site, name)
        await site.world.ask(lambda g, job=job: g.jobs.delete(USER, job))
    for table in ("jobs", "job_data", "job_outputs", "map_items", "schedules", "schedule_data"):
        assert not sql(site, f"SELECT * FROM {table}"), table
    with site.connection.begin():
        assert not site.connection.execute(blobs.select().where(IS_REFERRED_TO)).all()
        # An upload that was repeated stays for its hour, and counts until then.
        site.connection.execute(blobs.update().values(used_at=0))
        assert storage_left(site.connection, USER.name, 0) == 0


async def a_pipeline_that_fails_and_is_retried(site, submit_retries=0):
    site.world.broken_items = {"b"}
    schedule = await create(site, "nightly", pipeline(submit_retries))
    [(name,), *_] = await until(lambda: sql(site, "SELECT id FROM jobs WHERE steps IS NOT NULL"))
    await site.world.ask(lambda gateway: gateway.schedules.pause(USER, schedule, None))
    failed = await ended(site, name)
    assert failed.reason.message.endswith("1 of 3 items failed. Item 1: It broke.")
    site.world.broken_items = set()
    await site.world.ask(lambda g: retry(g, name, failed.revision))
    assert (await ended(site, name)).status == "done"

    report = await jobs.get(site, f"{name}.report")
    kept = await site.world.ask(lambda gateway: read_outputs(gateway, report.key))
    assert kept.decode() == f"{name}.report {name}.extract a,b,c", "An output was lost."
    ran = Counter(value for job, value in site.world.items_run if job == f"{name}.each")
    assert ran == {"a": 1, "b": 2, "c": 1}
    assert [job for job, _ in site.world.programs_run].count(f"{name}.extract") == 1
    await until(lambda: not sql(site, "SELECT 1 FROM notifications WHERE ended_at IS NULL"))
    told = sorted(topic.outcome for topic in site.world.notified.values() if topic.job == name)
    assert told == ["done", "failed"], "A notification was lost."
    return schedule


async def retry(gateway, name, revision):
    await gateway.retries.retry(USER, await gateway.jobs.get(USER, name), revision)


async def three_ticks(site, submit_retries=0):
    schedule = await create(
        site, "minutely", jobs.request([0], cluster=False, retries=submit_retries)
    )
    made = "SELECT id FROM jobs WHERE schedule = 'minutely' ORDER BY tick"
    await until(lambda: len(sql(site, made)) >= 3)
    paused = await site.world.ask(lambda gateway: gateway.schedules.pause(USER, schedule, None))
    names, ticks = (
        [name for (name,) in sql(site, made)],
        schedule.timetable.ticks_after(schedule.created_at),
    )
    assert names == [schedule.job_id(next(ticks)) for _ in names], "A tick was lost."
    assert [one.job for one in paused.history if one.outcome != "skipped"] == names, (
        "A tick came twice."
    )
    for name in names:
        assert await jobs.outcome(site, name) == name.encode()
    return schedule


def alone(story):
    async def and_clean_up(site):
        await leave_nothing(site, await story(site))

    return and_clean_up


async def a_rough_night(site):
    async def outage(part):
        await asyncio.sleep(site.faults.random.uniform(0, 150))
        setattr(site.faults, part, True)
        await asyncio.sleep(site.faults.random.uniform(0, 100))
        setattr(site.faults, part, False)

    stories = a_pipeline_that_fails_and_is_retried(site, 20), three_ticks(site, 20)
    found = await asyncio.gather(*stories, outage("is_database_down"), outage("is_backend_down"))
    await leave_nothing(site, *found[:2])


@pytest.mark.parametrize("story", [a_pipeline_that_fails_and_is_retried, three_ticks])
def test_a_crash_between_any_two_steps_loses_and_repeats_nothing(pytestconfig, story):
    simulate(undisturbed := Faults(0), alone(story))
    stride = 1 if pytestconfig.getoption("--seeds") >= 200 else 37
    for number in range(1, len(undisturbed.steps) + 1, stride):
        print(f"Step {number} of {len(undisturbed.steps)}: {undisturbed.steps[number - 1]}")
        simulate(Faults(0, crash_at_step=number), alone(story))


def test_seeded_faults(pytestconfig):
    first = pytestconfig.getoption("--first-seed")
    for seed in range(first, first + pytestconfig.getoption("--seeds") // 6):
        print(f"Seed {seed}")
        faults = Faults(seed, [0.01, 0.03, 0.08][seed // 3 % 3], clock_steps=SMALL_CLOCK_STEPS)
        simulate(faults, a_rough_night, replicas=1 + seed % 3)


def test_it_finds_a_tick_that_leaves_its_queue_before_its_job_is_added(monkeypatch):
    start = Ticker._start

    async def lose_the_second(self, schedule, tick, term):
        if len(schedule.history) != 1 or lost:
            return await start(self, schedule, tick, term)
        lost.append(tick)
        return await self._schedules.update(schedule.key, lambda one: setattr(one, "queue", ()))

    lost = []
    monkeypatch.setattr(Ticker, "_start", lose_the_second)
    with pytest.raises(AssertionError, match="A tick was lost"):
        simulate(Faults(0), alone(three_ticks))


def test_it_finds_an_end_that_is_not_told(monkeypatch):
    monkeypatch.setattr(JobWriter, "_notify", lambda *_: None)
    with pytest.raises(AssertionError, match="A notification was lost"):
        simulate(Faults(0), alone(a_pipeline_that_fails_and_is_retried))
