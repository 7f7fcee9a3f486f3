"""The warm pools of one backend, during one term of the lead."""

import asyncio
import contextlib
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from cachetools import TTLCache

from ..._engines import Engines
from ..._errors import Unavailable
from ..._model import ConfiguredBackend, Spare
from ..._monitoring import POOL_STARTS
from ..._registry import Registry
from ...backends import BackendError, Handle, Launch, Member, TemporaryError
from .claims import start_from_spare
from .keeper import Keeper
from .profiles import Admit, Profile, Profiles, likeness_if_any
from .sizing import Room, in_the_way, resize

log = logging.getLogger(__name__)

_PERIOD = 1
# New spares would slow the members that have just been claimed, if they share their nodes.
_REFILL_AFTER, _LONGEST_REFILL_DELAY = 2, 10
# A cluster claims room a moment before its members claim the spares that are in that room.
_TIME_TO_CLAIM = 5
_STAY_AWAY_FOR, _UNHEARD_FOR = 60, 300
_LONGEST_WAIT_FOR_ROOM = 20
_LACK_OF_ROOM = "no_capacity", "quota_exceeded"


class Pools:
    def __init__(
        self,
        configured: Callable[[], ConfiguredBackend],
        engines: Engines,
        registry: Registry,
        admit: Admit,
        term: int,
    ) -> None:
        self._configured, self._registry, self._term = configured, registry, term
        self._name = configured().name
        self._profiles, self._keeper = Profiles(engines, admit), Keeper(configured, registry, term)
        self._woken = asyncio.Event()
        self._claimed_at = self._refilled_at = self._gave_way_at = -math.inf
        self._crowded_since: float | None = None
        self._unhelped = TTLCache[str, bool](10_000, _UNHEARD_FOR, time.monotonic)
        self._is_closed = False

    # For the starts of members

    async def start(
        self, launch: Launch, cold: Callable[[], Awaitable[Handle]], *, is_retry: bool
    ) -> Handle:
        """Start the member from a spare or else with `cold`, for which spares make room."""
        if not self._is_in_use:
            return await cold()
        if launch.shape.warm_up:
            handle = await start_from_spare(
                self._configured(), self._registry, launch, self._term, is_retry=is_retry
            )
            if not is_retry:
                outcome = self._kind_of_miss(launch) if handle is None else "hit"
                POOL_STARTS.labels(self._name, launch.member.role, outcome).inc()
            if handle is not None:
                self._claimed_at = time.monotonic()
                return handle
        await self._make_room()
        try:
            return await cold()
        except BackendError as error:
            if error.code in _LACK_OF_ROOM and self.give_way(launch.member):
                raise TemporaryError(f"{error} Spares are making room.", error.code) from error
            raise

    def give_way(self, member: Member) -> bool:
        """Empty the pools for a while, since the backend has no room for this member.

        Return whether that may yet make room. Once it has not, the member's owner is not heard for
        some minutes. Otherwise one pod that fits nowhere would keep the pools empty for everybody.
        """
        if member.owner in self._unhelped:
            return False
        if any(spare.is_free for spare in self._unclaimed()):
            self._gave_way_at = time.monotonic()
            self.wake()
        away_for = time.monotonic() - self._gave_way_at
        if _LONGEST_WAIT_FOR_ROOM < away_for < _STAY_AWAY_FOR:
            self._unhelped[member.owner] = True
        return away_for <= _LONGEST_WAIT_FOR_ROOM

    def _kind_of_miss(self, launch: Launch) -> str:
        kept = {one.likeness for pool in self._profiles.by_pool.values() for one in pool}
        is_kept = likeness_if_any(self._configured().backend, launch.shape) in kept
        return "empty" if is_kept else "unlike"

    async def _make_room(self) -> None:
        """Wait until no spare is in the part of the backend's capacity that clusters claim."""
        deadline = time.monotonic() + _LONGEST_WAIT_FOR_ROOM
        while (spares := self._unclaimed()) and not self._room().holds(spares):
            if time.monotonic() > deadline:
                return
            self._crowded_since = -math.inf
            self.wake()
            await asyncio.sleep(_PERIOD / 4)

    # Keeping the pools

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        """Stop all spares, and start no more."""
        self._is_closed = True
        self.wake()

    async def run(self) -> None:
        while True:
            self._woken.clear()
            try:
                if self._is_in_use:
                    await self._attend()
            except Unavailable as error:
                log.debug("The warm pools must wait: %s", error)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PERIOD if self._is_in_use else None):
                    await self._woken.wait()

    @property
    def _is_in_use(self) -> bool:
        return bool(self._configured().pools or self._registry.spares.on(self._name))

    async def _attend(self) -> None:
        await self._keeper.follow()
        await self._keeper.dismiss(self._crowding())
        await self._keeper.stop_dismissed()
        configured = self._configured()
        if not self._is_paused:
            await self._profiles.refresh(configured)
        # What is not yet known of a pool is no reason to change it.
        unknown = {pool.name for pool in configured.pools} - self._profiles.by_pool.keys()
        spares, now = self._unclaimed(), time.time()
        ages = {
            one.key: (now - one.created_at) / configured.latest.spare_lifetime for one in spares
        }
        changes = resize(self._wanted(now), spares, self._ready(), ages, self._room())
        await self._keeper.dismiss(
            spare for spare in changes.dismissed if self._is_paused or spare.pool not in unknown
        )
        await self._keeper.stop_dismissed()
        await self._refill(changes.added)

    @property
    def _is_paused(self) -> bool:
        # The first release would take a spare for a stray.
        is_barred = self._name in self._registry.drains or self._registry.replicas.has_older
        return self._is_closed or is_barred or time.monotonic() < self._gave_way_at + _STAY_AWAY_FOR

    def _wanted(self, now: float) -> list[tuple[Profile, int]]:
        pools = () if self._is_paused else self._profiles.by_pool.values()
        return [(one, one.pool.size(one.role, now)) for pool in pools for one in pool]

    def _crowding(self) -> list[Spare]:
        """Return the spares that are in the way of clusters, which have had time to claim them."""
        if not (going := in_the_way(self._unclaimed(), self._ready(), self._room())):
            self._crowded_since = None
        elif self._crowded_since is None:
            self._crowded_since = time.monotonic()
        is_due = time.monotonic() - (self._crowded_since or math.inf) > _TIME_TO_CLAIM
        return going if is_due else []

    async def _refill(self, missing: list[Profile]) -> None:
        now = time.monotonic()
        is_overdue = now > self._refilled_at + _LONGEST_REFILL_DELAY
        if missing and now < self._claimed_at + _REFILL_AFTER and not is_overdue:
            return
        self._refilled_at, counts, added = now, Counter[tuple[str, str]](), []
        for profile in missing:
            counts[key := (profile.pool.name, profile.role)] += 1
            if counts[key] <= self._keeper.most_to_start(profile):
                added.append(profile)
        # A round that is short can give way soon.
        await self._keeper.start(added[: self._configured().backend.parallelism])

    def _unclaimed(self) -> list[Spare]:
        spares = self._registry.spares.on(self._name)
        return [spare for spare in spares if spare.member is None or spare.is_dismissed]

    def _ready(self) -> set[str]:
        alive = self._registry.replicas.alive
        return {spare.key for spare in self._unclaimed() if spare.is_ready(alive)}

    def _room(self) -> Room:
        limits = self._configured().policy.quotas.backends.get(self._name, {})
        return Room(limits, self._registry.clusters.fleet().claims.total("backend", self._name))
