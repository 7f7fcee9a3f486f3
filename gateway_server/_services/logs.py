"""A member's output: from its backend while it is there, afterwards from the saved tail."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from .._errors import NotFound, Unavailable
from .._model import Cluster, Hosting, MemberRecord, Phase, Reason
from .._registry import Registry
from .._text import shown, suggestion
from ..backends import BackendError, LogChunk

LONGEST_READ = 1024**2
_FOLLOW_PERIOD = 0.3
_LINES_OF_EVIDENCE = 30
_BYTES_OF_EVIDENCE = 8192
_OVERLAP = 512


class Logs:
    def __init__(self, registry: Registry, hostings: Mapping[str, Hosting]) -> None:
        self._registry = registry
        self._hostings = hostings

    @staticmethod
    def member(cluster: Cluster, name: str) -> MemberRecord:
        short = name.strip().lower().removeprefix(f"{cluster.name}-")
        if member := cluster.members.get(f"{cluster.name}-{short}"):
            return member
        known = [member.short_name for member in cluster.members.values()]
        raise NotFound(f"The cluster has no member {shown(name)}.{suggestion(short, known)}")

    async def evidence(self, cluster: Cluster, reason: Reason | None) -> str | None:
        """The last lines of the member that a failure blames."""
        if not (reason and reason.failure and reason.member in cluster.members):
            return None
        try:
            chunk = await self._read(cluster, cluster.members[reason.member], None)
        except Unavailable:
            return None
        return (
            _last_lines(chunk.data[-_BYTES_OF_EVIDENCE:], _LINES_OF_EVIDENCE).decode(
                errors="replace"
            )
            or None
        )

    async def read(
        self, cluster: Cluster, member: MemberRecord, lines: int | None, *, follow: bool
    ) -> AsyncIterator[bytes]:
        """The tail and, to follow, new output until the member ends; empty chunks while quiet."""
        chunk = await self._read(cluster, member, None)
        yield _last_lines(chunk.data, lines)
        sent, name = chunk.data, member.name
        while follow and not member.is_finishing:
            pause = 0 if len(chunk.data) == LONGEST_READ else _FOLLOW_PERIOD
            cluster = await self._registry.wait_for(cluster.name, lambda _: False, pause)
            if name not in cluster.members:
                return
            member = cluster.members[name]
            if not member.is_finishing:
                chunk = await self._read(cluster, member, chunk.cursor or None)
                sent = (sent + chunk.data)[-LONGEST_READ:]
                yield chunk.data
            elif last := (await self._read(cluster, member, None)).data:
                # The saved tail knows no cursor, so find in it what was sent.
                is_whole = last.startswith(sent)
                yield last[len(sent) :] if is_whole else last.rpartition(sent[-_OVERLAP:])[2]

    async def _read(self, cluster: Cluster, member: MemberRecord, cursor: str | None) -> LogChunk:
        chunk = LogChunk(b"", cursor or "")
        if member.phase is not Phase.ENDED:
            backend = self._hostings[cluster.backend].backend
            try:
                async with asyncio.timeout(backend.call_timeout):
                    chunk = await backend.read_log(cluster.reference(member), LONGEST_READ, cursor)
            except (BackendError, TimeoutError) as error:
                raise Unavailable(f"The log cannot be read now. {error}".strip()) from None
        if chunk.data or cursor:
            return chunk
        return LogChunk(
            await self._registry.saved_log(cluster.name, member.name) or b"", chunk.cursor
        )


def _last_lines(data: bytes, lines: int | None) -> bytes:
    if lines is None:
        return data
    return b"".join(data.splitlines(keepends=True)[-lines:]) if lines else b""
