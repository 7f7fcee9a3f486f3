"""The routes for schedules as coroutines. They run on the background loop."""

from __future__ import annotations

import builtins
import uuid
import warnings
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from .._errors import GatewayWarning, ScheduleNotFoundError
from .._job_reports import JobReport, parse_job
from .._schedule_reports import ScheduleReport, parse_schedule
from .._transport.http import Http
from .uploads import post_with_uploads


class ScheduleApi:
    """Admins pass `owner` to reach another user's schedule."""

    def __init__(self, http: Http) -> None:
        self._http = http

    async def create(self, request: Mapping[str, Any]) -> ScheduleReport:
        async def is_repeat() -> bool:
            return False  # Unlike a job, a schedule takes its files anew each time.

        raw = await post_with_uploads(self._http, "/v2/schedules", request, is_repeat)
        return parse_schedule(raw)

    async def list(self, scope: str | None, owner: str | None) -> builtins.list[ScheduleReport]:
        found = await self._http.json(
            "GET", "/v2/schedules", query={"scope": scope, "owner": owner}
        )
        return [parse_schedule(raw) for raw in found["items"]]

    async def get(self, name: str, owner: str | None) -> ScheduleReport:
        return await self._call("GET", name, "", owner=owner)

    async def pause(self, name: str, owner: str | None, reason: str | None) -> ScheduleReport:
        return await self._call("POST", name, "/pause", owner=owner, reason=reason)

    async def resume(self, name: str, owner: str | None) -> ScheduleReport:
        return await self._call("POST", name, "/resume", owner=owner)

    async def delete(self, name: str, owner: str | None) -> ScheduleReport:
        return await self._call("DELETE", name, "", owner=owner)

    async def run(self, name: str, owner: str | None) -> JobReport:
        path = _path(name, "/run")
        # With an id, the request is safe to repeat.
        query = {"owner": owner, "id": f"{name.strip()}-{uuid.uuid4().hex[:8]}"}
        return parse_job(await self._http.json("POST", path, query=query))

    async def backfill(
        self, name: str, owner: str | None, start: object, end: object
    ) -> ScheduleReport:
        body = {"start": str(start), "end": None if end is None else str(end)}
        return await self._call("POST", name, "/backfill", body, owner=owner)

    async def _call(
        self, method: str, name: str, route: str, body: object = None, **query: str | None
    ) -> ScheduleReport:
        raw = await self._http.json(method, _path(name, route), body=body, query=query)
        if raw.get("warning"):
            warnings.warn(raw["warning"], GatewayWarning, stacklevel=1)
        return parse_schedule(raw)


def _path(name: str, route: str) -> str:
    if not isinstance(name, str) or not name.strip(". "):
        raise ScheduleNotFoundError(f"There is no schedule {name!r}.")
    return f"/v2/schedules/{quote(name, safe='')}{route}"
