"""The commands for jobs."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from gateway_agent.job import results

from .._api import Api
from .._api.jobs import describe_items, require_done, result_format
from .._gateway.job_drafts import draft_of
from .._gateway.schedule_methods import with_schedule
from .._job_reports import JobReport
from .._transport.window import Window
from . import app, output
from .app import command, json_option
from .job_options import TakesProgram, job_arguments, job_options
from .job_waiting import follow_log, see_through, wait_options
from .schedules import print_next_ticks
from .time_options import DURATION, window_options
from .use import print_advice, print_use, use_of

_COUNT = click.IntRange(min=0)
id_argument = click.argument("job_id", metavar="JOB")
owner_option = click.option("--owner", help="For admins: the user whose job it is.")


@app.main.group("job")
def job() -> None:
    """Submit and manage jobs.

    A job is a program that runs beside a cluster, and goes on when you disconnect. Where a command
    takes JOB, give a job's id.
    """


@command("submit", job, TakesProgram)
@click.argument("program")
@click.argument("arguments", nargs=-1)
@click.option(
    "--id", help="The job's id. If you already have a job with this id, nothing runs again."
)
@job_options
@wait_options
@json_option
async def submit(api: Api, wait: bool, follow: bool, as_json: bool, **given: Any) -> None:
    """Submit a job and print its id.

    PROGRAM is a script, a notebook, a pipeline, a jar or a SparkApplication manifest. A
    ScheduledSparkApplication becomes a schedule. Put -- before ARGUMENTS that start with a hyphen.
    """
    draft = draft_of(await job_arguments(api, **given))
    body = await draft.body(api)
    with draft.explaining_refusals():
        if "schedule" in body:
            if wait or follow:
                raise click.UsageError("That manifest has a schedule, which never ends.")
            return print_next_ticks(await api.schedules.create(with_schedule(body, {})), as_json)
        report = await api.jobs.submit(body)
    return await see_through(api, report, wait=wait, follow=follow, as_json=as_json)


@command("retry", job)
@id_argument
@wait_options
@json_option
async def retry(api: Api, job_id: str, **how: bool) -> None:
    """Run a failed or stopped job again, and the jobs that ended because of it.

    Of a map only the items that are not done run again, and of a pipeline only such steps.
    """
    await see_through(api, await api.jobs.retry(job_id, None), **how)


@command("list", job)
@click.option("--status", help="List only these statuses, separated by commas.")
@click.option("--all-users", "scope", flag_value="all", help="For admins: list all users' jobs.")
@click.option("--owner", help="For admins: list this user's jobs.")
@window_options("jobs")
@json_option
async def list_jobs(
    api: Api, status: str | None, scope: str | None, owner: str | None, as_json: bool, **window: Any
) -> None:
    """List your jobs, oldest first."""
    reports = await api.jobs.list(status, scope, owner, Window(**window))
    _print_jobs(reports, as_json, bool(scope or owner))


@command("show", job)
@id_argument
@owner_option
@json_option
async def show(api: Api, job_id: str, owner: str | None, as_json: bool) -> None:
    """Show a job, its attempts, what it has used and, if it has ended, why."""
    report = await api.jobs.get(job_id, owner)
    use = await use_of(api, "/jobs", report.id, report.owner)
    if as_json:
        output.print_json({**report._raw, "use": use})
    else:
        _print_job(report)
        print_use(use)


@command("logs", job)
@id_argument
@click.option("-n", "--tail", type=_COUNT, help="Print only this many of the last lines.")
@click.option(
    "--attempt",
    type=click.IntRange(min=1),
    help="Which attempt's output, counted from 1. By default the latest.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@owner_option
async def logs(api: Api, job_id: str, follow: bool, **query: Any) -> None:
    """Print a job's output."""
    if follow:
        await follow_log(api, job_id, **query)
    else:
        output.print_log(await api.jobs.log(job_id, **query))


@command("wait", job)
@id_argument
@click.option(
    "--timeout",
    type=DURATION,
    help="Stop waiting after this long, such as '10 minutes'. The job goes on.",
)
@owner_option
@json_option
async def wait(
    api: Api, job_id: str, timeout: float | None, owner: str | None, as_json: bool
) -> None:
    """Wait until a job ends, and exit with 1 unless it succeeded."""
    report = await api.jobs.until_ended(job_id, owner, timeout)
    if as_json:
        output.print_json(report._raw)
    require_done(report)
    print_advice(await use_of(api, "/jobs", report.id, report.owner), err=True)


