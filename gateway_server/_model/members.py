"""A member's record, and a cluster's collection of them."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ..backends import Handle
from .events import Reason
from .names import MemberId, short_name
from .roles import MemberRole
from .shared_map import SharedMap


class Phase(StrEnum):
    NEW = "new"
    """The member is named and recorded. Its backend may or may not have it."""
    STARTING = "starting"
    RUNNING = "running"
    RETIRING = "retiring"
    STOPPING = "stopping"
    ENDED = "ended"


STARTING_PHASES = (Phase.NEW, Phase.STARTING)
ARRIVED_PHASES = (Phase.RUNNING, Phase.RETIRING)
"""Those of a worker that has reached its scheduler, and is not yet being stopped."""
LIVE_PHASES = (*STARTING_PHASES, *ARRIVED_PHASES, Phase.STOPPING)


class Presence(StrEnum):
    """What the agent says of a worker."""

    AWAY = "away"
    CONNECTED = "connected"
    RETIRING = "retiring"
    RETIRED = "retired"


@dataclass(frozen=True, slots=True)
class MemberRecord:
    """One state of a member. To change the member, `put` a new record into its `Members`."""

    name: str
    cluster: str
    role: MemberRole
    number: int
    backend: str
    group: str | None
    created_at: float
    phase: Phase
    phase_since: float
    handle: Handle | None = None
    host: str | None = None
    launched_at: float | None = None
    """When the backend first said that the member runs."""
    joined_at: float | None = None
    presence: Presence = Presence.AWAY
    presence_since: float = 0
    waiting: str | None = None
    """Why the member is not further along, in words."""
    attempts: int = 0
    """How often the action that its phase calls for has failed."""
    retry_at: float = 0
    stop_sent: bool = False
    reason: Reason | None = None
    retire_at: float | None = None
    asked_at: float | None = None
    """When its start left the gateway's queue. The start timeout counts from then."""

    @property
    def id(self) -> MemberId:
        return MemberId(self.name, self.cluster, self.role, self.number)

    @property
    def short_name(self) -> str:
        return short_name(self.role, self.number)

    @property
    def is_primary(self) -> bool:
        """Whether this is its cluster's scheduler, or its run's driver."""
        return self.number == 0

    @property
    def held_since(self) -> float | None:
        """From when it counts as usage. Time in a backend's queue does not."""
        return self.launched_at or self.joined_at

    @property
    def is_starting(self) -> bool:
        return self.phase in STARTING_PHASES

    @property
    def is_serving(self) -> bool:
        return self.phase is Phase.RUNNING and self.presence is Presence.CONNECTED

    @property
    def is_finishing(self) -> bool:
        return self.phase in (Phase.STOPPING, Phase.ENDED)


def oldest_first(members: Iterable[MemberRecord]) -> list[MemberRecord]:
    return sorted(members, key=operator.attrgetter("number"))


class _Change(NamedTuple):
    """A link in the chain of a collection's changes, which its copies share."""

    name: str
    previous: "_Change | None"
    depth: int


_NONE = SharedMap[MemberRecord]()
_SPARE_CHANGES = 16


class Members(Mapping[str, MemberRecord]):
    """A cluster's members by name. Iteration gives the oldest first.

    Copies share their structure and remember what was changed in them. So copying and counting do
    not depend on the number of members, and comparing a copy costs only what differs.
    """

    __slots__ = ("_by_name", "_last_change", "_serving", "_workers", "primary")

    def __init__(self, members: Iterable[MemberRecord] = ()) -> None:
        self.primary: MemberRecord | None = None
        self._by_name = _NONE
        self._workers: dict[tuple[str | None, Phase], SharedMap[MemberRecord]] = {}
        self._serving: dict[str | None, int] = {}
        for member in members:
            self._insert(member)
        self._last_change = _Change("", None, 0)

    def __getitem__(self, name: str) -> MemberRecord:
        if (member := self._by_name.get(name)) is None:
            raise KeyError(name)
        return member

    def get(self, name: str) -> MemberRecord | None:  # type: ignore[override]
        return self._by_name.get(name)

    def __iter__(self) -> Iterator[str]:
        return (member.name for member in oldest_first(self._by_name.values()))

    def __len__(self) -> int:
        return len(self._by_name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Members):
            return NotImplemented
        return len(self) == len(other) and not self.changed_since(other)

    def __repr__(self) -> str:
        return f"Members({list(self.values())})"

    def copy(self) -> "Members":
        copy = Members.__new__(Members)  # Every edit makes copies, so they skip `__init__`.
        copy.primary, copy._by_name = self.primary, self._by_name
        copy._workers, copy._serving = self._workers.copy(), self._serving.copy()
        copy._last_change = self._last_change
        return copy

    def put(self, member: MemberRecord) -> None:
        """Add a member, or replace the one of its name."""
        if (old := self._by_name.get(member.name)) == member:
            return
        if old:
            self._unindex(old)
        self._insert(member)
        self._note_change(member.name)

    def remove(self, name: str) -> None:
        self._unindex(self[name])
        self._by_name = self._by_name.without(name)
        self._note_change(name)

    def changed_since(self, earlier: "Members") -> set[str]:
        """Return the names that were added, changed or removed.

        This is right for any two collections, and quick if this one was copied from `earlier`.
        """
        if self._by_name is earlier._by_name:
            return set()
        names: set[str] = set()
        change: _Change | None = self._last_change
        while change is not earlier._last_change:
            if change is None:
                names = {*self._by_name, *earlier._by_name}
                break
            names.add(change.name)
            change = change.previous
        now, then = self._by_name.get, earlier._by_name.get
        return {
            name for name in names if (new := now(name)) is not (old := then(name)) and new != old
        }

    def workers(self, group: str, phases: Iterable[Phase] = LIVE_PHASES) -> Iterator[MemberRecord]:
        """Yield the group's workers in these phases, in an order that differs from run to run."""
        found = [self._workers.get((group, phase), _NONE).values() for phase in phases]
        return itertools.chain.from_iterable(found)

    def count(self, group: str, phases: Iterable[Phase] = LIVE_PHASES) -> int:
        """Count the group's workers in these phases."""
        return sum(len(self._workers.get((group, phase), _NONE)) for phase in phases)

    def count_serving(self, group: str) -> int:
        return self._serving.get(group, 0)

    def _insert(self, member: MemberRecord) -> None:
        self._by_name = self._by_name.with_item(member.name, member)
        if member.is_primary:
            self.primary = member
        if member.role is MemberRole.WORKER:
            key = member.group, member.phase
            self._workers[key] = self._workers.get(key, _NONE).with_item(member.name, member)
            self._serving[member.group] = self._serving.get(member.group, 0) + member.is_serving

    def _unindex(self, member: MemberRecord) -> None:
        if member.is_primary:
            self.primary = None
        if member.role is MemberRole.WORKER:
            key = member.group, member.phase
            self._workers[key] = self._workers[key].without(member.name)
            self._serving[member.group] -= member.is_serving

    def _note_change(self, name: str) -> None:
        last = self._last_change
        # Once following the chain costs more than comparing all members, it is begun anew.
        if last.depth > 2 * len(self) + _SPARE_CHANGES:
            self._last_change = _Change(name, None, 0)
        else:
            self._last_change = _Change(name, last, last.depth + 1)
