"""What gets in the way of a running cluster's work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the cluster's users should hear now."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Crash:
    """The end of a process in a worker that lives on. `gateway_agent.messages` has the fields."""

    number: int
    member: str
    code: str
    message: str
    is_hopeless: bool = False


@dataclass(frozen=True, slots=True)
class Stall:
    """Work that no worker takes. `gateway_agent.messages` has the fields."""

    kind: Literal["unserved", "paused", "misplaced"]
    resources: Mapping[str, float]
    is_long: bool


@dataclass(frozen=True, slots=True)
class Loss:
    """The failure of a worker that had joined."""

    member: str
    code: str
    message: str


@dataclass(frozen=True, slots=True)
class WorkStatus:
    # By the agent's word
    crashes: tuple[Crash, ...] = ()
    """The latest few, oldest first. Each has its event."""
    interrupted: Mapping[str, str] = field(default_factory=dict)
    """The tasks, in words, that the latest workers to vanish were running."""
    stalls: tuple[Stall, ...] = ()
    link: str | None = None
    """The agent's link that reported the stalls. An older replica's link reports none."""
    # By a user's
    is_stop_expected: bool = False
    """Whether dask-gateway's client asked for the stop, and so its program knows of it."""
    # By the leader's
    budget: Notice | None = None
    """That one of its budgets has come near its end, or to it, while it ran."""
    # By the planner's
    loss: Loss | None = None
    """The latest."""
    coming_stop: Notice | None = None

    def last_crash(self, member: str) -> Crash | None:
        return next((one for one in reversed(self.crashes) if one.member == member), None)

    @property
    def hopeless(self) -> list[str]:
        return [crash.member for crash in self.crashes if crash.is_hopeless]


UNTROUBLED = WorkStatus()
