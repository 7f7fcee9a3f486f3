"""Starts, checks and stops the spares of one backend. Only one of its rounds runs at a time."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from ..._engines import spare_shape
from ..._model import ConfiguredBackend, Phase, Spare, digest_of
from ..._registry import Registry, Transaction
from ..._units import format_duration
from ...backends import Backend, BackendError, Launch, Observation, State
from ..backend_calls import call_backend
from ..causes import CauseFinder
from .profiles import Profile

log = logging.getLogger(__name__)

_Item = TypeVar("_Item")

_GONE = State.EXITED, State.ABSENT
_REPEAT_STOP_AFTER, _RETRY_STOP_AFTER, _ABANDON_AFTER = 30, 5, 600
_TIME_TO_RECONNECT = 60


class Keeper:
    def __init__(
        self, configured: Callable[[], ConfiguredBackend], registry: Registry, term: int
    ) -> None:
        self._configured, self._registry, self._term = configured, registry, term
        self._name = configured().name
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}
        """By pool and role: how many rounds have had one in a row, and when to try again."""
        self._unready_since: dict[str, float] = {}
        self._dismissed_since: dict[str, float] = {}
        self._stop_due_at: dict[str, float] = {}
        self._stopped: dict[str, None] = {}

    @property
    def _backend(self) -> Backend:
        """A reload may bring back a backend for which there was only a stand-in."""
        return self._configured().backend

    def most_to_start(self, profile: Profile) -> float:
        """After a failure, one trial at a time shows whether the problem is over."""
        if (failure := self._failures.get((profile.pool.name, profile.role))) is None:
            return math.inf
        is_on_trial = any(
            (spare.pool, spare.role) == (profile.pool.name, profile.role)
            for spare in self._registry.spares.on(self._name)
            if spare.key in self._unready_since and spare.is_free
        )
        return 0 if is_on_trial or time.monotonic() < failure[1] else 1

    async def follow(self) -> None:
        """Bring the records in line with what has become of the spares, and of their members."""
        spares = self._registry.spares.on(self._name)
        seen = await self._check([one for one in spares if one.member is None or one.is_dismissed])
        ended, dismissed = [], []
        for spare in spares:
            if spare.is_dismissed:
                is_gone = spare.key in self._stopped and seen[spare.key].state in _GONE
                if is_gone or self._is_past_hope(spare):
                    ended.append(spare)
            elif spare.member is None:
                if await self._has_failed(spare, seen[spare.key]):
                    dismissed.append(spare)
            elif (phase := self._phase_of_member(spare)) in (Phase.RUNNING, Phase.RETIRING):
                ended.append(spare)
            elif phase is Phase.ENDED:  # Its member may have been dismissed before the adoption.
                dismissed.append(spare)
        await self._end(ended)
        await self.dismiss(dismissed)
        live = self._registry.spares.cached
        for notes in (self._unready_since, self._dismissed_since, self._stop_due_at, self._stopped):
            for name in notes.keys() - live.keys():
                del notes[name]

    async def dismiss(self, spares: Iterable[Spare]) -> None:
        """Dismiss those that no member has claimed in the meantime."""

        def edit(transaction: Transaction) -> None:
            for spare in spares:
                draft = transaction.draft(self._registry.spares, spare.key)
                if draft and draft.member == spare.member:
                    draft.is_dismissed = True

        if spares := list(spares):
            await self._registry.store.write(edit, self._term)

    async def stop_dismissed(self) -> None:
        async def stop(spare: Spare) -> None:
            try:
                await call_backend(self._backend, self._backend.stop_worker(spare.reference()))
                self._stopped[spare.key], wait = None, _REPEAT_STOP_AFTER
            except BackendError as error:
                level = logging.DEBUG if spare.key in self._stop_due_at else logging.WARNING
                log.log(level, "Could not stop %s: %s", spare.key, error)
                wait = _RETRY_STOP_AFTER
            self._stop_due_at[spare.key] = time.monotonic() + wait

        dismissed = (one for one in self._registry.spares.on(self._name) if one.is_dismissed)
        now = time.monotonic()
        await self._each(stop, [s for s in dismissed if self._stop_due_at.get(s.key, now) <= now])

    def _is_past_hope(self, spare: Spare) -> bool:
        """Should the backend ever relent, the sweeper finds what is left."""
        served = self._registry.uptime.seconds()
        return served - self._dismissed_since.setdefault(spare.key, served) > _ABANDON_AFTER

    async def start(self, profiles: list[Profile]) -> None:
        """Start one spare for each. All are committed before any is launched."""
        new = {secrets.token_urlsafe(32): profile for profile in profiles}
        spares = {secret: self._new_spare(profile, secret) for secret, profile in new.items()}

        def add(transaction: Transaction) -> None:
            for spare in spares.values():
                transaction.add(self._registry.spares, spare)

        async def launch(secret: str) -> None:
            spare, warm_up, backend = spares[secret], new[secret].shape.warm_up, self._backend
            assert warm_up
            shape = spare_shape(
                spare, secret, warm_up, self._registry.api_address(self._configured())
            )
            try:
                starting = backend._start_spare(
                    Launch(spare.reference(), shape, {}), spare.pool, spare.role
                )
                await call_backend(backend, starting)
            except BackendError as error:
                self._note_failure(spare, f"could not be started: {error}")
            else:
                await self._registry.spares.update(spare.key, _mark_launched, self._term)

        if new:
            await self._registry.store.write(add, self._term)
            await self._each(launch, list(new))

    def _new_spare(self, profile: Profile, secret: str) -> Spare:
        return Spare(
            key=f"spare-{secrets.token_hex(8)}",
            backend=self._name,
            pool=profile.pool.name,
            role=profile.role,
            likeness=profile.likeness,
            resources=profile.shape.resources,
            settings=profile.shape.settings,
            secret_digest=digest_of(secret),
            created_at=time.time(),
        )

    async def _check(self, spares: list[Spare]) -> dict[str, Observation]:
        seen = dict.fromkeys((spare.key for spare in spares), Observation(State.UNKNOWN))
        try:
            if members := [spare.reference() for spare in spares]:
                seen |= await call_backend(self._backend, self._backend.check_workers(members))
        except BackendError as error:
            log.debug("Could not check the spares: %s", error)
        return seen

    async def _has_failed(self, spare: Spare, seen: Observation) -> bool:
        if not spare.is_launched:
            return (
                True  # Its start has failed or was cut short, and only that start knew its secret.
            )
        if seen.state in _GONE:
            # To its backend, a spare that has been adopted during the check is gone too.
            if (latest := self._registry.spares.get_live(spare.key)) and latest.is_free:
                cause = await CauseFinder(self._backend).find(spare.reference(), Phase.STARTING)
                self._note_failure(spare, f"has ended. {seen.message or ''} {cause or ''}")
            return True
        if spare.is_ready(self._registry.replicas.alive):
            if self._unready_since.pop(spare.key, None) is not None:
                self._failures.pop((spare.pool, spare.role), None)
            return False
        served, limit = (
            self._registry.uptime.seconds(),
            self._configured().policy.cluster_start_timeout,
        )
        limit = min(limit, _TIME_TO_RECONNECT) if spare.instance else limit
        if served - self._unready_since.setdefault(spare.key, served) < limit:
            return False
        waited = f"has not reached the gateway within {format_duration(limit)}."
        self._note_failure(spare, f"{waited} {seen.message or ''}")
        return True

    def _note_failure(self, spare: Spare, sentence: str) -> None:
        count, retry_at = self._failures.get((spare.pool, spare.role), (0, -math.inf))
        if time.monotonic() >= retry_at:  # Spares that fail together are one attempt.
            log.warning("A spare of the warm pool %s %s", spare.pool, " ".join(sentence.split()))
            retry_at = time.monotonic() + self._configured().policy.backoff(count + 1)
            self._failures[spare.pool, spare.role] = count + 1, retry_at

    def _phase_of_member(self, spare: Spare) -> Phase:
        cluster = self._registry.clusters.get_live(str(spare.cluster))
        member = cluster.members.get(str(spare.member)) if cluster else None
        return member.phase if member else Phase.ENDED

    async def _end(self, spares: list[Spare]) -> None:
        def edit(transaction: Transaction) -> None:
            for spare in spares:
                if draft := transaction.draft(self._registry.spares, spare.key):
                    draft.ended_at = time.time()

        if spares:
            await self._registry.store.write(edit, self._term)

    async def _each(self, work: Callable[[_Item], Awaitable[None]], items: list[_Item]) -> None:
        """No call outlives this, even if one fails: a later round could take it for cut short."""
        slots = asyncio.Semaphore(self._backend.parallelism)

        async def in_turn(item: _Item) -> None:
            async with slots:
                await work(item)

        for outcome in await asyncio.gather(*map(in_turn, items), return_exceptions=True):
            if outcome is not None:
                raise outcome


def _mark_launched(draft: Spare) -> None:
    draft.is_launched = True
