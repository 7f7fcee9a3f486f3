import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ..._model import JobStatus, Outcome, ResultFormat, RunIf
from .clusters import NewGroup, ReasonReport, WatchQuery
from .common import Count, Cursor, PageSize, Position, Reply, Request
from .costs import CostReport, NewTags
from .engines import JobEngine
from .secrets import WithSecrets
from .software import NewSoftware
from .uploads import Sha256

_Retries = Annotated[int, Field(ge=0, le=100)]


def _finite(value: object) -> object:
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise ValueError("cannot hold infinity or NaN, which JSON lacks. Give it as text") from None
    return value


class ResultArgument(Request):
    result_of: str
    """The id of one of your jobs. The new job waits for it, and gets its result as an argument."""


class NewMap(Request):
    """Give one of `items`, `result_of` and `count`."""

    items: Annotated[list[Any] | None, AfterValidator(_finite)] = None
    """A script or command gets its item as a last argument, and a callable as its first."""
    result_of: str | None = None
    """The id of one of your jobs, whose result is the list of items."""
    count: Count | None = None
    """For a callable whose pickle is followed by a second one, of the list of items."""
    max_running: Annotated[int, Field(ge=1)] | None = None
    """How many items may run at once. By default 10."""


class NewOutputsOf(Request):
    job: str
    directory: str = ""
    """Where its outputs go. By default the working directory itself."""


class NewStep(WithSecrets, JobEngine):
    """A job of a pipeline. Where a field takes the ids of jobs, give the names of steps."""

    title: str | None = None
    """The job's name in lists. By default it is the script or the command."""
    script: str | None = None
    """The name of one of `files`, which may be a notebook, or for Spark a URL."""
    command: list[str] | None = None
    arguments: list[str | ResultArgument] = Field(default_factory=list)
    py_files: list[str] = Field(default_factory=list)
    """The names of the job's files that workers can import too."""
    software: NewSoftware | None = None
    """For the program, and for the job's own cluster."""
    environment: dict[str, Any] = Field(default_factory=dict)
    """Environment variables for the program. Workers have those of their cluster instead."""
    after: list[str] = Field(default_factory=list)
    """Ids of your jobs that must be done first."""
    run_if: RunIf | None = None
    """Whether it runs if all jobs that it waits for are `done`, if one has `failed`, or `always`
    once they have ended. By default `done`."""
    cluster: str | Literal[False] | None = None
    """The name or alias of a running cluster, or false for none. By default each attempt gets a
    new cluster, but a map gets none unless it asks for workers or an engine."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The cluster's options. To set one for the driver, write `driver_memory` for
    `worker_memory`, or `driver_queue` for `queue`."""
    workers: Count | None = None
    """How many workers the job's own cluster has. By default 1, or 0 with `max_workers`."""
    max_workers: Count | None = None
    """Let the job's own cluster adapt between `workers` and this many workers."""
    groups: dict[str, NewGroup] = Field(default_factory=dict)
    priority: Annotated[int, Field(ge=-1000, le=1000)] = 0
    """Among your own jobs that wait for room, the highest goes first."""
    tags: NewTags = Field(default_factory=dict)
    """As for a cluster. A pipeline's steps get its tags too."""
    time_limit: float | str = 0
    """How long each run of the program may take, in seconds or as text. 0 means no limit."""
    retries: _Retries = 0
    """How often to try again after the program has started and failed."""
    retry_interval: float | str = 5
    submit_retries: _Retries = 0
    """How often to try again after its cluster or driver has failed to start."""
    submit_retry_interval: float | str = 5
    outputs: Annotated[list[str], Field(max_length=100)] = Field(default_factory=list)
    """Files, directories or patterns in the working directory, to keep when the program ends."""
    outputs_of: list[NewOutputsOf] = Field(default_factory=list)
    """Jobs to wait for, whose outputs become files of this one."""
    parameters: Annotated[dict[str, Any], AfterValidator(_finite)] = Field(default_factory=dict)
    """For a notebook: values that replace those of its cell with the tag `parameters`."""
    map: NewMap | None = None
    """Run the program once for each of these items."""
    notify: list[str] = Field(default_factory=list)
    """Mail addresses and webhooks' URLs, to tell how the job has ended."""
    notify_on: list[Outcome] = Field(default_factory=list)
    """The outcomes to tell of. By default `failed`."""


