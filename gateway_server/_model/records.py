"""What the registry holds about a cluster. Times are seconds since the epoch."""

import itertools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal, TypeAlias, TypeVar

from .._errors import Invalid
from .._text import counted, listed, shown
from .._tls import Credentials
from ..backends import Member
from ..models import User
from .endpoints import Endpoint
from .events import Event, Level, Reason
from .joining import JoinTicket
from .members import LIVE_PHASES, MemberRecord, Members, Phase, oldest_first
from .names import MemberId
from .roles import BUILD, CLUSTER, RUN, MemberRole, Purpose
from .sharing import Right, Share
from .software import Packages, Software, SoftwareStatus
from .spec import ClusterSpec, Room
from .user_secrets import SecretValue
from .work import UNTROUBLED, WorkStatus

THE_GATEWAY = ""
"""The actor of what nobody asked for. No user has this name."""

NO_SOFTWARE_STATUS = SoftwareStatus()
_ALL_RIGHTS = frozenset(Right)
_Status = TypeVar("_Status", bound=StrEnum)


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    FAILED = "failed"


def statuses_in(text: str, kind: type[_Status]) -> list[_Status]:
    """Parse a list such as `pending, RUNNING`, or `all`."""
    words = [word.strip().lower() for word in text.split(",")]
    for word in words:
        if word not in [*kind, "all"]:
            raise Invalid(
                f"status takes 'all' or any of {listed(map(str, kind))}, not {shown(word)}."
            )
    return [status for status in kind if status in words or "all" in words]


@dataclass(slots=True)
class Group:
    """How many workers of one shape a cluster wants, and how getting them goes."""

    name: str
    # Wanted
    requested: int = 0
    """The workers that a user or the load asked for, up to what the cluster's caps could hold."""
    target: int = 0
    """The workers that were granted. Quotas and the other groups may have made them fewer."""
    adaptive: bool = False
    minimum: int = 0
    maximum: int = 0
    is_in_line: bool = False
    """Whether it waits for the rest of what was requested. An adaptive group always does."""
    recall: Literal["announced", "begun"] | None = None
    """How far giving back its borrowed workers has come."""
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

    @property
    def spares_busy_workers(self) -> bool:
        """Whether workers above the target stay until the agent finds that they can go."""
        return self.adaptive and self.recall != "begun"


@dataclass(frozen=True, slots=True)
class BuildOrder:
    digest: str
    """That of the packages."""
    uses_site: bool
    """Whether the build may leave out the packages that its node has."""


