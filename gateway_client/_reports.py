"""What the gateway says about a cluster, and how its JSON becomes these classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeVar

from ._cost import Cost, cost_in
from ._engines import find_engine
from ._reason import Reason
from ._settings import Settings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from distributed import Security

    from ._transport.streams import Streams

_Record = TypeVar("_Record", bound="DataclassInstance")

JOINED = "(joined)"


class ClusterStatus(IntEnum):
    """The stage of a cluster's life. Later stages compare as greater.

    Attributes:
        PENDING: The scheduler is starting.
        RUNNING: The scheduler is up. Workers may still be starting.
        STOPPING: The scheduler and the workers are being stopped.
        STOPPED: The cluster has ended in an orderly way.
        FAILED: The cluster has ended because something went wrong.
    """

    PENDING = 1
    RUNNING = 2
    STOPPING = 3
    STOPPED = 4
    FAILED = 5

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One line of a cluster's history.

    Attributes:
        sequence: A number that grows with each event of the cluster.
        time: When it happened, in local time.
        level: `info`, `warning` or `error`.
        code: A fixed word for programs to test, such as `scaled`.
        message: A sentence for people.
        member: The name of the scheduler or worker that it is about, if any.
    """

    sequence: int
    time: datetime
    level: str
    code: str
    message: str
    member: str | None

    def __str__(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S} {self.level:<7} {self.message}"


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupBackend:
    """The part of a worker group that is on one backend.

    Attributes:
        backend: The backend's name, or `(joined)` for workers that users have joined.
        target: How many of the group's workers should be there now.
        running: How many of those have joined the scheduler.
    """

    backend: str
    target: int
    running: int


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerGroup:
    """A cluster's workers of one size, which are scaled together.

    Attributes:
        name: The group's name. A cluster without `worker_groups` has one, called `default`.
        cores: The cores of each worker.
        memory: The memory of each worker, in bytes.
        gpus: The GPUs of each worker.
        processes: How many processes each worker runs.
        threads: How many threads each process has.
        resources: The Dask resources of each process, which tasks can ask for.
        target: How many workers the group should have now.
        limit: The most workers that the admin's caps allow.
        minimum: The fewest workers while the group adapts, and otherwise None.
        maximum: The most workers while the group adapts, and otherwise None.
        running: How many workers have joined the scheduler.
        starting: How many workers are on their way.
        waiting: Why a worker has not started yet, by the backend's word or its place in line.
        problem: Why the latest worker failed to start. It is cleared when one succeeds.
        failing: Whether workers have failed to start several times in a row.
        limited: The quota that keeps an adaptive group smaller than its load asks for, if any.
        backends: Where its workers run, in the order in which those backends fill. The sizes above
            are those on the first.
        awaited: How many more workers than `target` it waits in line for.
    """

    name: str
    cores: float
    memory: int
    gpus: int
    processes: int
    threads: int
    resources: dict[str, float]
    target: int
    limit: int
    minimum: int | None
    maximum: int | None
    running: int
    starting: int
    waiting: str | None
    problem: Reason | None
    failing: bool
    limited: str | None = None
    backends: list[GroupBackend] = field(default_factory=list)
    awaited: int = 0

    @property
    def is_joined(self) -> bool:
        """Whether its workers were joined from users' machines. Such a group cannot be scaled."""
        return any(part.backend == JOINED for part in self.backends)

    # Pickles travel to and from the first release, which has no `backends` and no class for them.

    def __getstate__(self) -> list[Any]:
        others = [getattr(self, one.name) for one in fields(self)[:-2]]
        return [*others, list(map(asdict, self.backends)), self.awaited]

    def __setstate__(self, state: list[Any]) -> None:
        values: dict[str, Any] = {"awaited": 0}
        values |= dict(zip((f.name for f in fields(self)), state, strict=False))
        values["backends"] = [from_json(GroupBackend, raw) for raw in values.get("backends", ())]
        for name, value in values.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """That a cluster will soon stop, or why its work is waiting.

    Attributes:
        code: A fixed word for programs to test, such as `no_workers`.
        message: Sentences for people, with what they can do.
    """

    code: str
    message: str

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """Access to a cluster that its owner has given to others.

    Attributes:
        kind: `user`, or `group` for a group of users.
        name: The name of that user or group.
        access: `view` or `use`.
    """

    kind: str
    name: str
    access: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota:
    """One set of limits, and how much of each is in use.

    Attributes:
        kind: `user`, `backend`, or `group` for a pool that a group's users share.
        name: The name of that user, backend or group.
        limits: Amounts by any of `clusters`, `workers`, `cores`, `memory` (in bytes) and `gpus`.
            What is missing has no limit.
        used: The amounts in use, by the same names.
    """

    kind: str
    name: str
    limits: dict[str, float]
    used: dict[str, float]


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ClusterReport:
    """A cluster's state at one moment. It does not change afterwards.

    Attributes:
        name: The name that the gateway gave the cluster.
        alias: The name that its owner chose, if any.
        owner: The user who created it.
        shares: Who else has access to it.
        backend: The name of the backend on which its scheduler runs.
        engine: What it runs, such as `dask` or `spark`.
        job: The id of the job that it was made for, if any.
        status: The stage of its life.
        options: The values of its options. They are hidden if you may only view the cluster.
        scheduler_address: The address for `distributed.Client`, while a Dask cluster runs.
        dashboard_link: The dashboard's URL while it runs. Whoever has it can view the dashboard.
        start_time: When it was created, in local time.
        stop_time: When it ended, in local time, or None if it has not.
        waiting: Why the scheduler has not started yet, if that is known.
        reason: Why it is stopping or has ended, and otherwise None.
        groups: Its worker groups.
        versions: The versions of Python and of the engine's packages on its scheduler.
        tls_cert: A client certificate and the cluster's CA, as PEM. Only the report of a running
            cluster that you may use, and asked for by name, has it.
        tls_key: The private key of that certificate. Whoever has it can run code on the cluster.
    """

    name: str
    alias: str | None
    owner: str
    shares: list[Share]
    backend: str
    engine: str
    job: str | None
    status: ClusterStatus
    options: dict[str, Any]
    scheduler_address: str | None
    dashboard_link: str | None
    start_time: datetime
    stop_time: datetime | None
    waiting: str | None
    reason: Reason | None
    groups: list[WorkerGroup]
    versions: dict[str, str]
    tls_cert: str | None = None
    tls_key: str | None = None
    _raw: Mapping[str, Any] = field(compare=False)
    _streams: Streams | None = field(default=None, compare=False)

    @property
    def notice(self) -> Notice | None:
        """That the cluster will soon stop, or why its work is waiting. Otherwise None."""
        raw = self._raw.get("notice")
        return from_json(Notice, raw) if raw else None

    @property
    def tags(self) -> dict[str, str]:
        """Its tags, by name."""
        return dict(self._raw.get("tags", {}))

    @property
    def cost(self) -> Cost | None:
        """What it has cost so far, or None if the site has no prices."""
        return cost_in(self._raw)

    @property
    def security(self) -> Security | None:
        """The credentials for `distributed.Client`, if this is a Dask cluster with `tls_cert`."""
        if not (self.tls_cert and self.tls_key):
            return None
        return find_engine(self.engine).security(self.tls_cert, self.tls_key, self._streams)

    def __repr__(self) -> str:
        return f"ClusterReport<name={self.name}, status={self.status}>"


