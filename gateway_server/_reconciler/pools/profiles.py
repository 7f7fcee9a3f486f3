"""What a pool's spares are made like: the members that its options would give a user."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..._engines import AGENT_DIGEST, Engines
from ..._errors import Refusal, Unavailable
from ..._model import ApiAddress, Blueprint, ConfiguredBackend, WarmPool, digest_of
from ...backends import Backend, BackendError, Role, Shape, TemporaryError
from ...models import User

log = logging.getLogger(__name__)

Admit: TypeAlias = Callable[[User, str, Mapping[str, Any]], Awaitable[Blueprint]]
"""It admits a user's options on the backend of that name, as a create would."""

# An options handler, or the service's own admission, may give other answers over time.
_ADMIT_AGAIN_AFTER = 60
_TRY_AGAIN_AFTER = 10


@dataclass(frozen=True, slots=True)
class Profile:
    """One role of one pool."""

    pool: WarmPool
    role: Role
    shape: Shape
    likeness: str


def likeness(backend: Backend, shape: Shape) -> str:
    """Return what a spare and a member must share. Raises `BackendError` if none could."""
    parts = backend._likeness(shape.settings), shape.warm_up, shape.resources, AGENT_DIGEST
    return digest_of(repr(parts))


def likeness_if_any(backend: Backend, shape: Shape) -> str | None:
    try:
        return likeness(backend, shape)
    except BackendError:
        return None


class Profiles:
    def __init__(self, engines: Engines, admit: Admit) -> None:
        self.by_pool: dict[str, list[Profile]] = {}
        """A pool that has never been admitted is missing, and one that was refused has none."""
        self._engines, self._admit = engines, admit
        self._due_at, self._made_for = -math.inf, object()
        self._problems: dict[str, str] = {}

    async def refresh(self, configured: ConfiguredBackend) -> None:
        if configured is self._made_for and time.monotonic() < self._due_at:
            return
        self._due_at, self._made_for = time.monotonic() + _ADMIT_AGAIN_AFTER, configured
        found = {}
        for pool in configured.pools:
            try:
                found[pool.name] = await self._of(configured, pool)
                self._problems.pop(pool.name, None)
            except (Refusal, BackendError) as error:
                if self._problems.get(pool.name) != str(error):
                    log.warning("The warm pool %s cannot be filled. %s", pool.name, error)
                self._problems[pool.name] = str(error)
                self._due_at = time.monotonic() + _TRY_AGAIN_AFTER
                # Spares that are ready stay through an outage.
                if not isinstance(error, Unavailable | TemporaryError):
                    found[pool.name] = []
                elif pool.name in self.by_pool:
                    found[pool.name] = self.by_pool[pool.name]
        self.by_pool = found

    async def _of(self, configured: ConfiguredBackend, pool: WarmPool) -> list[Profile]:
        admitted = await self._admit(pool.user, configured.name, pool.options)
        engine, model = (
            self._engines[admitted.engine],
            admitted.build("pool", pool.user.name, (), 0),
        )
        shapes = {
            Role.SCHEDULER: engine.scheduler_shape(model, ApiAddress([], "")),
            Role.WORKER: engine.worker_shape(model, next(iter(model.groups))),
        }
        return [
            Profile(pool, role, shape, likeness(configured.backend, shape))
            for role, shape in shapes.items()
            if pool.sizes[role]
        ]
