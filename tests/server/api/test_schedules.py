"""Schedules in a real gateway. Their shortest period is lowered to a second."""

import os
from datetime import date
from zoneinfo import ZoneInfo

import pytest

from gateway_client import GatewayRequestError, GatewayWarning, QuotaError, ScheduleNotFoundError
from gateway_server.auth import SimpleAuthenticator
from gateway_server.models import User
from gateway_server.options import Options
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually


@pytest.fixture(autouse=True)
def with_short_periods(monkeypatch):
    monkeypatch.setattr("gateway_server._model.timetable._SHORTEST_PERIOD", 1)


async def create(sim, cron="@yearly", user="alice", **keywords):
    gateway = sim.client(user, progress=False)
    return await gateway.create_schedule("s", cron, ["true"], cluster=False, **keywords)


async def history(schedule, count):
    """Return its first ticks, oldest first, once there are so many."""

    async def enough():
        ticks = (await schedule.report()).history[::-1]
        return len(ticks) >= count and ticks[:count]

    return await eventually(enough)


async def test_a_new_schedule_shows_five_ticks_and_is_safe_to_make_again(sim):
    shown, asked = [], ("Nightly", "0 2 * * *", ["true"])
    gateway = sim.client(progress=shown.append)
    schedule = await gateway.create_schedule(*asked, timezone=ZoneInfo("Asia/Tokyo"))
    assert [line[-11:] for line in shown[0].splitlines()[1:]] == ["02:00 +0900"] * 5
    await gateway.create_schedule(*asked, timezone="asia/tokyo")
    with pytest.raises(GatewayRequestError, match="pass replace=True"):
        await gateway.create_schedule(*asked)
    job = await schedule.run_now()
    await gateway.create_schedule(*asked, replace=True)
    [report] = await gateway.list_schedules()
    assert (f"{report.next_ticks[0]:%H:%M%z}", report.history[0].job) == ("02:00+0000", job.id)
    await schedule.delete()
    with pytest.raises(ScheduleNotFoundError):
        await schedule.report()
    assert await job.status() == "waiting"


async def test_each_run_gets_its_tick_and_the_files_as_they_were(sim):
    data = os.urandom(200_000)
    schedule = await create(sim, "@every 1s", timezone="Asia/Kolkata", files={"big": data})

    async def ticks_once_one_has_started():
        # A tick may be skipped, and so enter the history, while the first is still being admitted.
        ticks = sorted((await schedule.report()).history, key=lambda one: one.tick)
        return len(ticks) > 1 and any(one.job for one in ticks) and ticks

    first, second, *_ = await eventually(ticks_once_one_has_started)
    assert (first.outcome, second.outcome, second.note) == (
        "started",
        "skipped",
        "An earlier run had not ended.",
    )
    await sim.restart()
    driver = await sim.driver(first.job)
    variables = {"CLUSTER_GATEWAY_SCHEDULE": "s", "CLUSTER_GATEWAY_TICK": first.tick.isoformat()}
    assert (await driver.check_in())["environment"] == variables
    assert first.tick.isoformat().endswith("+05:30")
    await driver.finish()

    async def second_run():
        return (await sim.client().list_jobs())[1:]

    [later, *_] = await eventually(second_run)
    assert (await (await sim.driver(later.id)).call("GET", "/files/0")).body == data


async def test_a_tick_can_replace_the_run_before_it(sim):
    await create(sim, "@every 1s", overlap=" Replace")
    first, *_ = await eventually(sim.client().list_jobs)
    assert (await sim.job_ends(first.id))["reason"]["code"] == "replaced"


async def test_a_backfill_runs_each_past_tick_once_and_in_order_even_while_paused(sim):
    schedule = await create(sim, "30 2 * * *", timezone="Europe/Berlin", paused=True)
    await schedule.backfill(date(2025, 3, 29), " 2025-03-30")
    [first] = await history(schedule, 1)
    with pytest.warns(GatewayWarning, match="1 of the 3 ticks had a job already"):
        assert (await schedule.backfill("2025-03-29 02:30", "2025-03-31")).queued == 2
    for count in (1, 2, 3):
        ticks = await history(schedule, count)
        await (await sim.driver(ticks[-1].job)).finish()
    assert [f"{one.tick:%d %H:%M}" for one in ticks] == ["29 02:30", "30 03:00", "31 02:30"]
    assert (first.job, len(await sim.client().list_jobs())) == ("s-20250329-0130z", 3)
    for start, message in (
        ("2001-01-01", "up to 1000 ticks"),
        ("2999-01-01", "no past tick"),
        ("last week", "such as 2027-01-31"),
    ):
        with pytest.raises(GatewayRequestError, match=message):
            await schedule.backfill(start)
    with pytest.raises(GatewayRequestError, match="cannot be before its start"):
        await schedule.backfill("2025-03-31", "2025-03-01")


