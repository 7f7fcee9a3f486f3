"""A backend whose members live in `fleet_world.py`, another process, and so outlive the gateway."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp
from traitlets import Float, Unicode

from gateway_server.backends import (
    BackendContext,
    Handle,
    Launch,
    LogChunk,
    Member,
    MemberBackend,
    Observation,
    Role,
    State,
)

_RUNNING, _ABSENT = Observation(State.RUNNING, host="127.0.0.1"), Observation(State.ABSENT)


class FleetBackend(MemberBackend):
    on_gateway_host = True
    starts_workers_from = State.PENDING

    url = Unicode().tag(config=True)
    start_seconds = Float(0).tag(config=True)

    async def setup(self, context: BackendContext) -> None:
        self._session = aiohttp.ClientSession(self.url, raise_for_status=True)
        self._starts: list[dict[str, Any]] = []

    async def cleanup(self) -> None:
        await self._session.close()

    async def start_member(self, launch: Launch) -> Handle:
        await asyncio.sleep(self.start_seconds)
        member, files = launch.member, launch.shape.files
        wanted = files.keys() & {"agent.json", "cert.pem", "key.pem"}
        secrets = {n: files[n].decode() for n in wanted if member.role is Role.SCHEDULER}
        identity = {"name": member.name, "role": member.role, "cluster": member.cluster}
        is_driver = b'"job.driver"' in files["launch.json"]
        if not self._starts:
            self._sending = asyncio.create_task(self._send_starts())
        self._starts.append({**identity, "is_driver": is_driver, **secrets})
        await asyncio.shield(self._sending)
        return {"version": 1}

    async def _send_starts(self) -> None:
        """Starts that come together share a request, which keeps the simulation cheap."""
        starts, self._starts = self._starts, []
        await self._call("/start", starts)

    async def stop_member(self, member: Member) -> None:
        await self._call("/stop", member.name)

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        return LogChunk(b"", "0")

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        found = set(await self._call("/check", [member.name for member in members]))
        return {member.name: _RUNNING if member.name in found else _ABSENT for member in members}

    async def list_members(self) -> Sequence[Member]:
        found = await self._call("/list", None)
        return [Member(one["name"], Role(one["role"]), one["cluster"]) for one in found]

    async def _call(self, path: str, body: Any) -> Any:
        async with self._session.post(path, json={"body": body}) as reply:
            return await reply.json()
