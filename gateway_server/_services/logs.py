"""A member's output: from its backend while it is there, afterwards from the saved tail."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Mapping
from weakref import WeakValueDictionary

from .._errors import NotFound, Refusal, Unavailable
from .._fair_queue import FairQueue
from .._model import Cluster, ConfiguredBackend, Mask, MemberRecord, Phase, Reason
from .._registry import Registry
from .._text import shown, suggestion
from ..backends import BackendError, LogChunk
from ..backends._log_marks import CUT, gap, marked_tail

log = logging.getLogger(__name__)

LONGEST_READ = 1024**2
_FOLLOW_PERIOD = 0.3
_FAILURES_THAT_END_A_FOLLOW = 3
_LINES_OF_EVIDENCE = 30
_BYTES_OF_EVIDENCE = 8192
_OVERLAPS = (16 * 1024, 512)
_READS = 16
# One user's reads may all hang, as on a dead home directory, and must then leave room for others.
_READS_OF_A_USER = 4


class Logs:
    def __init__(self, registry: Registry, backends: Mapping[str, ConfiguredBackend]) -> None:
        self._registry = registry
        self._backends = backends
        self._queues: dict[str, FairQueue] = {}
        self._shares = WeakValueDictionary[tuple[str, str], FairQueue]()

    @staticmethod
    def member(cluster: Cluster, name: str) -> MemberRecord:
        """Find a member by its name or its short name."""
        wanted, members = name.strip().lower(), cluster.members
        known = {member.short_name: member for member in members.values()}
        if member := members.get(wanted) or known.get(wanted):
            return member
        raise NotFound(f"The cluster has no member {shown(name)}.{suggestion(wanted, known)}")

    async def evidence(self, reader: str, cluster: Cluster, reason: Reason | None) -> str | None:
        """The last lines of the member that a failure blames."""
        if not (reason and reason.failure and reason.member):
            return None
        # A job's failure may blame a member of its cluster, and a cluster's may blame a builder.
        if reason.member.cluster != cluster.name:
            other = await self._registry.clusters.find(reason.member.cluster)
            return await self.evidence(reader, other, reason) if other else None
        if (member := cluster.members.get(reason.member.name)) is None:
            return None
        try:
            tail, _ = await self._tail(reader, cluster, member)
        except Refusal:
            return None
        tail = await _masked(Mask(cluster.secrets), cluster, tail, is_last=member.is_finishing)
        lines = _last_lines(tail[-_BYTES_OF_EVIDENCE:], _LINES_OF_EVIDENCE)
        return lines.decode(errors="replace") or None

    async def read(
        self,
        reader: str,
        cluster: Cluster,
        member: MemberRecord,
        lines: int | None,
        *,
        follow: bool,
    ) -> AsyncIterator[bytes]:
        """The tail and, to follow, new output until the member ends; empty chunks while quiet."""
        tail, cursor = await self._tail(reader, cluster, member)
        mask = Mask(cluster.secrets)
        yield _last_lines(await _masked(mask, cluster, tail, is_last=member.is_finishing), lines)
        if follow and not member.is_finishing:
            async for chunk in self._follow(reader, cluster, member.name, tail, cursor):
                # A job that begins on the cluster adds its own secrets.
                cluster = self._registry.clusters.get_live(cluster.name) or cluster
                mask.update(cluster.secrets)
                yield await _masked(mask, cluster, chunk, is_last=False)
            if rest := mask.rest():
                yield rest

    async def _follow(
        self, reader: str, cluster: Cluster, name: str, tail: bytes, cursor: str
    ) -> AsyncIterator[bytes]:
        sent, is_behind, failures = tail.removeprefix(CUT), False, 0
        while True:
            pause = 0 if is_behind and not failures else _FOLLOW_PERIOD
            cluster = await self._registry.clusters.wait_for(cluster.name, lambda _: False, pause)
            if (member := cluster.members.get(name)) is None:
                # Its record went with its log while the reader was slow.
                yield _on_its_own_line(gap(None), sent)
                return
            try:
                if member.is_finishing:
                    yield _rest((await self._tail(reader, cluster, member))[0], sent, is_behind)
                    return
                chunk = await self._ask(reader, cluster, member, cursor or None)
            except Unavailable:
                if (failures := failures + 1) == _FAILURES_THAT_END_A_FOLLOW:
                    raise
                continue
            if not cursor:
                tail = marked_tail(chunk, LONGEST_READ)
                yield _on_its_own_line(tail, sent) if tail.startswith(CUT) else tail
            elif chunk.skipped == 0:
                yield chunk.data
            else:
                yield _on_its_own_line(gap(chunk.skipped), sent) + chunk.data
                sent = b""
            sent, cursor, failures = (sent + chunk.data)[-LONGEST_READ:], chunk.cursor, 0
            is_behind = len(chunk.data) > LONGEST_READ // 2

    async def _tail(self, reader: str, cluster: Cluster, member: MemberRecord) -> tuple[bytes, str]:
        """Return the log's tail, and the cursor of what follows it."""
        chunk = LogChunk(b"", "")
        if member.phase is not Phase.ENDED:
            chunk = await self._ask(reader, cluster, member, None)
        if chunk.data:
            return marked_tail(chunk, LONGEST_READ), chunk.cursor
        return await self._registry.logs.get(cluster.name, member.name) or b"", chunk.cursor

    async def _ask(
        self, reader: str, cluster: Cluster, member: MemberRecord, cursor: str | None
    ) -> LogChunk:
        backend = self._backends[member.backend].backend
        try:
            async with asyncio.timeout(backend.call_timeout), self._turn(reader, member, cursor):
                return await backend.read_log(cluster.reference(member), LONGEST_READ, cursor)
        except (BackendError, TimeoutError) as error:
            raise Unavailable(f"The log cannot be read now. {error}".strip()) from None
        except Exception:
            log.exception("Unexpected error while reading the log of %s", member.name)
            raise Unavailable("The log cannot be read now; the gateway's log says why.") from None

    @contextlib.asynccontextmanager
    async def _turn(
        self, reader: str, member: MemberRecord, cursor: str | None
    ) -> AsyncIterator[None]:
        """A reader's new requests go before the polls of the logs that they follow."""
        share = self._shares.setdefault((member.backend, reader), FairQueue(_READS_OF_A_USER))
        queue = self._queues.setdefault(member.backend, FairQueue(_READS))
        async with (
            share.slot(reader, member.cluster, is_urgent=cursor is None),
            queue.slot(reader, member.cluster),
        ):
            yield