@command("result", job)
@id_argument
async def result(api: Api, job_id: str) -> None:
    """Wait for a job, and print its result.

    The result is written as it is stored: as bytes, JSON or a pickle. A map's results are printed
    in the order of its items, as one line of JSON each.
    """
    report = await api.jobs.until_ended(job_id, None, None)
    if report.items:
        await _print_results_of_items(api, report)
    elif not sys.stdout.isatty():
        async for piece in api.jobs.result_pieces(report):
            click.echo(piece, nl=False)
        if result_format(report) == "json":
            click.echo()
    elif result_format(report) == "pickle":
        raise click.ClickException("The result is a pickle. Send it to a file, or use Python.")
    else:
        _, data = await api.jobs.result(report)
        click.echo(output.printable(data.decode(errors="replace")).removesuffix("\n"))


async def _print_results_of_items(api: Api, report: JobReport) -> None:
    require_done(report)
    pieces = api.job_contents.follow_items(report.id, report.owner, None)
    items = sorted([item async for page in pieces if isinstance(page, list) for item in page])
    if any(item.format == "pickle" for item in items):
        raise click.ClickException("The results have pickles among them. Use Python.")
    for item in items:
        click.echo(results.as_json(results.load(item.format, item.data)))


@command("stop", job)
@click.argument("ids", metavar="JOB...", nargs=-1, required=True)
@click.option("--reason", help="Why you stop it, for its owner to read.")
@click.option("--wait", is_flag=True, help="Wait until the jobs have ended.")
@owner_option
@json_option
async def stop(
    api: Api, ids: tuple[str, ...], reason: str | None, wait: bool, owner: str | None, as_json: bool
) -> None:
    """Stop jobs, with all their processes."""
    # All are looked up first, so that a mistyped id stops none of them.
    found = [await api.jobs.get(job_id, owner) for job_id in ids]
    reports = [await api.jobs.stop(report.id, owner, reason) for report in found]
    if wait:
        reports = [await api.jobs.until_ended(report.id, owner, None) for report in reports]
    stopping = "It is being stopped."
    _print_jobs([r if r.ended_at else replace(r, waiting=stopping) for r in reports], as_json)


@command("delete", job)
@click.argument("ids", metavar="JOB...", nargs=-1, required=True)
@owner_option
async def delete(api: Api, ids: tuple[str, ...], owner: str | None) -> None:
    """Delete jobs that have ended, with all that they have kept. Their ids can be used again."""
    for job_id in dict.fromkeys([(await api.jobs.get(one, owner)).id for one in ids]):
        await api.jobs.delete(job_id, owner)
        click.echo(f"Deleted {job_id}.")


def _print_jobs(reports: Sequence[JobReport], as_json: bool, with_owners: bool = False) -> None:
    headings = ["ID", "TITLE", "STATUS", "AGE", "NOTE"]
    rows = [[r.id, r.title, r.status, output.age(r.created_at), _note(r)] for r in reports]
    if with_owners:
        output.insert_owners(headings, rows, [r.owner for r in reports])
    output.print_list([r._raw for r in reports], as_json, headings, rows, "No jobs.")


def _note(report: JobReport) -> str:
    if report.reason:
        return "" if report.status == "done" else report.reason.message
    return report.waiting or (describe_items(report.items) if report.items else "")


def _print_job(report: JobReport) -> None:
    raw, result = report._raw, report._raw["result"]
    fields = {
        "Id": report.id,
        "Title": report.title,
        "Engine": report.engine,
        "Owner": report.owner,
        "Status": f"{report.status} {report.waiting or ''}",
        "Backend": report.backend,
        "After": "" if report.steps else ", ".join(report.after),
        "Items": report.items and describe_items(report.items),
        "Pipeline": raw.get("pipeline"),
        "Schedule": report.schedule and f"{report.schedule}, for {raw['tick']}",
        "Secrets": ", ".join(raw.get("secrets", ())),
        "Outputs": ", ".join(raw.get("outputs", ())),
        "Warning": report.output_warning,
        "Tags": output.describe_tags(report.tags),
        "Cost": report.cost,
        "Submitted": output.local_time(raw["created_at"]),
        "Ended": output.local_time(raw["ended_at"]),
        "Exit code": None if report.exit_code is None else str(report.exit_code),
        "Result": result and f"{result['size']:,} bytes ({result['format']})",
        "Reason": report.status != "done" and report.reason,
    }
    output.print_fields(fields)
    if report.steps:
        click.echo()
        steps = [
            (step.job, step.status, ", ".join(step.after), step.run_if) for step in report.steps
        ]
        output.print_list(None, False, ("STEP", "STATUS", "AFTER", "RUNS IF"), steps, "")
        return
    rows = [
        (
            str(n),
            one["cluster"] or "",
            output.local_time(one["started_at"]),
            (one["reason"] or {}).get("message", ""),
        )
        for n, one in enumerate(raw["attempts"], 1)
    ]
    click.echo()
    output.print_list(None, False, ("ATTEMPT", "CLUSTER", "STARTED", "END"), rows, "No attempts.")
