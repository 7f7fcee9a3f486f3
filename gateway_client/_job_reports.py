"""What the gateway says about a job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from ._reports import Reason, local_time, reason_of, record


class JobStatus(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One try at a job. `started_at` is None if its program never started."""

    cluster: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    reason: Reason | None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class JobReport:
    """A job at one moment. Times are local."""

    id: str
    owner: str
    title: str
    backend: str
    engine: str
    status: JobStatus
    after: list[str]
    created_at: datetime
    ended_at: datetime | None
    waiting: str | None
    cluster: str | None
    exit_code: int | None
    reason: Reason | None
    attempts: list[Attempt]
    _raw: Mapping[str, Any] = field(compare=False)

    def __repr__(self) -> str:
        return f"JobReport<id={self.id}, status={self.status}>"


def job_report(raw: Mapping[str, Any]) -> JobReport:
    attempts = [record(Attempt, one, **_parsed(one)) for one in raw["attempts"]]
    status = JobStatus(raw["status"])
    return record(JobReport, raw, status=status, attempts=attempts, _raw=raw, **_parsed(raw))


def _parsed(raw: Mapping[str, Any]) -> dict[str, Any]:
    times = {name: local_time(text) for name, text in raw.items() if name.endswith("_at") and text}
    return {**times, "reason": reason_of(raw["reason"])}