async def _masked(mask: Mask, cluster: Cluster, piece: bytes, *, is_last: bool) -> bytes:
    if not (cluster.secrets and piece):
        return piece
    return await asyncio.to_thread(mask.hide_so_far, piece) + (mask.rest() if is_last else b"")


def _rest(tail: bytes, sent: bytes, is_behind: bool) -> bytes:
    """Return what follows `sent`. A saved tail has no cursor, so its text is searched."""
    text, unsure = tail.removeprefix(CUT), _on_its_own_line(gap(None), sent)
    if not sent:
        return tail
    if not text:
        return unsure if is_behind else b""
    if text == tail and text.startswith(sent):
        return text[len(sent) :]
    for overlap in (sent[-size:] for size in _OVERLAPS):
        if (position := text.rfind(overlap)) >= 0:
            rest = text[position + len(overlap) :]
            # Where output repeats itself, any of the repeats may be the position.
            return rest if text.find(overlap) == position else unsure + rest
    if text == tail and sent.startswith(text):
        return b""  # The tail was saved before the last read.
    return unsure + text


def _on_its_own_line(mark: bytes, sent: bytes) -> bytes:
    return mark if sent[-1:] in (b"", b"\n") else b"\n" + mark


def _last_lines(data: bytes, lines: int | None) -> bytes:
    if lines is None:
        return data
    return b"".join(data.splitlines(keepends=True)[-lines:]) if lines else b""