class NewJob(NewStep):
    """Give one of `script`, `command`, `callable` and `steps`."""

    id: str | None = None
    """If you already have a job with this id, you get that job, and nothing runs again."""
    callable: str | None = None
    """In base64: a line such as `3.11`, and a pickle of `(function, args, kwargs)` in which the
    persistent ids are those of `after`."""
    uploaded_callable: Sha256 | None = None
    """Instead of `callable`: the SHA-256 of a finished upload of the same content."""
    files: dict[str, str] = Field(default_factory=dict)
    """Contents in base64, by their paths in the driver's working directory."""
    uploaded_files: dict[str, Sha256] = Field(default_factory=dict)
    """More files, as the SHA-256 of finished uploads of yours. They arrive byte for byte."""
    steps: dict[str, NewStep] = Field(default_factory=dict)
    """The jobs of a pipeline, by name. Each gets all of the files. Beside them, give only `id`,
    `title`, `tags`, `notify` and `notify_on`."""


class JobQuery(Request):
    owner: str | None = None
    """For admins: whose job it is."""


class JobWatchQuery(JobQuery, WatchQuery):
    pass


class JobStopQuery(JobQuery):
    reason: str | None = None
    """Why you stop the job. Its owner sees this text."""


class JobRetryQuery(JobQuery):
    revision: Position | None = None
    """That of the report you saw. A request with it is safe to repeat."""


class JobLogQuery(JobQuery):
    attempt: Annotated[int, Field(ge=1)] | None = None
    """Which attempt, counted from 1. By default the latest."""
    tail: Position | None = None
    follow: bool = False
    """Keep sending output until the job ends, or the attempt if one is given."""


class JobListQuery(JobQuery):
    scope: Literal["mine", "all"] = "mine"
    owner_contains: str = ""
    """Only those whose owner's name has this text in it, in any letter case."""
    status: str = "all"
    """Statuses, separated by commas."""
    limit: PageSize = 100
    cursor: Cursor | None = None


class AttemptReport(Reply):
    cluster: str | None
    created_at: datetime
    started_at: datetime | None
    """When the program started. If it never did, the submission failed."""
    ended_at: datetime | None
    exit_code: int | None
    reason: ReasonReport | None


class ResultReport(Reply):
    format: ResultFormat
    size: int


class ItemCounts(Reply):
    total: int | None
    """Null until the job whose result has the items is done, and a driver has counted them."""
    waiting: int
    running: int
    done: int
    failed: int


class StepReport(Reply):
    name: str
    job: str
    status: JobStatus
    after: list[str]
    """The names of the steps that it waits for."""
    run_if: RunIf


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
    """What the job is waiting for, if it is waiting."""
    place: int | None
    """Its place in line, from 1, while it waits for room."""
    priority: int
    tags: dict[str, str]
    cost: CostReport | None
    """Of its drivers and its own clusters. Null if the site has no prices."""
    cluster: str | None
    """The cluster of the latest attempt."""
    exit_code: int | None
    """The program's exit code, once the job has ended. It is negative if a signal ended it."""
    reason: ReasonReport | None
    """Why the job has ended."""
    result: ResultReport | None
    attempts: list[AttemptReport]
    """Each driver of a map is one."""
    secrets: list[str]
    """The names of the secrets that it gets."""
    outputs: list[str]
    """The patterns of what it keeps."""
    output_warning: str | None
    """Which of those matched nothing, or could not be kept."""
    items: ItemCounts | None
    """Only a map has them."""
    steps: list[StepReport]
    """Only a pipeline has any. Each comes after those that it waits for."""
    pipeline: str | None
    """The id of the job of which this one is a step."""
    schedule: str | None
    """The name of the schedule that submitted it."""
    tick: datetime | None
    """The time for which it did."""


class SubmitReport(JobReport):
    warning: str | None
    """Something that you should know, such as that the id led to a job that has already ended."""


class JobPage(Reply):
    items: list[JobReport]
    next: str | None
