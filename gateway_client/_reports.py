"""What the gateway says about a cluster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import IntEnum
from typing import TYPE_CHECKING, Any, TypeVar

from ._settings import Settings

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from distributed import Security

    from ._transport.streams import Streams

_Record = TypeVar("_Record", bound="DataclassInstance")


class ClusterStatus(IntEnum):
    PENDING = 1
    RUNNING = 2
    STOPPING = 3
    STOPPED = 4
    FAILED = 5

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True, kw_only=True)
class Reason:
    """Why a cluster or worker ended."""

    code: str
    message: str
    failure: bool
    member: str | None
    exit_status: int | None
    log_tail: str | None

    def __str__(self) -> str:
        tail = f"\nIts last output:\n{self.log_tail.rstrip()}" if self.log_tail else ""
        return self.message + tail


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One line of a cluster's history."""

    sequence: int
    time: datetime
    level: str
    code: str
    message: str
    member: str | None

    def __str__(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S} {self.level:<7} {self.message}"


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkerGroup:
    """Workers of one shape. `minimum` and `maximum` are None unless it adapts."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """`kind` is `user` or `group`, and `access` is `view` or `use`."""

    kind: str
    name: str
    access: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Quota:
    """The limits of a `user`, `group` or `backend`, and what is used of them."""

    kind: str
    name: str
    limits: dict[str, float]
    used: dict[str, float]


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ClusterReport:
    """A cluster at one moment. Times are local."""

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
    def security(self) -> Security | None:
        """For `distributed.Client`. Given for a running cluster that was asked for by name."""
        if not (self.tls_cert and self.tls_key and self.engine == "dask"):
            return None
        from ._comm import security

        return security(self.tls_cert, self.tls_key, self._streams)

    def __repr__(self) -> str:
        return f"ClusterReport<name={self.name}, status={self.status}>"


def cluster_report(raw: Mapping[str, Any], settings: Settings) -> ClusterReport:
    status, route = ClusterStatus[raw["status"].upper()], raw["dashboard_route"]
    has_scheduler = status is ClusterStatus.RUNNING and raw["engine"] == "dask"
    return record(
        ClusterReport,
        raw,
        status=status,
        scheduler_address=settings.scheduler_address(raw["name"]) if has_scheduler else None,
        dashboard_link=route and settings.public_address + route,
        start_time=local_time(raw["created_at"]),
        stop_time=raw["ended_at"] and local_time(raw["ended_at"]),
        reason=reason_of(raw["reason"]),
        groups=[_group(group) for group in raw["groups"]],
        shares=[record(Share, share) for share in raw["shares"]],
        _raw=raw,
    )


def event(raw: Mapping[str, Any]) -> Event:
    return record(Event, raw, time=local_time(raw["time"]))


def quota(raw: Mapping[str, Any]) -> Quota:
    return record(Quota, raw)


def _group(raw: Mapping[str, Any]) -> WorkerGroup:
    bounds = raw["adaptive"] or {"minimum": None, "maximum": None}
    return record(WorkerGroup, raw, problem=reason_of(raw["problem"]), **bounds)


def reason_of(raw: Mapping[str, Any] | None) -> Reason | None:
    return record(Reason, raw) if raw else None


def record(cls: type[_Record], raw: Mapping[str, Any], **derived: Any) -> _Record:
    """Keys that a newer gateway adds are passed over."""
    values = {**raw, **derived}
    return cls(**{f.name: values[f.name] for f in fields(cls) if f.name in values})


def local_time(time: str) -> datetime:
    return datetime.fromisoformat(time).astimezone().replace(tzinfo=None)
