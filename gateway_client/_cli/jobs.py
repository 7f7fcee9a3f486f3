"""The commands for jobs."""

import sys
from collections.abc import Iterable
from typing import Any

import click

from .._api import Api
from .._api.jobs import require_done
from .._gateway.job_methods import GatewayJobs
from .._job_reports import JobReport
from .._jobs.request import ResultOf
from .._settings import seconds
from . import app, output
from .app import command, json_option
from .option_parsing import parse_choices, parse_groups, parse_pairs

_COUNT = click.IntRange(min=0)
_id_argument = click.argument("job_id", metavar="JOB")
_owner_option = click.option("--owner", help="For admins: whose job it is.")


@app.main.group("job")
def job() -> None:
    """Run work with nobody attending. JOB is a job's id."""


class _Submit(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = "--command" not in args or "--" in args
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            message = f"{error.format_message()} If it is for your program, put -- before it."
            raise click.UsageError(message, ctx) from None


@command("submit", job, _Submit)
@click.argument("program")
@click.argument("arguments", nargs=-1)
@click.option(
    "--command",
    "is_command",
    is_flag=True,
    help="PROGRAM is one that members have, and all words after it are its own.",
)
@click.option("--id", help="If you have a job of this id, you get that one and nothing runs again.")
@click.option("--title", help="What lists show in place of the program's name.")
@click.option("--file", "files", multiple=True, help="Send a file or directory along. Repeatable.")
@click.option("--py-file", "py_files", multiple=True, help="One that workers can import too.")
@click.option(
    "-e", "--env", multiple=True, metavar="NAME=VALUE", help="For the program and its own cluster."
)
@click.option("--after", multiple=True, metavar="JOB", help="Wait until that job is done.")
@click.option(
    "--result-of", "inputs", multiple=True, metavar="JOB", help="Add it as the last argument."
)
@click.option("-c", "--cluster", help="One that exists. By default the job gets its own.")
@click.option("-n", "--workers", "n_workers", type=_COUNT, help="By default 1.")
@click.option("--max-workers", type=_COUNT, help="Adapt between --workers and this.")
@click.option("-b", "--backend", help="Which backend, if there are several.")
@click.option(
    "-o",
    "--option",
    "assignments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A cluster option, or the driver's as in driver_memory=4GiB.",
)
@click.option("-g", "--group", "groups", multiple=True, help="As for `gateway create`.")
@click.option("--time-limit", help="For each run of the program, such as '2 hours'.")
@click.option("--retries", type=_COUNT, help="How often to try again after the program fails.")
@click.option("--retry-interval", help="The pause before that. By default 5 seconds.")
@click.option("--submit-retries", type=_COUNT, help="The same, after it could not be started.")
@click.option("--submit-retry-interval", help="The pause before that.")
@click.option("--engine", help="dask or spark.")
@click.option("--class", "main_class", help="For Spark: a jar's main class.")
@click.option("--jar", "jars", multiple=True, help="For Spark: a jar that it needs.")
@click.option("--conf", multiple=True, metavar="NAME=VALUE", help="For Spark: a setting.")
@click.option("--lenient", is_flag=True, help="Skip a manifest's unsupported fields.")
@click.option("--wait", is_flag=True, help="Wait for its end, and fail unless it is done.")
@click.option("--follow", is_flag=True, help="The same, and print its output meanwhile.")
@json_option
async def submit(
    api: Api,
    program: str,
    arguments: tuple[str, ...],
    is_command: bool,
    inputs: tuple[str, ...],
    env: tuple[str, ...],
    conf: tuple[str, ...],
    backend: str | None,
    assignments: tuple[str, ...],
    groups: tuple[str, ...],
    wait: bool,
    follow: bool,
    as_json: bool,
    **choices: Any,
) -> None:
    """Submit a job and print its id.

    PROGRAM is a script, a jar or a SparkApplication manifest. Put -- before ARGUMENTS that start
    with a hyphen.
    """
    fields = await api.option_fields(backend) if assignments or groups else []
    options = parse_choices(assignments, _with_drivers(fields))
    options |= {"backend": backend} if backend else {}
    submitted = await GatewayJobs(api, asynchronous=True).submit_job(
        [program] if is_command else program,
        [*arguments, *map(ResultOf, inputs)],
        environment=parse_pairs("--env", env),
        spark_conf=parse_pairs("--conf", conf),
        worker_groups=parse_groups(groups, fields) or None,
        cluster_options=options,
        **choices,
    )
    if not as_json:
        click.echo(submitted.id, err=follow)
    if follow:
        await _follow(api, submitted.id, err=as_json)
    report = await (submitted.wait() if wait or follow else submitted.report())
    if as_json:
        output.print_json(report._raw)
    if wait or follow:
        require_done(report, with_output=not follow)


@command("list", job)
@click.option("--status", help="Only these statuses, separated by commas.")
@click.option("--all-users", "scope", flag_value="all", help="For admins: everybody's.")
@click.option("--owner", help="For admins: this user's.")
@json_option
async def list_jobs(
    api: Api, status: str | None, scope: str | None, owner: str | None, as_json: bool
) -> None:
    """List your jobs."""
    _print_jobs(await api.jobs.list(status, scope, owner), as_json, bool(scope or owner))


@command("show", job)
@_id_argument
@_owner_option
@json_option
async def show(api: Api, job_id: str, owner: str | None, as_json: bool) -> None:
    """Show a job, its attempts and, if it has ended, why."""
    _print_job(await api.jobs.get(job_id, owner), as_json)


@command("logs", job)
@_id_argument
@click.option("-n", "--tail", type=_COUNT, help="Only this many of the last lines.")
@click.option("--attempt", type=click.IntRange(min=1), help="By default the latest.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@_owner_option
async def logs(api: Api, job_id: str, follow: bool, **query: Any) -> None:
    """Print a job's output."""
    if follow:
        await _follow(api, job_id, **query)
    else:
        output.print_log(await api.jobs.log(job_id, **query))


@command("wait", job)
@_id_argument
@click.option("--timeout", help="Give up after this long. The job goes on.")
@_owner_option
@json_option
async def wait(
    api: Api, job_id: str, timeout: str | None, owner: str | None, as_json: bool
) -> None:
    """Wait for a job's end, and fail unless it is done."""
    report = await api.jobs.until_ended(job_id, owner, seconds("--timeout", timeout))
    if as_json:
        output.print_json(report._raw)
    require_done(report)


@command("result", job)
@_id_argument
async def result(api: Api, job_id: str) -> None:
    """Wait for a job, and write its result as it is stored: as bytes, JSON or a pickle."""
    format, data = await api.jobs.result(await api.jobs.until_ended(job_id, None, None))
    if not sys.stdout.isatty():
        click.echo(data, nl=format == "json")
    elif format == "pickle":
        raise click.ClickException("The result is a pickle. Send it to a file, or use Python.")
    else:
        click.echo(output.harmless(data.decode(errors="replace")).removesuffix("\n"))


@command("stop", job)
@click.argument("ids", metavar="JOB...", nargs=-1, required=True)
@click.option("--reason", help="Why. The owner reads it.")
@click.option("--wait", is_flag=True, help="Wait until they have ended.")
@_owner_option
@json_option
async def stop(
    api: Api, ids: tuple[str, ...], reason: str | None, wait: bool, owner: str | None, as_json: bool
) -> None:
    """Stop jobs, with all their processes."""
    # A slip in one id stops none of them.
    found = [await api.jobs.get(job_id, owner) for job_id in ids]
    reports = [await api.jobs.stop(report.id, owner, reason) for report in found]
    if wait:
        reports = [await api.jobs.until_ended(report.id, owner, None) for report in reports]
    _print_jobs(reports, as_json)


@command("delete", job)
@click.argument("ids", metavar="JOB...", nargs=-1, required=True)
@_owner_option
async def delete(api: Api, ids: tuple[str, ...], owner: str | None) -> None:
    """Delete jobs that have ended, with their results and logs. Their ids can be used again."""
    for job_id in dict.fromkeys([(await api.jobs.get(one, owner)).id for one in ids]):
        await api.jobs.delete(job_id, owner)
        click.echo(f"Deleted {job_id}.")


def _with_drivers(fields: list[dict[str, Any]]) -> list[dict[str, Any]]:
    twins = [{**f, "field": f"driver_{f['field'].removeprefix('worker_')}"} for f in fields]
    return twins + fields


async def _follow(api: Api, job_id: str, *, err: bool = False, **query: Any) -> None:
    async for text in api.jobs.follow_log(job_id, **query):
        output.print_log(text, err=err)


def _print_jobs(reports: Iterable[JobReport], as_json: bool, with_owners: bool = False) -> None:
    rows = [
        (r.id, *[r.owner] * with_owners, r.title, r.status, output.age(r.created_at), _note(r))
        for r in reports
    ]
    headings = "ID", *["OWNER"] * with_owners, "TITLE", "STATUS", "AGE", "NOTE"
    output.print_list([r._raw for r in reports], as_json, headings, rows, "No jobs.")


def _note(report: JobReport) -> str:
    if report.reason:
        return "" if report.status == "done" else report.reason.message
    return report.waiting or ""


def _print_job(report: JobReport, as_json: bool) -> None:
    if as_json:
        output.print_json(report._raw)
        return
    raw, result = report._raw, report._raw["result"]
    facts = {
        "Id": report.id,
        "Title": report.title,
        "Engine": report.engine,
        "Owner": report.owner,
        "Status": f"{report.status} {report.waiting or ''}",
        "Backend": report.backend,
        "After": ", ".join(report.after),
        "Submitted": output.local_time(raw["created_at"]),
        "Ended": output.local_time(raw["ended_at"]),
        "Exit code": None if report.exit_code is None else str(report.exit_code),
        "Result": result and f"{result['size']:,} bytes ({result['format']})",
        "Reason": report.status != "done" and report.reason,
    }
    output.print_facts(facts)
    rows = [
        (
            str(n),
            one["cluster"],
            output.local_time(one["started_at"]),
            (one["reason"] or {}).get("message", ""),
        )
        for n, one in enumerate(raw["attempts"], 1)
    ]
    click.echo()
    output.print_list(None, False, ("ATTEMPT", "CLUSTER", "STARTED", "END"), rows, "No attempts.")
