"""Starts a member by making a spare into it."""

import time

from ..._model import ConfiguredBackend, Spare
from ..._registry import Registry, Transaction
from ...backends import Handle, Launch
from ..backend_calls import call_backend
from .profiles import likeness_if_any


async def start_from_spare(
    configured: ConfiguredBackend, registry: Registry, launch: Launch, term: int, *, is_retry: bool
) -> Handle | None:
    """Return None if the member must start cold. No spare can then come to be that member."""
    backend, member = configured.backend, launch.member
    # An earlier attempt's cold start may yet arrive, and so a retry claims no new spare.
    wanted = None if is_retry else likeness_if_any(backend, launch.shape)
    born_after = time.time() - configured.latest.spare_lifetime

    def claim(transaction: Transaction) -> Spare | None:
        spares = [s for s in transaction.records(registry.spares).values() if not s.is_dismissed]
        # An earlier attempt's adoption may yet arrive, so that spare must be the one.
        if claimed := [spare for spare in spares if spare.member == member.name]:
            return claimed[0]
        fitting = [
            spare
            for spare in spares
            if (spare.backend, spare.likeness) == (configured.name, wanted)
            if spare.is_ready(registry.replicas.alive) and spare.created_at > born_after
        ]
        if not fitting:
            return None
        oldest = min(fitting, key=lambda spare: (spare.created_at, spare.key))
        if draft := transaction.draft(registry.spares, oldest.key):
            draft.cluster, draft.member = member.cluster, member.name
        return draft

    handle = None
    if spare := await registry.store.write(claim, term):
        handle = await call_backend(backend, backend._adopt(spare.reference(), launch))
        if handle is None:
            await registry.spares.update(spare.key, _dismiss, term)
    return handle


def _dismiss(draft: Spare) -> None:
    draft.is_dismissed = True