@dataclass(slots=True)
class Cluster:
    """A primary member and its groups of workers. `purpose` says what the record is used for."""

    # Fixed
    name: str
    owner: str
    alias: str | None
    backend: str
    """Where its primary member starts, and the workers of each group that names no other."""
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
    join_tickets: tuple[JoinTicket, ...] = ()
    owner_groups: tuple[str, ...] = ()
    """The owner's groups at the create. The cluster counts toward their quotas."""
    tags: dict[str, str] = field(default_factory=dict)
    job: str | None = None
    """The id of its owner's job that it was made for."""
    driver_of: str | None = None
    """In a run, the name of the driver's cluster, or "" for none. In a build, that of the asker."""
    builds: BuildOrder | None = None
    """Only a build has one."""
    software: Software | None = field(default=None, repr=False)
    secrets: tuple[SecretValue, ...] = field(default=(), repr=False)
    """They stay after its end, to be hidden in its saved logs."""
    is_held: bool = False
    """Whether its primary member must wait."""
    is_in_line: bool = False
    """Whether it waits for room for all that it has requested, and so claims nothing yet."""
    # Observed
    agent_instance: str | None = None
    agent_link: str | None = None
    """`replica/number` of the agent's latest connection. It counts while that replica lives."""
    endpoints: Mapping[str, int] = field(default_factory=dict)
    """The ports on the scheduler's host, by name. `Endpoint` has those that the gateway uses."""
    versions: dict[str, str] = field(default_factory=dict)
    software_status: SoftwareStatus = NO_SOFTWARE_STATUS
    work: WorkStatus = UNTROUBLED
    idle_since: float | None = None
    running_at: float | None = None
    ended_at: float | None = None
    is_damaged: bool = False
    """Whether its encrypted part could not be opened, so that it holds stand-ins."""
    # Counters
    revision: int = 0
    unmarked_revisions: int = 0
    """The revisions that the first release wrote, which does not mark the members it changes."""
    workers_named: int = 0
    events_noted: int = 0
    spent: float = 0
    """What its members that have ended have cost."""

    groups: dict[str, Group] = field(default_factory=dict)
    members: Members = field(default_factory=Members)
    unsaved_events: list[Event] = field(default_factory=list, compare=False)

    @property
    def status(self) -> Status:
        if self.stop_reason is None:
            return Status.PENDING if self.running_at is None else Status.RUNNING
        if self.ended_at is None:
            return Status.STOPPING
        return Status.FAILED if self.stop_reason.failure else Status.STOPPED

    @property
    def purpose(self) -> Purpose:
        if self.driver_of is None:
            return CLUSTER
        return BUILD if self.builds else RUN

    @property
    def packages(self) -> Packages | None:
        return self.software.packages if self.software else None

    @property
    def time_for_software(self) -> float:
        """The seconds that a member gets on top of its start timeout, to wait and to download."""
        has_packages = self.software and self.software.packages and not self.builds
        return self.software.build_time_limit if self.software and has_packages else 0

    def give_software(self, software: Software | None) -> None:
        """For a new cluster. If the software has packages, the cluster waits for their build."""
        self.software, self.is_held = software, bool(software and software.packages)

    @property
    def primary(self) -> MemberRecord | None:
        """The scheduler or the driver, once it is named."""
        return self.members.primary

    @property
    def primary_id(self) -> MemberId:
        """Who the primary member is, or will be."""
        return (
            self.primary.id if self.primary else MemberId.new(self.name, self.purpose.primary_role)
        )

    @property
    def scheduler_host(self) -> str | None:
        """Where a scheduler listens, by its backend's word and never by its agent's."""
        primary = self.primary
        return primary.host if primary and primary.role is MemberRole.SCHEDULER else None

    @property
    def peer_port(self) -> int | None:
        """Where workers and drivers connect, once the scheduler has checked in."""
        return self.endpoints.get(Endpoint.PEER) or self.endpoints.get(Endpoint.SCHEDULER)

    def address(self, port: int | None) -> str:
        """Return `host:port` for a port on the scheduler's host."""
        host = str(self.scheduler_host)
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def address_of(self, endpoint: Endpoint) -> tuple[str, int]:
        return str(self.scheduler_host), self.endpoints[endpoint]

    def is_in_touch(self, name: str) -> bool:
        """Whether a member may use the relay. One that is stopping says its goodbyes through it."""
        member = self.members.get(name)
        if member is None or member.phase is Phase.ENDED:
            return False
        return member.is_primary or not (member.reason and member.reason.failure)

    @property
    def dashboard_secrets(self) -> list[str]:
        """The owner's secret, and then each share's. There are none while no dashboard is up."""
        has_dashboard = self.status is Status.RUNNING and Endpoint.DASHBOARD in self.endpoints
        if self.is_damaged or not has_dashboard:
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

    def workers(
        self, group: str | None = None, phases: Collection[Phase] = LIVE_PHASES
    ) -> list[MemberRecord]:
        """List the workers in these phases, oldest first. To count them, ask `members`."""
        groups = self.groups if group is None else [group]
        return oldest_first(one for name in groups for one in self.members.workers(name, phases))

    def live_members(self) -> Iterator[MemberRecord]:
        if self.primary and self.primary.phase is not Phase.ENDED:
            yield self.primary
        for name in self.groups:
            yield from self.members.workers(name)

    def backend_of(self, part: str | None) -> str:
        """Return the backend of a group's part or, for None, of the primary member."""
        return self.spec.member(part).backend or self.backend

    @property
    def backends(self) -> set[str]:
        return {self.backend, *self.spec.guest_caps}

    def target(self, group: str) -> int:
        """Return the group's target on all its backends together."""
        return sum(self.groups[part].target for part in self.spec.chain(group))

    def set_adaptive(self, group: str, is_adaptive: bool) -> None:
        for part in self.spec.chain(group):
            self.groups[part].adaptive = is_adaptive

    def troubled_part(self, group: str) -> Group:
        """Return the part whose failures are the group's. One that was overflowed from has none."""
        parts = [self.groups[name] for name in self.spec.chain(group)]
        if len(parts) == 1:
            return parts[0]
        short = (one for one in parts if self.members.count_serving(one.name) < one.target)
        return next((one for one in short if one.problem), Group(group))

    def room(self, part: str) -> Room:
        """Return how many workers the caps leave to `part`, beside what the other groups want."""
        others = {name: other.target for name, other in self.groups.items() if name != part}
        room = self.spec.room(part, beside=others)
        return replace(room, workers=max(room.workers, 0))

    def chain_room(self, group: str) -> Room:
        return self.spec.chain_room(group, {name: one.target for name, one in self.groups.items()})

    def in_words(self, group: str, workers: int) -> str:
        amount = counted(workers, "worker")
        return f"{amount} in {group}" if len(self.spec.chains) > 1 else amount

    def reference(self, member: MemberRecord) -> Member:
        """Return the member as its backend knows it."""
        # A handle means something only to the backend that made it.
        primary = self.primary if self.primary and self.primary.backend == member.backend else None
        return Member(
            name=member.name,
            role=member.role.for_backend,
            cluster=self.name,
            owner=self.owner,
            group=member.group,
            settings=self.spec.member(member.group).settings,
            handle=member.handle,
            cluster_handle=primary.handle if primary else None,
            is_guest=member.backend != self.backend,
        )

    def note(
        self,
        time: float,
        code: str,
        message: str,
        level: Level = Level.INFO,
        member: MemberId | None = None,
        *,
        by: str | None = None,
    ) -> None:
        """Add an event to the history and, if it was asked for `by` someone, to the audit trail."""
        self.events_noted += 1
        self.unsaved_events.append(Event(self.events_noted, time, level, code, message, member, by))

    def stop(self, time: float, reason: Reason, *, by: str = THE_GATEWAY) -> None:
        """Record that the cluster must stop. The first reason stands."""
        if self.stop_reason is None:
            self.stop_reason = reason
            level = Level.ERROR if reason.failure else Level.INFO
            actor = by if self.purpose.is_listed else None  # A job has audit entries of its own.
            self.note(time, reason.code, reason.message, level, reason.member, by=actor)

    def dismiss(self, worker: MemberRecord, time: float, reason: Reason) -> None:
        """Record that a worker must stop. The planner has a way of its own."""
        stopping = replace(worker, phase=Phase.STOPPING, phase_since=time, reason=reason)
        self.members.put(replace(stopping, waiting=None, attempts=0, retry_at=0))

    def draft(self) -> "Cluster":
        """Return a copy that can be changed without touching this one."""
        draft = _copy(self)
        draft.groups = {name: _copy(group) for name, group in self.groups.items()}
        draft.members = self.members.copy()
        draft.unsaved_events = []
        return draft


Locate: TypeAlias = Callable[[Cluster, Endpoint], tuple[str, int]]
"""Returns the host and port at which the gateway reaches an endpoint of a cluster's scheduler."""

_Record = TypeVar("_Record", Cluster, Group)
_VALUES = {cls: operator.attrgetter(*cls.__slots__) for cls in (Cluster, Group)}


def _copy(record: _Record) -> _Record:
    """Return a shallow copy, several times as quickly as `copy.copy`. Every edit makes one."""
    return type(record)(*_VALUES[type(record)](record))