async def test_it_acts_with_the_last_logins_groups_and_todays_config_and_never_as_an_admin(
    simulation,
):
    groups, seen = {"finance"}, []

    class Directory(SimpleAuthenticator):
        async def authenticate(self, request):
            return User((await super().authenticate(request)).name, groups, admin=True)

    def handler(options, user):
        seen.append((sorted(user.groups), user.admin))
        return {}

    simulation.config.DaskGateway.authenticator_class = Directory
    simulation.config.Backend.update(
        builtin_options=False, cluster_options=Options(handler=handler)
    )
    sim = await simulation.start()
    await (await create(sim)).run_now()
    assert seen[-1] == (["finance"], False)
    token = (await sim.call("POST", "/api/v2/tokens", {})).json["token"]
    groups = {"sales"}
    await sim.call("GET", "/api/v2/user")
    sim.config.SimpleAuthenticator.groups = {"staff": ["alice"]}
    await sim.restart()
    with_token = {"user": None, "headers": {"Authorization": f"Bearer {token}"}}
    assert (await sim.call("POST", "/api/v2/schedules/s/run", **with_token)).status == 200
    assert seen[-1] == (["sales", "staff"], False)


async def test_a_tick_of_a_user_who_is_shut_out_is_refused_with_the_cause(sim):
    await create(sim, "@every 1s")
    sim.config.SimpleAuthenticator.allowed_users = ["bob"]
    await sim.restart()

    async def refused():
        [report] = await sim.client(ADMIN).list_schedules(scope="all")
        return next((one for one in report.history if one.outcome == "refused"), None)

    for job in await sim.client(ADMIN).list_jobs(scope="all"):
        await (await sim.client(ADMIN).get_job(job.id, owner="alice")).stop()
    assert "alice is not among those" in (await eventually(refused)).note


async def test_it_pauses_when_an_admin_ends_its_owners_tokens(sim):
    mine, theirs = await create(sim), await create(sim, user="bob")
    await sim.client().revoke_tokens("alice")
    assert not (await mine.report()).paused
    await sim.client(ADMIN).revoke_tokens("alice")
    report = await mine.report()
    assert (report.paused, report.next_ticks) == (
        "Paused when the admin ada ended alice's tokens.",
        [],
    )
    assert not (await theirs.report()).paused
    assert len((await mine.resume()).next_ticks) == 5


async def test_schedules_and_what_they_store_are_bounded_for_each_user(simulation):
    simulation.config.DaskGateway.update(max_schedules=1, max_job_storage="100 KiB")
    sim = await simulation.start()
    schedule = await create(sim, files={"data": bytes(60_000)})
    with pytest.raises(QuotaError, match="may have 1 schedules"):
        await sim.client().create_schedule("t", "@daily", ["true"])
    with pytest.raises(QuotaError, match="may take 100 KiB"):
        await sim.client().submit_job(["true"], files={"data": bytes(60_000)})
    await create(sim, user="bob")
    await schedule.delete()
    await sim.client().submit_job(["true"], files={"data": bytes(60_000)})


async def test_a_scheduled_spark_application_becomes_a_schedule(sim, tmp_path):
    (manifest := tmp_path / "pi.yaml").write_text("""
apiVersion: sparkoperator.k8s.io/v1beta2
kind: ScheduledSparkApplication
metadata: {name: pi}
spec:
  schedule: "@every 10m"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  suspend: true
  failedRunHistoryLimit: 3
  template:
    type: Scala
    mainClass: org.example.Pi
    mainApplicationFile: local:///opt/pi.jar
    driver: {labels: {a: b}}
""")
    gateway = sim.client(progress=False)
    with pytest.warns(GatewayWarning, match="is left out") as warnings:
        schedule = await gateway.create_schedule(str(manifest))
    assert len(warnings) == 2
    report = await schedule.report()
    assert (report.name, report.cron, report.timezone, report.overlap) == (
        "pi",
        "@every 10m",
        "Europe/Paris",
        "skip",
    )
    assert report.paused
    assert (await (await schedule.run_now()).report()).engine == "spark"
