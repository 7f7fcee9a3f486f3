"""Clusters, with their members and events."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from ..._model import Level, Phase, Right, Status
from ..._services import CreateRequest, GroupRequest
from .common import AS_DURATION, Count, Cursor, PageSize, Position, Reply, Request
from .costs import CostReport, NewTags
from .engines import ClusterEngine
from .secrets import WithSecrets
from .software import NewSoftware, SoftwareReport


class NewGroup(Request):
    options: dict[str, Any] = Field(default_factory=dict)
    """Where this group's differ from the cluster's. `backend` may be a list to fill in order."""
    workers: Count = 0


class Create(WithSecrets, ClusterEngine):
    options: dict[str, Any] = Field(default_factory=dict)
    """Values for the fields of `GET /options`. The rest take their defaults."""
    alias: str | None = None
    """A name of your choice. If a cluster of yours has it and is not stopped, you get that one."""
    workers: Count = 0
    groups: dict[str, NewGroup] = Field(default_factory=dict)
    """Kinds of workers, by name. Without any, there is one called `default`."""
    lease: bool = False
    """Stop the cluster unless `PUT .../lease` keeps coming."""
    software: NewSoftware | None = None
    wait_in_line: bool = False
    """If it does not fit with all its workers, stay `pending` until it does."""
    tags: NewTags = Field(default_factory=dict)
    """Such as `{"project": "apollo"}`, by which usage can be split. Letter case does not count."""

    def request(self) -> CreateRequest:
        return CreateRequest(
            self.options,
            self.alias,
            self.workers,
            self.lease,
            {name: GroupRequest(one.options, one.workers) for name, one in self.groups.items()},
            self.engine,
            self.all_engine_arguments(),
            self.software.request() if self.software else None,
            self.secret_uses(),
            self.wait_in_line,
            self.tags,
        )


class Scale(Request):
    count: Count | None = None
    cores: float | str | None = None
    """Instead of `count`: enough workers to have this many together."""
    memory: float | str | None = None
    """The same, as bytes or text such as `200 GB`."""
    group: str | None = None
    """By default the first."""
    wait_in_line: bool = False
    """Get the workers for which a quota has no room now, as room comes free."""


class SoftwareChangeQuery(Request):
    wait_in_line: bool = False
    """If a quota has no room for the build, let it wait instead of refusing."""


class Adapt(Request):
    minimum: Count | None = None
    maximum: Count | None = None
    """Null means as many as the caps allow."""
    active: bool = True
    group: str | None = None
    """By default the first."""


class OptionsQuery(Request):
    backend: str | None = None
    """Describe this backend's options, instead of those of all backends together."""


class ListQuery(Request):
    scope: Literal["mine", "shared", "all"] = "mine"
    """`shared` is those that are shared with you. `all` is for admins."""
    owner: str | None = None
    """Only this user's. For admins, it implies `all`."""
    owner_contains: str = ""
    """Only those whose owner's name has this text in it, in any letter case."""
    status: str = "pending,running"
    """Statuses, separated by commas, or `all`."""
    limit: PageSize = 100
    cursor: Cursor | None = None
    """The `next` of the page before."""


class WatchQuery(Request):
    after: Position | None = None
    """Hold the reply until the `revision` is past this, or it has ended."""
    wait: Annotated[float, Field(ge=0, le=60), AS_DURATION] = 20
    """The longest hold, in seconds or as text such as `1m`."""


class StreamQuery(Request):
    after: Position = 0
    """Only events whose `sequence` is past this."""


class EventsQuery(StreamQuery):
    limit: PageSize = 1000


class BuildLogQuery(Request):
    tail: Position | None = None
    """Only this many of the last lines."""
    follow: bool = False
    """Keep sending output until the member ends."""


class LogQuery(BuildLogQuery):
    member: str = "scheduler"


class ResumeQuery(Request):
    resume: bool = False
    """Fail with 410 if the stream does not exist, instead of opening it."""


class StopQuery(Request):
    reason: str | None = None
    """The owner reads it."""


class Grantee(Request):
    """One of the two."""

    user: str | None = None
    group: str | None = None


class NewShare(Grantee):
    access: Literal["view", "use"] = "view"
    """`use` lets them run code as the owner, with credentials that only a stop revokes."""


