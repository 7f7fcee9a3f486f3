"""What clusters and jobs have really used, and the admins' overview."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from .common import Reply, Request
from .jobs import JobQuery


class JobUseQuery(JobQuery):
    attempt: Annotated[int, Field(ge=1)] | None = None
    """Which attempt, or which driver of a map, counted from 1. By default the latest."""


class HistoryReport(Reply):
    began_at: datetime
    series: dict[str, list[float | None]]
    """Each has a value for each of up to 120 samples, and is left out if it was never measured.

    `seconds` is a sample's length, and `finished` the tasks that ended in it. `memory` and
    `spilled` are the most bytes at one time. The others are averages: `cpu` in use of the `cores`
    held, `gpu` in use of the `gpus` measured, `memory_limit`, `running` and `waiting` tasks,
    `workers`, and `idle` for the workers at times when the cluster had no task.
    """


class UseReport(Reply):
    workers: HistoryReport | None
    """Of all together. A job has it only for a cluster of its own."""
    driver: HistoryReport | None
    advice: list[str]
    """What would have served better, once the cluster has stopped or the job is done."""


class OverviewQuery(Request):
    days: Annotated[int, Field(ge=1, le=366)] = 7
    """How far back waste and failures are counted, as long as their records are kept."""


class BackendLoadReport(Reply):
    name: str
    capacity: dict[str, int | float]
    """Its quota, if it has one."""
    held: dict[str, int | float]
    cpu: float
    """The cores that workers and drivers keep busy, by their latest readings."""
    memory: float
    waiting: int
    """How many requests wait in line."""
    waiting_cores: float


class WasteReport(Reply):
    name: str
    alias: str | None
    owner: str
    status: str
    unused_core_hours: float
    unused_memory_gib_hours: float
    advice: list[str]


class FailureReport(Reply):
    kind: str
    """`cluster`, `job` or `worker`."""
    code: str
    count: int
    example: str


class OverviewReport(Reply):
    backends: list[BackendLoadReport]
    wasteful: list[WasteReport]
    failures: list[FailureReport]
