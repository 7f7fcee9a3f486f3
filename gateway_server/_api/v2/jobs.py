"""Submitting, watching and stopping jobs."""

from aiohttp import web

from ..._model import JobStatus, statuses_in
from ..._text import normal_name
from ...models import User
from .. import paging
from ..context import Context
from ..job_reports import job_report
from ..job_requests import job_request
from ..models import jobs as models
from ..routing import Routes, reply, stream
from ..transfers import AS_ATTACHMENT, BYTES, RESUMING, download

routes = Routes("/api/v2")

_MEDIA_TYPES = {"json": "application/json"}


@routes.add("GET", "/jobs")
async def list_jobs(context: Context, user: User, query: models.JobListQuery) -> models.JobPage:
    """Jobs, newest first."""
    owner = paging.whose(user, query.owner, query.scope, "jobs")
    statuses, before = statuses_in(query.status, JobStatus), paging.position(query.cursor)
    found = await context.registry.jobs.page(
        owner, statuses, before, query.limit + 1, owner_contains=normal_name(query.owner_contains)
    )
    page = found[: query.limit]
    return models.JobPage(
        items=[job_report(context, job) for job in page],
        next=paging.cursor(page[-1].created_at, page[-1].key) if found != page else None,
    )


@routes.add(
    "POST", "/jobs", {201: models.SubmitReport, 200: models.SubmitReport}, upload=models.NewJob
)
async def submit_job(context: Context, request: web.Request, user: User) -> web.Response:
    """Submit a job, without waiting for it.

    The status is 200 if the id led to a job that exists.
    """
    async with context.job_bodies.reading(request, user.name, models.NewJob) as (body, files):
        submitted = await context.jobs.submit(user, job_request(body, files), files)
    report = models.SubmitReport(
        **dict(job_report(context, submitted.job)), warning=submitted.warning
    )
    return reply(report, 201 if submitted.is_new else 200)


@routes.add("GET", "/jobs/{job}")
async def get_job(
    context: Context, user: User, job: str, query: models.JobWatchQuery
) -> models.JobReport:
    """One job, now or after its next change."""
    found = await context.jobs.get(user, job, query.owner)
    if (after := query.after) is not None:
        found = await context.registry.jobs.wait_for(
            found.key, lambda seen: seen.revision > after, query.wait
        )
    report = job_report(context, found)
    if found.reason and report.reason:
        report.reason.log_tail = await context.job_logs.evidence(user.name, found.reason)
    return report


@routes.add("POST", "/jobs/{job}/stop")
async def stop_job(
    context: Context, user: User, job: str, query: models.JobStopQuery
) -> models.JobReport:
    """Stop a job with all its processes, without waiting for it to end."""
    found = await context.jobs.get(user, job, query.owner)
    return job_report(context, await context.jobs.stop(user, found, query.reason))


@routes.add("POST", "/jobs/{job}/retry")
async def retry_job(
    context: Context, user: User, job: str, query: models.JobRetryQuery
) -> models.JobReport:
    """Run a job again that has failed or was stopped, and the jobs that ended because of that.

    Of a map only the items that are not done run again, and of a pipeline only such steps.
    """
    found = await context.jobs.get(user, job, query.owner)
    return job_report(context, await context.job_retries.retry(user, found, query.revision))


@routes.add("DELETE", "/jobs/{job}")
async def delete_job(
    context: Context, user: User, job: str, query: models.JobQuery
) -> models.JobReport:
    """Delete a job that has ended, with all that it has kept. Its id can then be used again."""
    found = await context.jobs.get(user, job, query.owner)
    await context.jobs.delete(user, found)
    return job_report(context, found)


@routes.add("GET", "/jobs/{job}/logs", {200: "text/plain"})
async def get_job_log(
    context: Context, request: web.Request, user: User, job: str, query: models.JobLogQuery
) -> web.StreamResponse:
    """The last MiB of the program's output."""
    found = await context.jobs.get(user, job, query.owner)
    chunks = context.job_logs.read(user.name, found, query.attempt, query.tail, follow=query.follow)
    return await stream(request, "text/plain; charset=utf-8", chunks)


@routes.add("GET", "/jobs/{job}/result", {200: BYTES, 206: BYTES}, RESUMING)
async def get_job_result(
    context: Context, request: web.Request, user: User, job: str, query: models.JobQuery
) -> web.StreamResponse:
    """The result of a job that is done, in the format that its report names, or nothing."""
    found = await context.jobs.get(user, job, query.owner)
    headers = {"Content-Type": _MEDIA_TYPES.get(str(found.result_format), BYTES), **AS_ATTACHMENT}
    return await download(request, await context.jobs.result(user, found), headers)
