"""The routes for jobs as coroutines. They run on the background loop."""

from __future__ import annotations

import asyncio
import builtins
import codecs
import contextlib
import uuid
import warnings
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import quote

from .._errors import GatewayTimeoutError, GatewayWarning, JobError, JobNotFoundError
from .._job_reports import JobReport, JobStatus, parse_job
from .._transport.http import Http
from .progress import Progress

_TRANSFER_TIMEOUT = 600
_OVERLAP = 4096
_FOLLOW = {"follow": True}
_GAP = "\n[The connection to the gateway broke. Some output may be missing here.]\n"


class JobApi:
    """The routes under `/jobs`. Admins pass `owner` to reach another user's job."""

    def __init__(self, http: Http) -> None:
        self._http = http

    async def submit(self, request: Mapping[str, Any]) -> JobReport:
        # With an id, the request is safe to repeat.
        body = {"id": f"job-{uuid.uuid4().hex[:10]}", **request}
        raw = await self._http.json("POST", "/v2/jobs", body=body, hold=_TRANSFER_TIMEOUT)
        if raw["warning"]:
            warnings.warn(raw["warning"], GatewayWarning, stacklevel=1)
        return parse_job(raw)

    async def list(
        self, status: str | None, scope: str | None, owner: str | None
    ) -> builtins.list[JobReport]:
        """Return the matching jobs, oldest first."""
        query = {"status": status, "scope": scope, "owner": owner}
        return [parse_job(raw) for raw in reversed(await self._http.pages("/v2/jobs", query))]

    async def get(self, job: str, owner: str | None = None) -> JobReport:
        return parse_job(await self._http.json("GET", _path(job), query={"owner": owner}))

    async def stop(self, job: str, owner: str | None, reason: str | None) -> JobReport:
        query = {"owner": owner, "reason": reason}
        return parse_job(await self._http.json("POST", _path(job, "/stop"), query=query))

    async def delete(self, job: str, owner: str | None) -> JobReport:
        return parse_job(await self._http.json("DELETE", _path(job), query={"owner": owner}))

    async def until_ended(self, job: str, owner: str | None, timeout: float | None) -> JobReport:
        report, progress = await self.get(job, owner), Progress(self._http.settings.progress)
        try:
            async with asyncio.timeout(timeout):
                while report.ended_at is None:
                    progress.show(_describe(report))
                    query, revision = {"owner": owner}, report._raw["revision"]
                    raw = await self._http.long_poll(_path(job), query, revision, progress.hold)
                    report = parse_job(raw)
        except TimeoutError:
            message = f"Gave up after {timeout:g} seconds. {_describe(report)}"
            raise GatewayTimeoutError(message) from None
        return report

    async def result(self, report: JobReport) -> tuple[str | None, bytes]:
        """Return the result's format and bytes, or raise `JobError` if the job is not done."""
        require_done(report)
        if not (result := report._raw["result"]):
            return None, b""
        path, query = _path(report.id, "/result"), {"owner": report.owner}
        reply = await self._http.request("GET", path, query=query, hold=_TRANSFER_TIMEOUT)
        return result["format"], await reply.read()

    async def log(self, job: str, **query: Any) -> str:
        reply = await self._http.request("GET", _path(job, "/logs"), query=query)
        return (await reply.read()).decode(errors="replace")

    async def follow_log(self, job: str, **query: Any) -> AsyncGenerator[str, None]:
        """Yield the job's output. After a break, go on from the last text that was yielded."""
        import aiohttp

        path, recent, skip = _path(job, "/logs"), "", 0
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


def require_done(report: JobReport, *, with_output: bool = True) -> None:
    if report.status is not JobStatus.DONE:
        verb = "failed" if report.status is JobStatus.FAILED else "was stopped"
        why = report.reason if with_output or not report.reason else report.reason.message
        raise JobError(f"Job {report.id} {verb}. {why}", report.id, report.reason)


def _describe(report: JobReport) -> str:
    return f"Job {report.id} is {report.status}. {report.waiting or ''}".strip()


def _path(job: str, route: str = "") -> str:
    if not isinstance(job, str) or not job.strip(". "):
        raise JobNotFoundError(f"There is no job {job!r}.")
    return f"/v2/jobs/{quote(job, safe='')}{route}"
