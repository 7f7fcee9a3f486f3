"""The commands for schedules."""

from typing import Any

import click

from .._api import Api
from .._gateway.job_drafts import draft_of
from .._gateway.schedule_methods import with_schedule
from .._jobs.request import is_yaml
from .._schedule_reports import ScheduleReport, Tick, describe_next_ticks, describe_tick
from . import app, output
from .app import command, json_option
from .job_options import TakesProgram, job_arguments, job_options
from .job_waiting import see_through, wait_options

_name_argument = click.argument("name", metavar="SCHEDULE")
_owner_option = click.option("--owner", help="For admins: the user whose schedule it is.")


@app.main.group("schedule")
def schedule() -> None:
    """Have jobs submitted at set times.

    Each of those times is a tick. Where a command takes SCHEDULE, give a schedule's name.
    """


@command("create", schedule, TakesProgram)
@click.argument("name")
@click.argument("cron", required=False)
@click.argument("program", required=False)
@click.argument("arguments", nargs=-1)
@click.option("--timezone", help="The time zone of CRON, such as Europe/Berlin. By default UTC.")
@click.option(
    "--overlap",
    type=click.Choice(["skip", "wait", "allow", "replace"], case_sensitive=False),
    help="What a tick does while an earlier run has not ended. By default it is skipped.",
)
@click.option(
    "--missed",
    type=click.Choice(["latest", "all", "skip"], case_sensitive=False),
    help="Which ticks run that were missed in an outage. By default the latest.",
)
@click.option("--paused", is_flag=True, default=None, help="Do not let it tick yet.")
@click.option("--replace", is_flag=True, help="Change your schedule of this name, if you have one.")
@job_options
@json_option
async def create(api: Api, name: str, program: str | None, as_json: bool, **given: Any) -> None:
    """Make a schedule, and print its next five ticks.

    CRON is five fields in quotes, such as '30 2 * * mon-fri', or '@daily' or '@every 2h'. PROGRAM
    is as for `gateway job submit`. A ScheduledSparkApplication manifest takes the place of all
    three.
    """
    own = {key: given.pop(key) for key in ("cron", "timezone", "overlap", "missed", "paused")}
    own |= {"name": name if program else None, "replace": given.pop("replace")}
    if program is None and (own["cron"] or not is_yaml(name)):
        raise click.UsageError("Give NAME, CRON and PROGRAM, or else a manifest.")
    if program and own["cron"].strip().isdecimal():
        raise click.UsageError("Put quotes around the five fields of CRON, as in '0 2 * * *'.")
    draft = draft_of(await job_arguments(api, program or name, **given))
    body = with_schedule(await draft.body(api), own)
    with draft.explaining_refusals():
        print_next_ticks(await api.schedules.create(body), as_json)


@command("list", schedule)
@click.option("--all-users", "scope", flag_value="all", help="For admins: list all users'.")
@click.option("--owner", help="For admins: list this user's schedules.")
@json_option
async def list_schedules(api: Api, scope: str | None, owner: str | None, as_json: bool) -> None:
    """List your schedules."""
    reports = await api.schedules.list(scope, owner)
    headings = ["NAME", "CRON", "TIME ZONE", "NEXT", "LAST"]
    rows = [
        [
            one.name,
            one.cron,
            one.timezone,
            next(map(describe_tick, one.next_ticks), "paused"),
            next(map(_outcome, one.history), ""),
        ]
        for one in reports
    ]
    if scope or owner:
        output.insert_owners(headings, rows, [one.owner for one in reports])
    output.print_list([one._raw for one in reports], as_json, headings, rows, "No schedules.")


@command("show", schedule)
@_name_argument
@_owner_option
@json_option
async def show(api: Api, name: str, owner: str | None, as_json: bool) -> None:
    """Show a schedule, its next ticks and its history."""
    report = await api.schedules.get(name, owner)
    if as_json:
        output.print_json(report._raw)
        return
    fields = {
        "Name": report.name,
        "Job": report.title,
        "Owner": report.owner,
        "Cron": f"{report.cron} ({report.timezone})",
        "Overlap": report.overlap,
        "Missed": report.missed,
        "Notify": ", ".join(report.notify),
        "Paused": report.paused,
        "Queued": report.queued,
        "Next": f"\n{'':11}".join(map(describe_tick, report.next_ticks)),
    }
    output.print_fields(fields)
    click.echo()
    rows = [(describe_tick(t.tick), _outcome(t), t.job or "", t.note or "") for t in report.history]
    output.print_list(None, False, ("TICK", "OUTCOME", "JOB", "NOTE"), rows[::-1], "No ticks yet.")


@command("pause", schedule)
@_name_argument
@click.option("--reason", help="Why you pause it, for its owner to read.")
@_owner_option
@json_option
async def pause(api: Api, name: str, reason: str | None, owner: str | None, as_json: bool) -> None:
    """Have no more ticks, and drop those that wait for their turn. Its jobs go on."""
    print_next_ticks(await api.schedules.pause(name, owner, reason), as_json)


@command("resume", schedule)
@_name_argument
@json_option
async def resume(api: Api, name: str, as_json: bool) -> None:
    """Go on with the next tick. Those of the pause are not made up for."""
    print_next_ticks(await api.schedules.resume(name, None), as_json)


@command("run", schedule)
@_name_argument
@wait_options
@json_option
async def run(api: Api, name: str, **how: bool) -> None:
    """Submit the schedule's job now, and print its id."""
    await see_through(api, await api.schedules.run(name, None), **how)


@command("backfill", schedule)
@_name_argument
@click.argument("start")
@click.argument("end", required=False)
@json_option
async def backfill(api: Api, name: str, start: str, end: str | None, as_json: bool) -> None:
    """Run the past ticks from START to END that have no job, oldest first.

    Both are dates or times in the schedule's time zone, such as 2027-01-31. END is included, and
    is by default now.
    """
    report = await api.schedules.backfill(name, None, start, end)
    if as_json:
        output.print_json(report._raw)
    else:
        click.echo(f"Ticks that wait for their turn: {report.queued}.")


@command("delete", schedule)
@_name_argument
@_owner_option
async def delete(api: Api, name: str, owner: str | None) -> None:
    """Delete a schedule. Its jobs stay, and go on."""
    click.echo(f"Deleted {(await api.schedules.delete(name, owner)).name}.")


def print_next_ticks(report: ScheduleReport, as_json: bool) -> None:
    if as_json:
        output.print_json(report._raw)
    else:
        click.echo(output.printable(describe_next_ticks(report)))


def _outcome(tick: Tick) -> str:
    return tick.status or tick.outcome
