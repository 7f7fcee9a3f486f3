"""The routes for jobs as coroutines. They run on the background loop."""

from __future__ import annotations

import asyncio
import builtins
import codecs
import contextlib
import functools
import io
import uuid
import warnings
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import quote

from .._errors import (
    GatewayTimeoutError,
    GatewayWarning,
    JobError,
    JobNotFoundError,
)
from .._job_reports import ItemCounts, JobReport, JobStatus, parse_job
from .._transport.http import Http
from .._transport.window import Window
from .downloads import download
from .progress import Progress
from .uploads import post_with_uploads

# A busy map changes with every batch of items.
_PAUSE_FOR_A_MAP = 0.05
_BAR_WIDTH = 30
_OVERLAP = 4096
_FOLLOW = {"follow": True}
_GAP = "\n[The connection to the gateway broke. Some output may be missing here.]\n"


class JobApi:
    """The routes under `/jobs`. Admins pass `owner` to reach another user's job."""

    def __init__(self, http: Http) -> None:
        self._http = http

    async def submit(self, request: Mapping[str, Any]) -> JobReport:
        """Submit a job. Its `files` and `callable` are as `content_for_request` returns them."""
        # With an id, the request is safe to repeat.
        request = {"id": f"job-{uuid.uuid4().hex[:10]}", **request}
        exists = functools.partial(self._exists, request["id"])
        return parse_job(await post_with_uploads(self._http, "/v2/jobs", request, exists))

    async def list(
        self, status: str | None, scope: str | None, owner: str | None, window: Window
    ) -> builtins.list[JobReport]:
        """Return the matching jobs, oldest first."""
        query = {"status": status, "scope": scope, "owner": owner}
        found = await self._http.pages("/v2/jobs", query, window)
        return [parse_job(raw) for raw in reversed(found)]

    async def get(self, job: str, owner: str | None = None) -> JobReport:
        return parse_job(await self._http.json("GET", job_path(job), query={"owner": owner}))

    async def _exists(self, job: str) -> bool:
        try:
            await self.get(job)
        except JobNotFoundError:
            return False
        return True

    async def stop(self, job: str, owner: str | None, reason: str | None) -> JobReport:
        query = {"owner": owner, "reason": reason}
        return parse_job(await self._http.json("POST", job_path(job, "/stop"), query=query))

    async def delete(self, job: str, owner: str | None) -> JobReport:
        return parse_job(await self._http.json("DELETE", job_path(job), query={"owner": owner}))

    async def retry(self, job: str, owner: str | None) -> JobReport:
        # With the revision at which the job ended, the request is safe to repeat.
        report = await self.get(job, owner)
        query = {"owner": owner, "revision": report._raw["revision"] if report.ended_at else None}
        return parse_job(await self._http.json("POST", job_path(job, "/retry"), query=query))

    async def until_ended(self, job: str, owner: str | None, timeout: float | None) -> JobReport:
        async for report in self.watch(job, owner, timeout):
            last = report
        if last.output_warning:
            warnings.warn(f"Job {last.id}: {last.output_warning}", GatewayWarning, stacklevel=1)
        return last

    async def watch(
        self, job: str, owner: str | None, timeout: float | None
    ) -> AsyncGenerator[JobReport, None]:
        """Yield the job's report now and after its changes, up to the final one."""
        report, progress = await self.get(job, owner), Progress(self._http.settings.progress)
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        try:
            while True:
                if report.items and report.attempts:
                    progress.show_bar(_bar(report, report.items))
                elif report.ended_at is None:
                    progress.show(_describe(report), is_in_line=report.place is not None)
                yield report
                if report.ended_at is not None:
                    return
                query, revision = {"owner": owner}, report._raw["revision"]
                async with asyncio.timeout_at(deadline):
                    await asyncio.sleep(_PAUSE_FOR_A_MAP if report.items else 0)
                    raw = await self._http.long_poll(job_path(job), query, revision, progress.hold)
                report = parse_job(raw)
        except TimeoutError:
            message = f"Gave up after {timeout:g} seconds. {_describe(report)}"
            raise GatewayTimeoutError(message) from None
        finally:
            progress.end_bar()

    async def result(self, report: JobReport) -> tuple[str | None, bytes]:
        """Return the result's format and bytes, or raise `JobError` if the job is not done."""
        data = io.BytesIO()
        async for piece in self.result_pieces(report):
            data.write(piece)
        return result_format(report), data.getvalue()

    async def result_pieces(self, report: JobReport) -> AsyncGenerator[bytes, None]:
        """Yield the result as it arrives."""
        require_done(report)
        if report.items:
            raise JobError(f"Job {report.id} is a map, so use results().", report.id)
        path, query = job_path(report.id, "/result"), {"owner": report.owner}
        size = report._raw["result"]["size"] if result_format(report) else 0
        pieces = download(self._http, path, query, size, f"The result of job {report.id}")
        async with contextlib.aclosing(pieces):
            async for piece in pieces:
                yield piece

    async def log(self, job: str, **query: Any) -> str:
        reply = await self._http.request("GET", job_path(job, "/logs"), query=query)
        return (await reply.read()).decode(errors="replace")

    async def follow_log(self, job: str, **query: Any) -> AsyncGenerator[str, None]:
        """Yield the job's output. After a break, go on from the last text that was yielded."""
        import aiohttp

        path, recent, skip = job_path(job, "/logs"), "", 0
        while True:
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            reply = await self._http.request("GET", path, query=query | _FOLLOW, stream=True)
            with contextlib.suppress(aiohttp.ClientError), contextlib.closing(reply):
                async for chunk in reply.content.iter_any():
                    text = decoder.decode(chunk)
                    text, skip = text[skip:], max(0, skip - len(text))
                    recent = (recent + text)[-_OVERLAP:]
                    yield text
                return
            await asyncio.sleep(1)
            query["tail"] = None
            if (start := (await self.log(job, **query)).find(recent)) < 0:
                yield _GAP
            skip = 0 if start < 0 else start + len(recent)


def result_format(report: JobReport) -> str | None:
    """Return `bytes`, `json` or `pickle`, or None for a job that has no result."""
    return str(result["format"]) if (result := report._raw["result"]) else None


def require_done(report: JobReport, *, with_output: bool = True) -> None:
    if report.status is not JobStatus.DONE:
        verb = "failed" if report.status is JobStatus.FAILED else "was stopped"
        why = report.reason if with_output or not report.reason else report.reason.message
        raise JobError(f"Job {report.id} {verb}. {why}", report.id, report.reason)


def describe_items(items: ItemCounts) -> str:
    if items.total is None:
        return "not counted yet"
    others = {"failed": items.failed, "running": items.running}
    return f"{items.done} of {items.total} done" + "".join(
        f", {count} {state}" for state, count in others.items() if count
    )


def _bar(report: JobReport, items: ItemCounts) -> str:
    filled = _BAR_WIDTH * (items.done + items.failed) // (items.total or 1)
    bar = f"{report.id} [{'#' * filled:<{_BAR_WIDTH}}] {describe_items(items)}"
    return f"{bar}. {report.waiting}" if report.waiting else bar


def _describe(report: JobReport) -> str:
    if running := [step.name for step in report.steps if step.status is JobStatus.RUNNING]:
        return f"Job {report.id} is running {', '.join(running)}."
    return f"Job {report.id} is {report.status}. {report.waiting or ''}".strip()


def job_path(job: str, route: str = "") -> str:
    if not isinstance(job, str) or not job.strip(". "):
        raise JobNotFoundError(f"There is no job {job!r}.")
    return f"/v2/jobs/{quote(job, safe='')}{route}"
