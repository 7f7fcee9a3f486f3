"""What the planner is told, and what it may ask for."""

from collections.abc import Callable, Container, Mapping, Set
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from ..._model import FleetView
from ...backends import BackendError, Handle, Observation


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
    """How an action went."""

    step: Step
    handle: Handle | None = None
    error: BackendError | None = None
    lost_log: str | None = None
    """Why the log of a member that was stopped could not be saved."""


@dataclass(frozen=True, slots=True)
class ExplainedExit(Observation):
    cause: str | None = None
    """The sentence in the member's log that says why it failed."""


@dataclass(frozen=True, slots=True)
class LongSilence(Observation):
    """The member's state has been unknown for its backend's `overflow_timeout`."""


class Age(NamedTuple):
    """Seconds since a moment in a cluster's record."""

    real: float
    served: float
    """Only the seconds in which the gateway was able to serve."""


@dataclass(frozen=True, slots=True)
class Facts:
    now: float
    """The wall clock, which may be stepped. It is for dating records, not for measuring."""
    age: Callable[[float], Age]
    agent_away_for: float | None
    """In seconds served. None while the agent is connected."""
    due: Set[str]
    """The members that the planner must look at, as the `Agenda` names them."""
    observations: Mapping[str, Observation] = field(default_factory=dict)
    """What backends have said of the due members since each one's latest start or stop."""
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    busy: Container[str] = frozenset()
    """The members that have an action under way."""
    queued: Container[str] = frozenset()
    """The busy members whose start still waits in the backend's queue."""
    fleet: FleetView = field(default_factory=FleetView)
    has_older_replica: bool = False

    @property
    def agent_connected(self) -> bool:
        return self.agent_away_for is None
