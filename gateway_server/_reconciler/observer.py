"""Keeps one backend's latest observation of each of its members, asking in batches."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from .._model import MemberRecord, Phase, Presence
from .._tasks import Tasks
from ..backends import Backend, BackendError, Member, Observation, Role, State
from .backend_calls import call_backend
from .causes import CauseFinder, may_have_cause
from .planner import ExplainedExit, LongSilence

# Members in transition are checked this often, for backends that give no hints.
_TRANSITION_PERIOD = 2
_UNKNOWN = Observation(State.UNKNOWN)


@dataclass(slots=True)
class _Watched:
    member: Member
    phase: Phase
    is_settled: bool
    seen: Observation | None = None
    is_early_absence: bool = False
    """Whether `seen` is an absence from before the member was known to be launched."""
    has_exited: bool = False
    """Whether it was seen to fail, so that its log is read and no later answer counts."""
    unknown_since: float | None = None


def _confirms(seen: Observation, entry: _Watched) -> bool:
    """A new leader's first check of most workers is no news, and so needs no second pass."""
    return entry.is_settled and seen.state is State.RUNNING and seen.retire_at is None


class Observer:
    def __init__(
        self,
        backend: Backend,
        on_change: Callable[[Member], None],
        tasks: Tasks,
        on_lack_of_room: Callable[[Member], object] = lambda _: None,
    ) -> None:
        self._backend, self._tasks, self._causes = backend, tasks, CauseFinder(backend)
        self._on_change, self._on_lack_of_room = on_change, on_lack_of_room
        self._watched: dict[str, _Watched] = {}
        self._in_transition: dict[str, None] = {}
        self._requested: dict[str, None] = {}
        self._has_requests = asyncio.Event()
        self._polled_at = dict.fromkeys(Role, time.monotonic())
        self._periods = {
            Role.SCHEDULER: backend.cluster_status_period,
            Role.WORKER: backend.worker_status_period,
        }
        self.poll_period = min(_TRANSITION_PERIOD, *self._periods.values())

    def seen(self, record: MemberRecord) -> Observation | None:
        if (entry := self._watched.get(record.name)) is None:
            return None
        # A start that timed out may still have arrived, and the member may have reported since.
        has_appeared = record.phase is not Phase.NEW or record.presence is not Presence.AWAY
        return None if entry.is_early_absence and has_appeared else entry.seen

    def watch(self, member: Member, phase: Phase, *, is_settled: bool = False) -> None:
        """`is_settled` says that the planner has nothing to learn from seeing the member run."""
        if phase is Phase.RUNNING:
            self._in_transition.pop(member.name, None)
        else:
            self._in_transition[member.name] = None
        if entry := self._watched.get(member.name):
            if member.handle != entry.member.handle:
                self.request(member.name)
            entry.member, entry.phase, entry.is_settled = member, phase, is_settled
        else:
            self._watched[member.name] = _Watched(member, phase, is_settled)
            self.request(member.name)

    def forget(self, name: str) -> None:
        """Drop what is known of a member, and any answer about it that is still on its way."""
        self._watched.pop(name, None)
        self._in_transition.pop(name, None)

    def request(self, name: str) -> None:
        if name in self._watched:
            self._requested[name] = None
            self._has_requests.set()

    async def poll(self) -> None:
        """Ask for the checks that are due. This is the safety net under a backend's hints."""
        now = time.monotonic()
        due = [role for role in Role if now - self._polled_at[role] >= self._periods[role]]
        self._polled_at |= dict.fromkeys(due, now)
        for name in self._in_transition:
            self.request(name)
        for name, entry in self._watched.items() if due else ():
            if entry.member.role in due:
                self.request(name)

    async def serve_requests(self) -> None:
        while True:
            await self._has_requests.wait()
            self._has_requests.clear()
            asked = [self._watched[name] for name in self._requested if name in self._watched]
            self._requested.clear()
            await asyncio.gather(
                self._check(self._backend.check_clusters, asked, Role.SCHEDULER),
                self._check(self._backend.check_workers, asked, Role.WORKER),
            )

    async def _check(
        self,
        check: Callable[[Sequence[Member]], Awaitable[Mapping[str, Observation]]],
        asked: list[_Watched],
        role: Role,
    ) -> None:
        entries = [entry for entry in asked if entry.member.role is role]
        if not entries:
            return
        members = [entry.member for entry in entries]
        new = {entry.member.name for entry in entries if entry.phase is Phase.NEW}

        async def ask() -> dict[str, Observation]:
            answers = dict(await check(members))
            if not all(isinstance(answer, Observation) for answer in answers.values()):
                raise TypeError("A backend's check must map names to Observations.")
            return answers

        try:
            answers = await call_backend(self._backend, ask())
        except BackendError as error:
            answers = {member.name: Observation(State.UNKNOWN, str(error)) for member in members}
        for entry in entries:
            seen = self._with_duration(entry, answers.get(entry.member.name, _UNKNOWN))
            if entry.has_exited:
                continue
            if seen.code == "no_capacity":
                self._on_lack_of_room(entry.member)
            if may_have_cause(seen, entry.phase):
                entry.has_exited = True
                self._tasks.spawn(f"explain {entry.member.name}", self._explain(entry, seen))
                continue
            is_early = seen.state is State.ABSENT and entry.member.name in new
            if (seen, is_early) != (entry.seen, entry.is_early_absence):
                is_news = entry.seen is not None or not _confirms(seen, entry)
                entry.seen, entry.is_early_absence = seen, is_early
                if is_news:
                    self._on_change(entry.member)

    def _with_duration(self, entry: _Watched, seen: Observation) -> Observation:
        if seen.state is not State.UNKNOWN:
            entry.unknown_since = None
            return seen
        now = time.monotonic()
        entry.unknown_since = entry.unknown_since or now
        if now - entry.unknown_since < self._backend.overflow_timeout:
            return seen
        return LongSilence(State.UNKNOWN, seen.message)

    async def _explain(self, entry: _Watched, seen: Observation) -> None:
        cause = await self._causes.find(entry.member, entry.phase)
        entry.seen = ExplainedExit(
            State.EXITED, seen.message, exit_status=seen.exit_status, cause=cause
        )
        entry.is_early_absence = False
        self._on_change(entry.member)