class ShareReport(Reply):
    kind: Literal["user", "group"]
    name: str
    access: Literal["view", "use"]


class OptionFields(Reply):
    fields: list[dict[str, Any]]
    """Each has `field`, `label`, `default` and `spec`."""


class ReasonReport(Reply):
    code: str
    message: str
    failure: bool
    member: str | None
    exit_status: int | None
    """Negative for a signal."""
    log_tail: str | None
    """Given for failures, when one cluster is asked for."""


class NoticeReport(Reply):
    code: str
    message: str


class Bounds(Reply):
    minimum: int
    maximum: int


class PartReport(Reply):
    backend: str
    """It is `(joined)` for workers that users have joined from their own machines."""
    target: int
    running: int


class GroupReport(Reply):
    name: str
    backends: list[PartReport]
    """In the order in which they fill. The sizes below are those on the first."""
    cores: float
    memory: int
    gpus: int
    processes: int
    threads: int
    """Of each process."""
    resources: dict[str, float]
    """What tasks can ask each process for."""
    target: int
    awaited: int
    """How many more workers it waits in line for, unless it adapts."""
    place: int | None
    """Its place in line, from 1."""
    limit: int
    """The most workers that the caps allow."""
    adaptive: Bounds | None
    running: int
    starting: int
    waiting: str | None
    """Why a worker has not started yet: what the backend says, or what it is in line for."""
    problem: ReasonReport | None
    """Why the latest worker failed to start, until one succeeds."""
    failing: bool
    """Whether workers have failed to start several times in a row."""
    limited: str | None
    """The quota that holds an adaptive group below what its load asks for."""


class ClusterReport(Reply):
    name: str
    alias: str | None
    owner: str
    backend: str
    engine: str
    job: str | None
    """The id of the job that it was made for."""
    status: Status
    revision: int
    options: dict[str, Any]
    """Empty for those who may only view the cluster, since options can hold secrets."""
    rights: list[Right]
    """What you may do with it."""
    shares: list[ShareReport]
    created_at: datetime
    running_at: datetime | None
    ended_at: datetime | None
    waiting: str | None
    """Why the scheduler has not started yet, if known."""
    place: int | None
    """Its place in line, from 1, while the whole cluster waits for room."""
    reason: ReasonReport | None
    """Why the cluster is stopping or has ended."""
    notice: NoticeReport | None
    """That the cluster will soon stop, or why its work is waiting."""
    dashboard_route: str | None
    """Append it to the gateway's address. Whoever has the link can view the dashboard."""
    versions: dict[str, str]
    lease_timeout: float | None
    """Seconds after its last renewal at which the lease ends; null if there is no lease."""
    groups: list[GroupReport]
    software: SoftwareReport | None
    """Null if the cluster has only what the site provides."""
    secrets: list[str]
    """The names of the secrets that its members have."""
    tags: dict[str, str]
    cost: CostReport | None
    """Null if the site has no prices."""


class ChangeReport(ClusterReport):
    warning: str | None
    """How the result differs from what was asked for."""


class SoftwareChangeReport(ClusterReport):
    awaited_build: str | None
    """The id of a build that must be ready before the request is repeated."""


class ClusterPage(Reply):
    items: list[ClusterReport]
    next: str | None


class TlsCredentials(Reply):
    ca: str
    certificate: str
    key: str
    server_name: str
    """Send this as the SNI to reach the scheduler through the gateway."""
    resume_timeout: float
    """Seconds for which a broken stream to the scheduler can be resumed."""


class MemberReport(Reply):
    name: str
    id: str
    """What the backend and Dask call it."""
    group: str | None
    backend: str
    host: str | None
    """The machine that it runs on, if that is known."""
    phase: Phase
    created_at: datetime
    waiting: str | None
    reason: ReasonReport | None


class MemberList(Reply):
    items: list[MemberReport]


class EventReport(Reply):
    sequence: int
    time: datetime
    level: Level
    code: str
    message: str
    member: str | None
    actor: str | None
    """Who asked for it, if anybody did."""


class EventPage(Reply):
    items: list[EventReport]
    next: int | None
    """Pass it as `after` for the next page."""
