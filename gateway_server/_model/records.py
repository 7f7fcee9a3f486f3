"""What the registry holds about a cluster. Times are seconds since the epoch."""

import itertools
import operator
from collections.abc import Set
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, TypeVar

from .._errors import Invalid
from .._text import counted, listed, shown
from .._tls import Credentials
from ..backends import Handle, Member, Role
from ..models import User
from .sharing import Right, Share
from .spec import ClusterSpec, Room

THE_GATEWAY = ""
"""The actor of what nobody asked for. No user has this name."""

_ALL_RIGHTS = frozenset(Right)
_Status = TypeVar("_Status", bound=StrEnum)


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FAILED = "failed"


def statuses_in(text: str, kind: type[_Status]) -> list[_Status]:
    """From a list such as `pending, RUNNING`, or `all`."""
    words = [word.strip().lower() for word in text.split(",")]
    for word in words:
        if word not in [*kind, "all"]:
            raise Invalid(
                f"status takes 'all' or any of {listed(map(str, kind))}, not {shown(word)}."
            )
    return [status for status in kind if status in words or "all" in words]


class Phase(StrEnum):
    NEW = "new"
    """Named and recorded; the backend may or may not have it."""
    STARTING = "starting"
    RUNNING = "running"
    RETIRING = "retiring"
    STOPPING = "stopping"
    ENDED = "ended"


class Presence(StrEnum):
    """What the agent says of a worker."""

    AWAY = "away"
    CONNECTED = "connected"
    RETIRING = "retiring"
    RETIRED = "retired"


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Reason:
    code: str
    message: str
    failure: bool = False
    member: str | None = None
    """The member whose log explains it."""
    exit_status: int | None = None


@dataclass(slots=True)
class Event:
    sequence: int
    time: float
    level: Level
    code: str
    message: str
    member: str | None
    actor: str | None = None
    """Who asked for it. Such an event goes into the audit trail too."""
    request_id: str | None = None


@dataclass(slots=True)
class MemberRecord:
    name: str
    role: Role
    group: str | None
    created_at: float
    phase: Phase
    phase_since: float
    handle: Handle | None = None
    host: str | None = None
    launched_at: float | None = None
    """When the backend first said that it runs."""
    joined_at: float | None = None
    presence: Presence = Presence.AWAY
    presence_since: float = 0
    waiting: str | None = None
    """Why it is not further along, in words."""
    attempts: int = 0
    retry_at: float = 0
    stop_sent: bool = False
    reason: Reason | None = None
    retire_at: float | None = None
    asked_at: float | None = None
    """When its start left the gateway's queue. The start timeout counts from then."""

    @property
    def short_name(self) -> str:
        return short_name(self.name)

    @property
    def kind(self) -> str:
        """`scheduler`, `worker` or `driver`. To a backend, a driver has the scheduler's role."""
        return self.short_name.partition("-")[0]

    @property
    def is_starting(self) -> bool:
        return self.phase in (Phase.NEW, Phase.STARTING)

    @property
    def is_serving(self) -> bool:
        return self.phase is Phase.RUNNING and self.presence is Presence.CONNECTED

    @property
    def is_finishing(self) -> bool:
        return self.phase in (Phase.STOPPING, Phase.ENDED)


def short_name(member: str) -> str:
    """`scheduler` or `worker-3`: a member's name without its cluster's."""
    return member.partition("-")[2]


@dataclass(slots=True)
class Group:
    name: str
    # Wanted
    target: int = 0
    adaptive: bool = False
    minimum: int = 0
    maximum: int = 0
    # Observed
    demand: int | None = None
    low_demand_since: float | None = None
    surplus_since: float | None = None
    failures: int = 0
    failed_at: float = 0
    problem: Reason | None = None
    """Why the latest worker failed to start, until one succeeds."""
    limited: str | None = None
    """The quota that holds an adaptive group below its demand, in words."""


