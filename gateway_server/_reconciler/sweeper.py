import asyncio
import logging
import time

from .._model import Phase
from .._registry import Registry
from ..backends import Backend, BackendError, Member, Role
from .backend_calls import call_backend
from .executor import Executor

log = logging.getLogger(__name__)


class Sweeper:
    """Stops what carries a backend's label and has had no live record for the grace period."""

    def __init__(self, backend: Backend, executor: Executor, registry: Registry) -> None:
        self._backend = backend
        self._executor = executor
        self._registry = registry
        self._first_seen: dict[str, float] = {}

    async def sweep(self) -> None:
        try:
            found = await call_backend(self._backend, self._backend.list_members())
        except BackendError as error:
            log.warning("Could not look for strays: %s", error)
            return
        # Rows are committed before their launch, so after this all that was found has its row.
        await self._registry.refresh()
        now = time.monotonic()
        strays = [member for member in found if not self._has_record(member)]
        self._first_seen = {stray.name: self._first_seen.get(stray.name, now) for stray in strays}
        overdue = now - self._backend.stray_grace_period
        await asyncio.gather(
            *(self._stop(s) for s in strays if self._first_seen[s.name] <= overdue)
        )

    def _has_record(self, member: Member) -> bool:
        cluster = self._registry.clusters.get_live(member.cluster)
        if cluster is None:
            return self._registry.spares.get_live(member.name) is not None
        # A backend that labels only whole clusters cannot know the primary member's name.
        is_primary = member.role is Role.SCHEDULER
        record = cluster.primary if is_primary else cluster.members.get(member.name)
        if record is None or record.role.for_backend is not member.role:
            return False
        return record.phase is not Phase.ENDED

    async def _stop(self, stray: Member) -> None:
        log.warning("Stopping %s, which has this gateway's label but no record", stray.name)
        try:
            await self._executor.stop(stray)
        except BackendError as error:
            log.warning("Could not stop %s: %s", stray.name, error)
