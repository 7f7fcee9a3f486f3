"""Making, pausing and running schedules."""

import itertools
import time
from dataclasses import fields

from aiohttp import web

from ..._login import logged_in_with
from ..._model import Schedule
from ..._services import ChangedSchedule, ScheduleRequest
from ...models import User
from .. import paging
from ..context import Context
from ..job_reports import job_report
from ..job_requests import job_request
from ..models import schedules as models
from ..models.common import moment
from ..models.jobs import JobReport
from ..routing import Routes, reply

routes = Routes("/api/v2")

_TICKS_SHOWN = 5


@routes.add("GET", "/schedules")
async def list_schedules(
    context: Context, user: User, query: models.ScheduleListQuery
) -> models.ScheduleList:
    """Schedules, by owner and name."""
    found = await context.schedules.of(paging.whose(user, query.owner, query.scope, "schedules"))
    return models.ScheduleList(items=[await _report(context, one, is_brief=True) for one in found])


@routes.add(
    "POST",
    "/schedules",
    {201: models.ScheduleChange, 200: models.ScheduleChange},
    upload=models.NewSchedule,
)
async def create_schedule(context: Context, request: web.Request, user: User) -> web.Response:
    """Make a schedule, which submits a job at each of its ticks.

    The status is 200 if you had the same schedule already, or have replaced one.
    """
    login = await context.schedules.owners.login_of(user, logged_in_with(request))
    async with context.job_bodies.reading(request, user.name, models.NewSchedule) as (body, files):
        asked = ScheduleRequest(**{f.name: getattr(body, f.name) for f in fields(ScheduleRequest)})
        changed = await context.schedules.create(
            user, login, asked, job_request(body, files), files
        )
    return reply(await _change_report(context, changed), 201 if changed.is_new else 200)


@routes.add("GET", "/schedules/{schedule}")
async def get_schedule(
    context: Context, user: User, schedule: str, query: models.ScheduleQuery
) -> models.ScheduleReport:
    """One schedule, with its next ticks and its history."""
    return await _report(context, await context.schedules.get(user, schedule, query.owner))


@routes.add("POST", "/schedules/{schedule}/pause")
async def pause_schedule(
    context: Context, user: User, schedule: str, query: models.PauseQuery
) -> models.ScheduleReport:
    """Have no more ticks, and drop those that wait for their turn. Its jobs go on."""
    found = await context.schedules.get(user, schedule, query.owner)
    return await _report(context, await context.schedules.pause(user, found, query.reason))


@routes.add("POST", "/schedules/{schedule}/resume")
async def resume_schedule(
    context: Context, user: User, schedule: str, query: models.ScheduleQuery
) -> models.ScheduleReport:
    """Go on with the next tick. Those of the pause are not made up for."""
    found = await context.schedules.get(user, schedule, query.owner)
    return await _report(context, await context.schedules.resume(user, found))


@routes.add("POST", "/schedules/{schedule}/run")
async def run_schedule(
    context: Context, user: User, schedule: str, query: models.RunQuery
) -> JobReport:
    """Submit the schedule's job now, even if it is paused or has a run that has not ended."""
    found = await context.schedules.get(user, schedule, query.owner)
    job = await context.schedules.run_now(user, found, query.id)
    return job_report(context, job)


@routes.add("POST", "/schedules/{schedule}/backfill")
async def backfill_schedule(
    context: Context, user: User, schedule: str, query: models.ScheduleQuery, body: models.Backfill
) -> models.ScheduleChange:
    """Run the past ticks of some time that have no job, oldest first."""
    found = await context.schedules.get(user, schedule, query.owner)
    start, _ = found.timetable.span("start", body.start)
    end = found.timetable.span("end", body.end)[1] if body.end else time.time()
    return await _change_report(context, await context.schedules.backfill(user, found, start, end))


@routes.add("DELETE", "/schedules/{schedule}")
async def delete_schedule(
    context: Context, user: User, schedule: str, query: models.ScheduleQuery
) -> models.ScheduleReport:
    """Delete a schedule. Its jobs stay, and go on."""
    found = await context.schedules.get(user, schedule, query.owner)
    return await _report(context, await context.schedules.delete(user, found))


async def _change_report(context: Context, changed: ChangedSchedule) -> models.ScheduleChange:
    report = await _report(context, changed.schedule)
    return models.ScheduleChange(**dict(report), warning=changed.warning)


async def _report(
    context: Context, schedule: Schedule, *, is_brief: bool = False
) -> models.ScheduleReport:
    timetable, first = schedule.timetable, schedule.next_tick
    ticks = itertools.chain([first], timetable.ticks_after(first)) if first else ()
    history = schedule.history[::-1][: 1 if is_brief else None]
    ids = [one.job for one in history if one.job]
    statuses = await context.registry.jobs.statuses(schedule.owner, ids) if ids else {}
    return models.ScheduleReport(
        name=schedule.name,
        owner=schedule.owner,
        title=schedule.title,
        cron=timetable.cron,
        timezone=timetable.timezone,
        overlap=schedule.overlap,
        missed=schedule.missed,
        created_at=moment(schedule.created_at),
        paused=schedule.paused,
        notify=[one.label for one in schedule.subscription.destinations],
        next_ticks=list(
            map(timetable.local, itertools.islice(ticks, 1 if is_brief else _TICKS_SHOWN))
        ),
        queued=len(schedule.queue),
        history=[
            models.TickReport(
                tick=timetable.local(int(one.tick)),
                outcome=one.outcome,
                job=one.job,
                status=statuses.get(one.job or ""),
                note=one.note,
            )
            for one in history
        ],
    )