def parse_cluster(raw: Mapping[str, Any], settings: Settings) -> ClusterReport:
    status, route = ClusterStatus[raw["status"].upper()], raw["dashboard_route"]
    address = find_engine(raw["engine"]).scheduler_address(settings, raw["name"])
    return from_json(
        ClusterReport,
        raw,
        status=status,
        scheduler_address=address if status is ClusterStatus.RUNNING else None,
        dashboard_link=route and settings.public_address + route,
        start_time=local_time(raw["created_at"]),
        stop_time=raw["ended_at"] and local_time(raw["ended_at"]),
        reason=parse_reason(raw["reason"]),
        groups=[_parse_group(group, raw["backend"]) for group in raw["groups"]],
        shares=[from_json(Share, share) for share in raw["shares"]],
        _raw=raw,
    )


def parse_event(raw: Mapping[str, Any]) -> Event:
    return from_json(Event, raw, time=local_time(raw["time"]))


def parse_quota(raw: Mapping[str, Any]) -> Quota:
    return from_json(Quota, raw)


def _parse_group(raw: Mapping[str, Any], home: str) -> WorkerGroup:
    bounds = raw["adaptive"] or {"minimum": None, "maximum": None}
    # The first release names no backends, and has all of a cluster on one.
    parts = [
        from_json(GroupBackend, one) for one in raw.get("backends", [{**raw, "backend": home}])
    ]
    return from_json(
        WorkerGroup, raw, problem=parse_reason(raw["problem"]), backends=parts, **bounds
    )


def describe_backends(report: ClusterReport, group: WorkerGroup) -> str | None:
    """Say where a group's workers are, unless that goes without saying."""
    if group.is_joined or [part.backend for part in group.backends] == [report.backend]:
        return None
    if len(group.backends) == 1:
        return group.backends[0].backend
    return ", then ".join(f"{p.backend} ({p.running} of {p.target})" for p in group.backends)


def parse_reason(raw: Mapping[str, Any] | None) -> Reason | None:
    return from_json(Reason, raw) if raw else None


def from_json(cls: type[_Record], raw: Mapping[str, Any], **derived: Any) -> _Record:
    """Make a `cls` from `raw` and `derived`, ignoring the keys that a newer gateway adds."""
    values = {**raw, **derived}
    return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})


def local_time(time: str) -> datetime:
    return datetime.fromisoformat(time).astimezone().replace(tzinfo=None)
