"""What one planning turn is given, and what it collects."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ..._model import Cluster, Level, MemberRecord, Neighbours, Phase, Policy, Reason
from ...backends import BackendError, Handle, Observation, Role

ENDED_WORKERS_KEPT = 50
_ROUNDING = 1e-6


class Step(Enum):
    START = auto()
    PROBE = auto()
    """Shake hands with the scheduler, to prove that the proxy's route to it is live."""
    STOP = auto()


@dataclass(frozen=True, slots=True)
class Action:
    step: Step
    member: str


@dataclass(frozen=True, slots=True)
class Outcome:
    step: Step
    handle: Handle | None = None
    error: BackendError | None = None
    lost_log: str | None = None
    """Why the log of a member that was stopped could not be saved."""


class Age(NamedTuple):
    """Seconds since a moment in a cluster's record."""

    real: float
    served: float
    """Only those in which the gateway was able to serve."""


@dataclass(frozen=True, slots=True)
class Facts:
    now: float
    """By the wall clock, which may be stepped. It is for dating records, not for measuring."""
    age: Callable[[float], Age]
    agent_away_for: float | None
    """In seconds served. None while the agent is connected."""
    observations: Mapping[str, Observation] = field(default_factory=dict)
    """Only those made since the member's latest start or stop."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    busy: Set[str] = frozenset()
    """Members with an action under way."""
    around: Neighbours = field(default_factory=Neighbours)
    queued: Set[str] = frozenset()
    """Those of the busy members whose start waits for its turn."""


@dataclass(slots=True)
class Turn:
    cluster: Cluster
    facts: Facts
    policy: Policy
    actions: list[Action] = field(default_factory=list)
    wake_in: float | None = None
    """In how many seconds the next turn is needed even if nothing happens."""
    just_named: set[str] = field(default_factory=set)

    @property
    def now(self) -> float:
        return self.facts.now

    @property
    def agent_connected(self) -> bool:
        return self.facts.agent_away_for is None

    def is_over(self, seconds_left: float) -> bool:
        """Whether a wait is over. If not, ask for a turn when it is."""
        if seconds_left <= _ROUNDING:
            return True
        self.wake_in = min(self.wake_in or seconds_left, seconds_left)
        return False

    def since(self, moment: float) -> float:
        return self.facts.age(moment).real

    def has_lasted(self, since: float, duration: float) -> bool:
        return self.is_over(duration - self.since(since))

    def timed_out(self, since: float, timeout: float) -> bool:
        """For what others must do in time. They cannot while the gateway does not serve."""
        return self.is_over(timeout - self.facts.age(since).served)

    def is_after(self, moment: float, other: float) -> bool:
        """A moment of 0 stands for never."""
        return not other or (-self.since(moment), moment) > (-self.since(other), other)

    def note(
        self, code: str, message: str, member: MemberRecord | None = None, level: Level = Level.INFO
    ) -> None:
        self.cluster.note(self.now, code, message, level, member.name if member else None)

    def add_member(self, group: str | None) -> None:
        cluster = self.cluster
        if group is None:
            name, role = cluster.scheduler_name, Role.SCHEDULER
        else:
            cluster.workers_named += 1
            name, role = f"{cluster.name}-worker-{cluster.workers_named}", Role.WORKER
        cluster.members[name] = MemberRecord(name, role, group, self.now, Phase.NEW, self.now)
        self.just_named.add(name)

    def move(self, member: MemberRecord, phase: Phase) -> None:
        member.phase, member.phase_since = phase, self.now
        member.attempts, member.retry_at, member.waiting = 0, 0, None

    def dismiss(self, member: MemberRecord, reason: Reason) -> None:
        member.reason = reason
        self.move(member, Phase.STOPPING)

    def forget_old_workers(self) -> None:
        members = self.cluster.members
        ended = [m for m in members.values() if m.phase is Phase.ENDED and m.role is Role.WORKER]
        # Failures are what people look for afterwards, so they go last.
        ended.sort(key=lambda m: (bool(m.reason and m.reason.failure), m.phase_since))
        for member in ended[:-ENDED_WORKERS_KEPT]:
            del members[member.name]
