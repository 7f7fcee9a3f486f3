"""What a command does once it has set a job going."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

import click

from .._api import Api
from .._api.jobs import require_done
from .._job_reports import JobReport
from . import output
from .use import print_advice, use_of

_Command = TypeVar("_Command", bound=Callable[..., Any])


def wait_options(command: _Command) -> _Command:
    wait = click.option(
        "--wait", is_flag=True, help="Wait until the job ends, and exit with 1 unless it succeeded."
    )
    follow = click.option(
        "--follow", is_flag=True, help="Wait as --wait does, and print the job's output meanwhile."
    )
    return wait(follow(command))


async def see_through(
    api: Api, report: JobReport, *, wait: bool, follow: bool, as_json: bool
) -> None:
    if not as_json:
        click.echo(report.id, err=follow)
    if follow:
        await follow_log(api, report.id, err=as_json)
    if wait or follow:
        report = await api.jobs.until_ended(report.id, None, None)
    elif as_json:
        report = await api.jobs.get(report.id)
    if as_json:
        output.print_json(report._raw)
    if wait or follow:
        require_done(report, with_output=not follow)
        print_advice(await use_of(api, "/jobs", report.id), err=True)


async def follow_log(api: Api, job_id: str, *, err: bool = False, **query: Any) -> None:
    # Until there is a log, this tells what the job waits for.
    async with contextlib.aclosing(api.jobs.watch(job_id, query.get("owner"), None)) as reports:
        async for report in reports:
            if report.attempts or report.steps:
                break
    async for text in api.jobs.follow_log(job_id, **query):
        output.print_log(text, err=err)
