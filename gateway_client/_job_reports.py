"""What the gateway says about a job."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from ._cost import Cost, cost_in
from ._reason import Reason
from ._reports import from_json, local_time, parse_reason


class JobStatus(StrEnum):
    """The stage of a job's life. Each equals its name in lower case, such as `"done"`.

    Attributes:
        WAITING: The job waits for other jobs, for quota, for its cluster or driver, or to retry.
        RUNNING: The program has started.
        DONE: The program exited with 0.
        FAILED: The job failed, and will not be tried again.
        STOPPED: Somebody stopped the job, and all its processes have ended. Or it was skipped.
    """

    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"


@dataclass(frozen=True, slots=True, kw_only=True)
class Attempt:
    """One try at running a job. Times are local.

    Attributes:
        cluster: The name of the cluster that the attempt used, or None if the job has none.
        created_at: When the attempt began.
        started_at: When the program started, or None if it has not.
        ended_at: When the attempt ended, or None if it has not.
        exit_code: The program's exit code, if it is known. A signal gives a negative one.
        reason: Why the attempt ended, if it has.
    """

    cluster: str | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    exit_code: int | None
    reason: Reason | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemCounts:
    """How many of a map's items are in each state.

    Attributes:
        total: All of them, or None while they are still to come from another job's result.
        waiting: Those that no driver has taken.
        running: Those that a driver has taken.
        done: Those that have succeeded.
        failed: Those that have failed.
    """

    total: int | None
    waiting: int
    running: int
    done: int
    failed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One job of a pipeline.

    Attributes:
        name: Its name in the pipeline's file.
        job: Its id, for `Gateway.get_job`.
        status: The stage of its life.
        after: The names of the steps that it waits for.
        run_if: Whether it runs when those are `done`, when one has `failed`, or `always`.
    """

    name: str
    job: str
    status: JobStatus
    after: list[str]
    run_if: str


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class JobReport:
    """A job's state at one moment. It does not change afterwards. Times are local.

    Attributes:
        id: The job's id, which is unique among its owner's jobs.
        owner: The user who submitted it.
        title: What lists show.
        backend: The name of the backend on which it runs.
        engine: What its cluster runs, such as `dask` or `spark`.
        status: The stage of its life.
        after: The ids of the jobs that must be done before it starts.
        created_at: When it was submitted.
        ended_at: When it ended, or None if it has not.
        waiting: What it is waiting for, if it is.
        cluster: The name of the latest attempt's cluster, if there has been an attempt.
        exit_code: The program's exit code, once the job has ended. A signal gives a negative one.
        reason: Why the job ended, if it has.
        attempts: Its attempts, oldest first. Each driver of a map is one.
    """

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

    # These are read from `_raw`, since pickles of the first release have just the fields above.

    @property
    def items(self) -> ItemCounts | None:
        """For a map, its items by state."""
        return from_json(ItemCounts, raw) if (raw := self._raw.get("items")) else None

    @property
    def steps(self) -> list[Step]:
        """For a pipeline, its jobs. Each comes after those that it waits for."""
        steps = self._raw.get("steps", ())
        return [from_json(Step, raw, status=JobStatus(raw["status"])) for raw in steps]

    @property
    def place(self) -> int | None:
        """Its place in line, from 1, while it waits for room."""
        return self._raw.get("place")

    @property
    def tags(self) -> dict[str, str]:
        """Its tags, by name."""
        return dict(self._raw.get("tags", {}))

    @property
    def cost(self) -> Cost | None:
        """What it has cost so far, or None if the site has no prices."""
        return cost_in(self._raw)

    @property
    def output_warning(self) -> str | None:
        """Which of its outputs matched nothing, or could not be kept."""
        return self._raw.get("output_warning")

    @property
    def schedule(self) -> str | None:
        """The name of the schedule that submitted it, if one did."""
        return self._raw.get("schedule")

    @property
    def tick(self) -> datetime | None:
        """The time for which that did, with the offset of the schedule's time zone."""
        return datetime.fromisoformat(text) if (text := self._raw.get("tick")) else None

    def __repr__(self) -> str:
        return f"JobReport<id={self.id}, status={self.status}>"


def parse_job(raw: Mapping[str, Any]) -> JobReport:
    attempts = [from_json(Attempt, one, **_times_and_reason(one)) for one in raw["attempts"]]
    status = JobStatus(raw["status"])
    return from_json(
        JobReport, raw, status=status, attempts=attempts, _raw=raw, **_times_and_reason(raw)
    )


def _times_and_reason(raw: Mapping[str, Any]) -> dict[str, Any]:
    times = {name: local_time(text) for name, text in raw.items() if name.endswith("_at") and text}
    return {**times, "reason": parse_reason(raw["reason"])}
