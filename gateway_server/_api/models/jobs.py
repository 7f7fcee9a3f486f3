from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from ..._model import JobStatus, ResultFormat
from .clusters import NewGroup, ReasonReport, WatchQuery
from .common import Count, Cursor, PageSize, Position, Reply, Request
from .engines import JobEngine
from .uploads import Sha256

_Retries = Annotated[int, Field(ge=0, le=100)]


class ResultArgument(Request):
    result_of: str
    """The id of a job of yours. This one waits for it."""


class NewJob(JobEngine):
    """Give one of `script`, `command` and `callable`."""

    id: str | None = None
    """If a job of yours has it, you get that one, and nothing runs again."""
    title: str | None = None
    """What lists show. By default the script or command."""
    script: str | None = None
    """The name of one of `files` or, for Spark, a URL."""
    command: list[str] | None = None
    callable: str | None = None
    """In base64: a line such as `3.11`, and a pickle of `(function, args, kwargs)` in which the
    persistent ids are those of `after`."""
    uploaded_callable: Sha256 | None = None
    """Instead of `callable`: the SHA-256 of a finished upload of the same content."""
    arguments: list[str | ResultArgument] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)
    """Contents in base64, by their paths in the driver's working directory."""
    uploaded_files: dict[str, Sha256] = Field(default_factory=dict)
    """More files, as the SHA-256 of finished uploads of yours. They arrive byte for byte."""
    py_files: list[str] = Field(default_factory=list)
    """Those of `files` that workers can import too."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """For the program. Workers have that of their cluster."""
    after: list[str] = Field(default_factory=list)
    """Ids of your jobs that must be done first."""
    cluster: str | None = None
    """The name or alias of one that exists. By default each attempt gets a new one."""
    options: dict[str, Any] = Field(default_factory=dict)
    """As for a cluster. With `driver_` in place of `worker_`, or in front, one is the driver's."""
    workers: Count | None = None
    """By default 1, or 0 with `max_workers`."""
    max_workers: Count | None = None
    """Adapt between `workers` and this."""
    groups: dict[str, NewGroup] = Field(default_factory=dict)
    time_limit: float | str = 0
    """For each run of the program, in seconds or as text. 0 means none."""
    retries: _Retries = 0
    """How often to try again after the program has started and failed."""
    retry_interval: float | str = 5
    submit_retries: _Retries = 0
    """How often to try again after its cluster or driver has failed to start."""
    submit_retry_interval: float | str = 5


class JobQuery(Request):
    owner: str | None = None
    """For admins: whose job it is."""


class JobWatchQuery(JobQuery, WatchQuery):
    pass


class JobStopQuery(JobQuery):
    reason: str | None = None
    """The owner reads it."""


class JobLogQuery(JobQuery):
    attempt: Annotated[int, Field(ge=1)] | None = None
    """By default the latest."""
    tail: Position | None = None
    follow: bool = False
    """Keep sending output until the job ends, or the attempt if one is given."""


class JobListQuery(JobQuery):
    scope: Literal["mine", "all"] = "mine"
    status: str = "all"
    """Statuses, separated by commas."""
    limit: PageSize = 100
    cursor: Cursor | None = None


class AttemptReport(Reply):
    cluster: str
    created_at: datetime
    started_at: datetime | None
    """When the program started. If it never did, the submission failed."""
    ended_at: datetime | None
    exit_code: int | None
    reason: ReasonReport | None


class ResultReport(Reply):
    format: ResultFormat
    size: int


class JobReport(Reply):
    id: str
    owner: str
    title: str
    backend: str
    engine: str
    status: JobStatus
    revision: int
    after: list[str]
    created_at: datetime
    ended_at: datetime | None
    waiting: str | None
    """What it waits for."""
    cluster: str | None
    """That of the latest attempt."""
    exit_code: int | None
    """Of the program, once the job has ended. Negative for a signal."""
    reason: ReasonReport | None
    """Why it has ended."""
    result: ResultReport | None
    attempts: list[AttemptReport]


class SubmitReport(JobReport):
    warning: str | None
    """For example, that the id led to a job that has ended, or that differs from the request."""


class JobPage(Reply):
    items: list[JobReport]
    next: str | None
