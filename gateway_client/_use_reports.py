"""What the gateway says about true use and budgets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ._reports import local_time


@dataclass(frozen=True, slots=True, kw_only=True)
class UseHistory:
    """What a cluster's workers together, or a job's driver, have used, in up to 120 samples.

    Attributes:
        began_at: When the first sample began, in local time.
        series: Lists with a value or None for each sample, ready for `pandas.DataFrame`. `seconds`
            is a sample's length, and `finished` the tasks that ended in it. `memory` and `spilled`
            are the most bytes at one time. The others are averages: `cpu` in use of the `cores`
            held, `gpu` in use of the `gpus` measured, `memory_limit`, `running` and `waiting`
            tasks, `workers`, and `idle` for the workers at times when the cluster had no task.
            What was never measured is left out.
    """

    began_at: datetime
    series: dict[str, list[float | None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class UseReport:
    """What a cluster or job has really used, beside what it held.

    Attributes:
        workers: That of the workers, if they have been measured. A job has it only for a cluster
            of its own.
        driver: That of a job's driver.
        advice: Sentences on what would have served better, once the cluster has stopped or the job
            is done. There are none where the numbers leave doubt.
    """

    workers: UseHistory | None
    driver: UseHistory | None
    advice: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """A limit on what a user, a group or a tag may cost in a calendar month, in UTC.

    Attributes:
        kind: `user`, `group` or `tag`.
        name: That of the user or group, or the tag as `name=value`.
        amount: The limit.
        spent: What this month has cost so far.
        currency: The currency of both.
        state: `open`, `warning` past the admin's threshold, or `spent`.
        stop_running: Whether running work is stopped when it is spent.
    """

    kind: str
    name: str
    amount: float
    spent: float
    currency: str
    state: str
    stop_running: bool


def parse_use(raw: Mapping[str, Any]) -> UseReport:
    workers, driver = (
        one and UseHistory(began_at=local_time(one["began_at"]), series=one["series"])
        for one in (raw["workers"], raw["driver"])
    )
    return UseReport(workers=workers, driver=driver, advice=raw["advice"])
