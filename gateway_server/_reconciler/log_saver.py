"""Keeps the end of a member's log, which its backend forgets when it stops the member."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable

from .._errors import DamagedPage, NoRoom, Unavailable
from .._fair_queue import FairQueue
from .._model import Cluster, MemberRecord
from .._registry import Registry
from ..backends import Backend, BackendError, PermanentError, Role, TemporaryError
from ..backends._log_marks import lost, marked_tail
from .backend_calls import call_backend

log = logging.getLogger(__name__)

SAVED_LOG_BYTES = 32 * 1024
SAVED_DRIVER_LOG_BYTES = 1024**2

# A driver's log is what its job is run for, so a stop may wait longer for it than for a worker's.
_PAUSES, _DRIVER_PAUSES = (0.2, 1), (0.2, 1, 2, 4, 8, 15)
_SAVE_PAUSES = (1, 2, 4, 8, 15, 30)
_READING_TIME = 30
# Workers are many. If their reads hang, the waits for a turn would add up to hours.
_LONGEST_FOR_A_WORKER = 60


class LogSaver:
    def __init__(self, backend: Backend, registry: Registry, job_storage: int) -> None:
        self._backend, self._logs, self._job_storage = backend, registry.logs, job_storage
        self._uptime = registry.uptime
        self._reads = FairQueue(backend.parallelism)

    async def save_around(
        self, stop: Callable[[], Awaitable[None]], cluster: Cluster, member: MemberRecord
    ) -> str | None:
        """Call `stop`, whatever becomes of the log. Returns why the log is lost, if it is."""
        tail, trouble = b"", None
        try:
            if not member.stop_sent:
                is_worker = member.role is Role.WORKER
                async with asyncio.timeout(_LONGEST_FOR_A_WORKER if is_worker else None):
                    tail = await self._read(cluster, member)
        except TimeoutError:
            trouble = "The backend was too slow to read so many logs."
        except BackendError as error:
            trouble = str(error)
        with contextlib.suppress(Unavailable):
            if tail:
                # After the stop this is the only copy, and a restart of the gateway would lose it.
                await self._save(cluster, member, tail, _SAVE_PAUSES if cluster.drives else ())
                tail = b""
        await stop()
        # Only now is it lost: after a stop that failed, the log would have been read again.
        if trouble and member.launched_at is not None:
            tail = lost(trouble)
        try:
            if not (tail and await self._save(cluster, member, tail, _SAVE_PAUSES)):
                return None
        except Unavailable as error:
            trouble = trouble or str(error)
        if trouble:
            log.warning("The log of %s is lost: %s", member.name, trouble)
        return trouble

    async def _read(self, cluster: Cluster, record: MemberRecord) -> bytes:
        backend, member, is_driver = self._backend, cluster.reference(record), bool(cluster.drives)
        limit = SAVED_DRIVER_LOG_BYTES if is_driver else SAVED_LOG_BYTES
        pauses = list(_DRIVER_PAUSES if is_driver else _PAUSES)
        time_left: float = _READING_TIME
        while True:
            async with self._reads.slot(cluster.owner, cluster.name, is_urgent=is_driver):
                began = time.monotonic()
                try:
                    # A read that hangs leaves time for another.
                    async with asyncio.timeout(min(time_left, _READING_TIME * 2 / 3)):
                        chunk = await call_backend(backend, backend.read_log(member, limit))
                    return marked_tail(chunk, limit)
                except TimeoutError:
                    trouble: BackendError = TemporaryError("The backend did not answer.")
                except BackendError as error:
                    trouble = error
                time_left -= time.monotonic() - began
            if not pauses or time_left <= 0 or isinstance(trouble, PermanentError):
                raise trouble
            await asyncio.sleep(pauses.pop(0))

    async def _save(
        self, cluster: Cluster, member: MemberRecord, tail: bytes, patience: Iterable[float]
    ) -> bool:
        pauses = list(patience)
        while True:
            try:
                return await self._logs.add(cluster, member.name, tail, self._job_storage)
            except Unavailable as error:
                # On a full disk, somebody may be waiting for this stop to make room.
                if not pauses or isinstance(error, NoRoom | DamagedPage):
                    raise
            await asyncio.sleep(pauses[0])
            # While the whole database is away, giving up would bring nothing nearer its end.
            if not self._uptime.is_halted:
                del pauses[0]