@dataclass(slots=True)
class Cluster:
    # Fixed
    name: str
    owner: str
    alias: str | None
    backend: str
    engine: str
    options: dict[str, Any] = field(repr=False)
    spec: ClusterSpec = field(repr=False)
    credentials: Credentials = field(repr=False)
    created_at: float
    # Wanted
    dashboard_secret: str = field(repr=False)
    stop_reason: Reason | None = None
    lease_renewed_at: float | None = None
    shares: tuple[Share, ...] = ()
    owner_groups: tuple[str, ...] = ()
    """As they were at the create. The cluster counts toward these."""
    job: str | None = None
    """The id of its owner's job that it was made for."""
    drives: str | None = None
    """Makes this a job's run: its one member is a driver, which uses the cluster of this name."""
    is_held: bool = False
    """Whether its first member must wait."""
    # Observed
    agent_instance: str | None = None
    agent_link: str | None = None
    """`replica/number` of the agent's latest connection. It counts while that replica lives."""
    scheduler_port: int | None = None
    peer_port: int | None = None
    """Where workers and drivers dial, if not where clients do."""
    stream_port: int | None = None
    dashboard_port: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    idle_since: float | None = None
    running_at: float | None = None
    ended_at: float | None = None
    is_damaged: bool = False
    """Whether its encrypted part could not be opened, so that it holds stand-ins."""
    # Counters
    revision: int = 0
    workers_named: int = 0
    events_noted: int = 0

    groups: dict[str, Group] = field(default_factory=dict)
    members: dict[str, MemberRecord] = field(default_factory=dict)
    unsaved_events: list[Event] = field(default_factory=list, compare=False)

    @property
    def status(self) -> Status:
        if self.stop_reason is None:
            return Status.PENDING if self.running_at is None else Status.RUNNING
        if self.ended_at is None:
            return Status.STOPPING
        return Status.FAILED if self.stop_reason.failure else Status.STOPPED

    @property
    def scheduler_name(self) -> str:
        return f"{self.name}-{'driver' if self.drives else 'scheduler'}"

    @property
    def scheduler(self) -> MemberRecord | None:
        return self.members.get(self.scheduler_name)

    @property
    def scheduler_host(self) -> str | None:
        """As the backend confirmed it; the agent's word is not taken for this."""
        return self.scheduler.host if self.scheduler else None

    @property
    def dashboard_secrets(self) -> list[str]:
        """The owner's, and then each share's. There are none unless it can be shown."""
        if self.status is not Status.RUNNING or self.dashboard_port is None or self.is_damaged:
            return []
        return [self.dashboard_secret, *(s.link_secret(self.dashboard_secret) for s in self.shares)]

    def dashboard_route(self, user: User, page: str) -> str | None:
        holds = [user.name == self.owner or user.admin, *(s.covers(user) for s in self.shares)]
        secret = next(itertools.compress(self.dashboard_secrets, holds), None)
        return secret and f"/clusters/{self.name}/{secret}/{page}"

    def rights(self, user: User) -> Set[Right]:
        if user.name == self.owner:
            return _ALL_RIGHTS
        shared = (share.rights for share in self.shares if share.covers(user))
        return set[Right]().union(*shared, (Right.VIEW, Right.STOP) if user.admin else ())

    def workers(self, group: str | None = None) -> list[MemberRecord]:
        """The workers that have not ended, oldest first."""
        return [
            member
            for member in self.members.values()
            if member.role is Role.WORKER
            and member.phase is not Phase.ENDED
            and group in (None, member.group)
        ]

    def room(self, group: str) -> Room:
        """How many workers the caps leave to `group`, beside what the other groups want."""
        others = (name for name, other in self.groups.items() for _ in range(other.target))
        room = self.spec.room(group, beside=(name for name in others if name != group))
        return replace(room, workers=max(room.workers, 0))

    def in_words(self, group: str, workers: int) -> str:
        return counted(workers, "worker") + f" in {group}" * (len(self.groups) > 1)

    def reference(self, member: MemberRecord) -> Member:
        """The member as its backend knows it."""
        return Member(
            name=member.name,
            role=member.role,
            cluster=self.name,
            owner=self.owner,
            group=member.group,
            settings=self.spec.member(member.group).settings,
            handle=member.handle,
            cluster_handle=self.scheduler.handle if self.scheduler else None,
        )

    def note(
        self,
        time: float,
        code: str,
        message: str,
        level: Level = Level.INFO,
        member: str | None = None,
        *,
        by: str | None = None,
    ) -> None:
        self.events_noted += 1
        self.unsaved_events.append(Event(self.events_noted, time, level, code, message, member, by))

    def stop(self, time: float, reason: Reason, *, by: str = THE_GATEWAY) -> None:
        """Want the cluster stopped. The first reason stands."""
        if self.stop_reason is None:
            self.stop_reason = reason
            level = Level.ERROR if reason.failure else Level.INFO
            actor = None if self.drives else by  # A job has its own entries in the audit trail.
            self.note(time, reason.code, reason.message, level, reason.member, by=actor)

    def draft(self) -> "Cluster":
        """A copy that can be changed without touching this one."""
        draft = _copy(self)
        draft.groups = {name: _copy(group) for name, group in self.groups.items()}
        draft.members = {name: _copy(member) for name, member in self.members.items()}
        draft.unsaved_events = []
        return draft


_Record = TypeVar("_Record", Cluster, Group, MemberRecord)
_VALUES = {cls: operator.attrgetter(*cls.__slots__) for cls in (Cluster, Group, MemberRecord)}


def _copy(record: _Record) -> _Record:
    """Several times as quick as `copy.copy`, and every pass copies every member."""
    return type(record)(*_VALUES[type(record)](record))
