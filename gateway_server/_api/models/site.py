"""All that is not about one cluster."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from .common import PageSize, Position, Reply, Request


class Caller(Reply):
    name: str
    groups: list[str]
    admin: bool
    token: str | None
    """The id of the API token that the request came with."""


class LoginMethods(Reply):
    password: bool
    """Whether HTTP Basic is taken."""
    browser: dict[str, str]
    """Labels by name. A browser begins at `/login/{name}`."""


class NewToken(Request):
    note: str = ""
    expires_in: float | str | None = None
    """Seconds, or text such as `90 days`. By default 30 days."""
    admin: bool = False
    """Let the token act as an admin. It does not otherwise, even if you are one."""
    service: str | None = None
    """For admins: make it for the user `service:<this>`."""
    groups: Annotated[list[str], Field(max_length=100)] = Field(default_factory=list)
    """The service's groups."""
    metrics: bool = False
    """With `service`: it opens `/metrics/targets` and all schedulers' metrics, and nothing else."""


class TokensQuery(Request):
    all: bool = False
    """For admins: everybody's."""


class OwnerQuery(Request):
    owner: str
    """Your own name or, for an admin, any user's or `service:NAME`."""


class TokenReport(Reply):
    id: str
    kind: Literal["token", "session"]
    owner: str
    groups: list[str]
    admin: bool
    metrics: bool = False
    """Whether it opens only schedulers' metrics."""
    note: str
    created_at: datetime
    expires_at: datetime
    last_used_at: datetime | None
    """To five minutes."""
    ended: str | None = None
    """Why it is refused, if a change of the settings or of its owner's groups has ended it."""
    current: bool
    """Whether this request came with it, or with a session that it opened."""


class IssuedToken(TokenReport):
    token: str
    """Send it as `Authorization: Bearer <token>`. It is never shown again."""


class TokenList(Reply):
    items: list[TokenReport]


class QuotaReport(Reply):
    kind: str
    """`user`, `group` for a pool that its members share, or `backend`."""
    name: str
    limits: dict[str, int | float]
    """By any of clusters, workers, cores, memory (in bytes) and gpus."""
    used: dict[str, int | float]


class QuotaList(Reply):
    items: list[QuotaReport]


class Drain(Request):
    reason: str = ""
    stop: bool = False
    """Stop its clusters too."""


class DrainReport(Reply):
    reason: str
    by: str
    since: datetime


class WarmPoolReport(Reply):
    name: str
    size: int
    """The schedulers and workers that it is to keep at this time of day."""
    ready: int


class BackendReport(Reply):
    name: str
    kind: str
    allowed_groups: list[str]
    """Empty if it is for everybody."""
    clusters: int
    drain: DrainReport | None
    price: dict[str, float] | None
    """What an hour costs of one `core`, one GiB of `memory` and one `gpu`. Null if it is free."""
    warm_pools: list[WarmPoolReport]


class BackendList(Reply):
    items: list[BackendReport]


class UsageQuery(Request):
    by: str = "user"
    """Any of user, group, backend, day, week, month, year and `tag:NAME`, separated by commas."""
    since: date | None = None
    """The first day, in UTC. By default so that 30 days are covered."""
    until: date | None = None
    """The last day. By default today."""
    user: str | None = None
    """By default your own usage or, for an admin, everybody's."""
    format: Literal["json", "csv"] = "json"


class UsageReport(Reply):
    since: date
    until: date
    items: list[dict[str, str | float]]
    """Each has what `by` names, `core_hours`, `memory_gib_hours` and `gpu_hours`. If the site has
    prices, it has `cost` too."""
    currency: str | None


class AuditQuery(Request):
    user: str | None = None
    """What they did, and what was done to their things. By default you or, for an admin, all."""
    user_contains: str = ""
    """Only where the actor's or the owner's name has this text in it, in any letter case."""
    cluster: str | None = None
    """A cluster's name or alias."""
    since: datetime | None = None
    """Only from this date or time on. Without an offset, it is in UTC."""
    before: datetime | None = None
    """Only before this date or time."""
    limit: PageSize = 100
    cursor: Position | None = None
    """The `next` of the page before."""


class AuditReport(Reply):
    id: int
    time: datetime
    actor: str | None
    """Null for the gateway itself."""
    action: str
    message: str
    owner: str | None
    cluster: str | None
    alias: str | None
    """The cluster's alias."""
    cluster_exists: bool
    """Whether the gateway still keeps the cluster's record."""
    request_id: str | None


class AuditPage(Reply):
    items: list[AuditReport]
    next: int | None
