"""What the gateway says about a schedule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ._reports import from_json, local_time


@dataclass(frozen=True, slots=True, kw_only=True)
class Tick:
    """What has become of one of a schedule's times.

    Attributes:
        tick: The time, with the offset of the schedule's time zone.
        outcome: `started`, `skipped`, `missed` or `refused`.
        job: The id of the job that was submitted, if one was.
        status: That job's status, unless it has been deleted.
        note: Why no job was submitted, or who asked for one.
    """

    tick: datetime
    outcome: str
    job: str | None
    status: str | None
    note: str | None


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class ScheduleReport:
    """A schedule's state at one moment. It does not change afterwards.

    Attributes:
        name: The schedule's name, which is unique among its owner's.
        owner: The user in whose name it submits jobs.
        title: The title of those jobs.
        cron: When it ticks.
        timezone: The time zone of `cron`.
        overlap: What a tick does while an earlier run has not ended.
        missed: Which ticks run that were missed in an outage.
        created_at: When it was made, in local time.
        paused: Who paused it, or None if it is not paused.
        notify: The mail addresses, and the hosts of the webhooks, that are told of its jobs.
        next_ticks: Its next five times. A list of schedules gives only the first.
        queued: How many ticks wait for their turn.
        history: Its latest 100 ticks, newest first. A list of schedules gives only the first.
    """

    name: str
    owner: str
    title: str
    cron: str
    timezone: str
    overlap: str
    missed: str
    created_at: datetime
    paused: str | None
    notify: list[str]
    next_ticks: list[datetime]
    queued: int
    history: list[Tick]
    _raw: Mapping[str, Any] = field(compare=False)

    def __repr__(self) -> str:
        return f"ScheduleReport<name={self.name}, cron={self.cron!r}>"


def parse_schedule(raw: Mapping[str, Any]) -> ScheduleReport:
    history = [from_json(Tick, t, tick=datetime.fromisoformat(t["tick"])) for t in raw["history"]]
    return from_json(
        ScheduleReport,
        raw,
        created_at=local_time(raw["created_at"]),
        next_ticks=list(map(datetime.fromisoformat, raw["next_ticks"])),
        history=history,
        _raw=raw,
    )


def describe_tick(tick: datetime) -> str:
    return f"{tick:%a %Y-%m-%d %H:%M}" + (f":{tick:%S}" if tick.second else "") + f" {tick:%z}"


def describe_next_ticks(report: ScheduleReport) -> str:
    if report.paused:
        return f"The schedule {report.name} does not tick. {report.paused}"
    times = "".join(f"\n  {describe_tick(tick)}" for tick in report.next_ticks)
    return f"The schedule {report.name} runs next at these times ({report.timezone}):{times}"
