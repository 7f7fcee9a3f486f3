"""`Api`: the routes for clusters and for the site, and access to the others."""

from __future__ import annotations

import asyncio
import uuid
import warnings
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any
from urllib.parse import quote

from .._errors import (
    ClusterNotFoundError,
    GatewayConnectionError,
    GatewayRequestError,
    GatewayWarning,
)
from .._news import stopping
from .._reports import ClusterReport, ClusterStatus, Event, parse_cluster, parse_event
from .._settings import Settings
from .._transport.http import Http
from .._transport.streams import Streams
from .._transport.window import Window
from .job_contents import JobContentsApi
from .jobs import JobApi
from .joins import JoinApi
from .progress import LONGEST_HOLD
from .schedules import ScheduleApi
from .software import SoftwareApi


class Api:
    """One gateway's REST API. Where a method takes a cluster's `name`, an alias works too."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._http = Http(settings)
        self.jobs = JobApi(self._http)
        self.job_contents = JobContentsApi(self._http, self.jobs)
        self.schedules = ScheduleApi(self._http)
        self.joins = JoinApi(self._http)
        self.software = SoftwareApi(self._http)

    def __getstate__(self) -> dict[str, Settings]:
        return {"settings": self.settings}

    def __setstate__(self, state: Mapping[str, Settings]) -> None:
        """Make the parts anew, so that a pickle of any release gives a whole object."""
        Api.__init__(self, state["settings"])

    async def version(self) -> dict[str, str]:
        return dict(await self._http.json("GET", "/version"))

    async def call(self, method: str, route: str, *parts: str, **details: Any) -> dict[str, Any]:
        """Call any route, with `parts` quoted and added to its path, and return its JSON."""
        if not all(part.strip(". ") for part in parts):
            raise GatewayRequestError("A name or an id cannot be empty.")
        path = "/".join([f"/v2{route}", *(quote(part, safe="") for part in parts)])
        return dict(await self._http.json(method, path, **details))

    async def revoke_tokens(self, owner: str) -> list[dict[str, Any]]:
        return list((await self.call("DELETE", "/tokens", query={"owner": owner}))["items"])

    async def usage_csv(self, query: Mapping[str, Any]) -> bytes:
        reply = await self._http.request("GET", "/v2/usage", query={**query, "format": "csv"})
        return await reply.read()

    async def audit(
        self, query: Mapping[str, Any], window: Window, before: datetime | None
    ) -> list[dict[str, Any]]:
        """Return the matching entries of the audit trail, oldest first."""
        query = {**query, "before": before and before.isoformat()}
        return (await self._http.pages("/v2/audit", query, window, "time"))[::-1]

    async def notifications(self, owner: str | None, window: Window) -> list[dict[str, Any]]:
        """Return them oldest first."""
        return (await self._http.pages("/v2/notifications", {"owner": owner}, window))[::-1]

    async def option_fields(self, backend: str | None) -> list[dict[str, Any]]:
        reply = await self._http.json("GET", "/v2/options", query={"backend": backend})
        return list(reply["fields"])

    async def list_clusters(
        self, status: str | None, scope: str | None, owner: str | None, window: Window
    ) -> list[ClusterReport]:
        """Return the matching clusters, oldest first."""
        found = await self._http.pages(
            "/v2/clusters", {"status": status, "scope": scope, "owner": owner}, window
        )
        return [parse_cluster(raw, self.settings) for raw in reversed(found)]

    async def create(self, request: Mapping[str, Any]) -> ClusterReport:
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self._report(
            await self._http.json("POST", "/v2/clusters", body=request, headers=headers)
        )

    async def get(self, name: str) -> ClusterReport:
        return self._report(await self._http.json("GET", _path(name)))

    async def next_report(self, seen: ClusterReport, hold: float = LONGEST_HOLD) -> ClusterReport:
        """Wait for a report that is newer than `seen`. After `hold` seconds, return any."""
        revision = seen._raw["revision"]
        return self._report(await self._http.long_poll(_path(seen.name), {}, revision, hold))

    async def with_credentials(self, report: ClusterReport) -> ClusterReport:
        """Add the TLS credentials to the report of a running cluster."""
        if report.status is not ClusterStatus.RUNNING:
            return report
        issued, streams = await self.credentials(report.name)
        chain = issued["certificate"] + issued["ca"]
        return replace(report, tls_cert=chain, tls_key=issued["key"], _streams=streams)

    async def credentials(self, name: str) -> tuple[dict[str, Any], Streams]:
        """Return a running cluster's TLS credentials, and the streams to its scheduler."""
        issued = await self._http.json("GET", _path(name, "/credentials"))
        return issued, Streams(self._http, name, issued["resume_timeout"])

    async def stop(self, name: str, reason: str | None = None) -> ClusterReport:
        with stopping(name) as stopped:
            raw = await self._http.json("DELETE", _path(name), query={"reason": reason})
            stopped.append(raw["name"])
        return self._report(raw)

    async def share(
        self, name: str, user: str | None, group: str | None, access: str
    ) -> ClusterReport:
        body = {"user": user, "group": group, "access": str(access).strip().lower()}
        return await self._change("PUT", name, "/shares", body)

    async def unshare(self, name: str, user: str | None, group: str | None) -> ClusterReport:
        query = {"user": user, "group": group}
        return self._report(await self._http.json("DELETE", _path(name, "/shares"), query=query))

    async def scale(
        self,
        name: str,
        count: int | None,
        cores: float | str | None = None,
        memory: int | str | None = None,
        group: str | None = None,
        *,
        wait_in_line: bool = False,
    ) -> ClusterReport:
        body = {"count": count, "cores": cores, "memory": memory, "group": group}
        return await self._change("POST", name, "/scale", body | in_line(wait_in_line))

    async def adapt(
        self,
        name: str,
        minimum: int | None,
        maximum: float | None,
        active: bool,
        group: str | None = None,
    ) -> ClusterReport:
        # Dask's own clusters take infinity for no maximum.
        maximum = None if maximum == float("inf") else maximum
        body = {"minimum": minimum, "maximum": maximum, "active": active, "group": group}
        return await self._change("POST", name, "/adapt", body)

    async def change_software(
        self, name: str, request: Mapping[str, Any], *, wait_in_line: bool = False
    ) -> ClusterReport:
        path, query = _path(name, "/software"), in_line(wait_in_line)
        return self._report(await self._http.json("PUT", path, body=request, query=query))

    async def renew_lease(self, name: str) -> float:
        """Renew the cluster's lease, and return how many seconds it now lasts."""
        return float((await self._change("PUT", name, "/lease"))._raw["lease_timeout"])

    async def release_lease(self, name: str) -> None:
        await self._change("DELETE", name, "/lease")

    async def reset_dashboard_link(self, name: str) -> ClusterReport:
        return await self._change("POST", name, "/dashboard-link")

    async def use(self, name: str) -> dict[str, Any]:
        return dict(await self._http.json("GET", _path(name, "/use")))

    async def members(self, name: str) -> list[dict[str, Any]]:
        return list((await self._http.json("GET", _path(name, "/members")))["items"])

    async def events(self, name: str, after: int = 0) -> list[Event]:
        found, position = [], after
        while position is not None:
            page = await self._http.json("GET", _path(name, "/events"), query={"after": position})
            found += [parse_event(raw) for raw in page["items"]]
            position = page["next"]
        return found

    async def follow_events(self, name: str) -> AsyncIterator[Event]:
        report, after = await self.get(name), 0
        while True:
            for event in await self.events(report.name, after):
                after = event.sequence
                yield event
            if report.stop_time:
                return
            report = await self.next_report(report)

    async def log(self, name: str, member: str, tail: int | None) -> str:
        query = {"member": member, "tail": tail}
        reply = await self._http.request("GET", _path(name, "/logs"), query=query)
        return (await reply.read()).decode(errors="replace")

    async def logs(self, name: str, members: list[str], tail: int | None) -> dict[str, str]:
        few_at_a_time = asyncio.Semaphore(8)

        async def read(member: str) -> str:
            async with few_at_a_time:
                return await self.log(name, member, tail)

        return dict(zip(members, await asyncio.gather(*map(read, members)), strict=True))

    async def follow_log(self, name: str, member: str, tail: int | None) -> AsyncIterator[bytes]:
        import aiohttp

        query = {"member": member, "tail": tail, "follow": True}
        reply = await self._http.request("GET", _path(name, "/logs"), query=query, stream=True)
        async with reply:
            try:
                async for chunk in reply.content.iter_any():
                    yield chunk
            except aiohttp.ClientError:
                raise GatewayConnectionError("The gateway broke off the log.") from None

    async def _change(self, method: str, name: str, route: str, body: Any = None) -> ClusterReport:
        return self._report(await self._http.json(method, _path(name, route), body=body))

    def _report(self, raw: Mapping[str, Any]) -> ClusterReport:
        if raw.get("warning"):
            warnings.warn(raw["warning"], GatewayWarning, stacklevel=1)
        return parse_cluster(raw, self.settings)


def in_line(is_wanted: object) -> dict[str, bool]:
    """An older gateway refuses the field even if it is false."""
    return {"wait_in_line": True} if is_wanted else {}


def _path(name: str, route: str = "") -> str:
    if not isinstance(name, str) or not name.strip(". "):
        raise ClusterNotFoundError(f"There is no cluster {name!r}.")
    return f"/v2/clusters/{quote(name, safe='')}{route}"
