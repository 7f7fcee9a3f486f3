"""The routes for what jobs leave behind: outputs, and the items of maps."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import warnings
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Any, NamedTuple

from gateway_agent.job.paths import is_plain_path

from .._errors import GatewayRequestError, GatewayWarning
from .._job_reports import JobReport
from .._transport.http import Http
from .downloads import download, save
from .jobs import JobApi, job_path

_DOWNLOADS_AT_ONCE = 4


class Output(NamedTuple):
    name: str
    """Its path among the outputs. That of a pipeline's step begins with the step's name."""
    size: int
    job: str
    path: str


class EndedItem(NamedTuple):
    position: int
    failure: str | None
    format: str | None
    data: bytes


class JobContentsApi:
    def __init__(self, http: Http, jobs: JobApi) -> None:
        self._http, self._jobs = http, jobs

    async def outputs(self, report: JobReport) -> list[Output]:
        found = []
        for folder, job in [(f"{s.name}/", s.job) for s in report.steps] or [("", report.id)]:
            query = {"owner": report.owner, "cursor": ""}
            while query["cursor"] is not None:
                page = await self._http.json("GET", job_path(job, "/outputs"), query=query)
                found += [
                    Output(folder + o["path"], o["size"], job, o["path"]) for o in page["items"]
                ]
                query["cursor"] = page["next"]
        return found

    async def download(self, report: JobReport, directory: Path) -> list[Path]:
        outputs = await self.outputs(report)
        # All are checked first, so that a bad one leaves nothing behind.
        targets = await asyncio.to_thread(lambda: [_inside(directory, o.name) for o in outputs])
        pending = iter(zip(outputs, targets, strict=True))

        async def fetch_some() -> None:
            for output, target in pending:
                target.parent.mkdir(parents=True, exist_ok=True)
                path, query = job_path(output.job, "/output"), {"path": output.path}
                await save(download(self._http, path, query, output.size, output.name), target)

        fetchers = [asyncio.create_task(fetch_some()) for _ in range(_DOWNLOADS_AT_ONCE)]
        try:
            await asyncio.gather(*fetchers)
        finally:
            for fetcher in fetchers:
                fetcher.cancel()
            await asyncio.wait(fetchers)
        if not (outputs or report.output_warning):
            warnings.warn(f"Job {report.id} has no outputs.", GatewayWarning, stacklevel=1)
        return targets

    async def item_pages(
        self, job: str, query: dict[str, Any]
    ) -> AsyncGenerator[list[dict[str, Any]], None]:
        """Yield the items that have ended since `query["cursor"]`, and move that on."""
        path = job_path(job, "/items")
        while (page := await self._http.json("GET", path, query=query))["items"]:
            query["cursor"] = page["cursor"]
            yield page["items"]

    async def follow_items(
        self, job: str, owner: str, timeout: float | None
    ) -> AsyncGenerator[list[EndedItem] | JobReport, None]:
        """Yield a map's items, some at a time, as they end. The final report comes last."""
        query, seen = {"owner": owner, "with_data": True}, 0
        async with contextlib.aclosing(self._jobs.watch(job, owner, timeout)) as reports:
            async for report in reports:
                if report.items and report.items.done + report.items.failed != seen:
                    async for page in self.item_pages(job, query):
                        yield [await self._with_data(job, item) for item in page]
                        if (seen := seen + len(page)) >= report.items.done + report.items.failed:
                            break
        yield report

    async def _with_data(self, job: str, item: dict[str, Any]) -> EndedItem:
        data = base64.b64decode(item["data"] or "")
        if item["data"] is None:
            path, what = job_path(job, f"/items/{item['index']}"), f"The result of an item of {job}"
            data = b"".join([p async for p in download(self._http, path, {}, item["size"], what)])
        return EndedItem(item["index"], item["failure"], item["format"], data)


def _inside(directory: Path, name: str) -> Path:
    """A link that is there already, or on Windows a backslash or a drive, could lead outside."""
    target = directory / name
    if not (is_plain_path(name) and target.parent.resolve().is_relative_to(directory.resolve())):
        raise GatewayRequestError(f"The output {name!r} would be written outside {directory}.")
    return target
