from datetime import datetime
from typing import Literal

from ..._model import JobStatus, Missed, Overlap
from .common import Reply, Request
from .jobs import NewJob


class NewSchedule(NewJob):
    """The fields of a job, but for `id`, and when to submit it."""

    name: str
    cron: str
    """Five fields, such as `0 2 * * *`, a word such as `@daily`, or a period as in `@every 2h`."""
    timezone: str | None = None
    """Such as `Europe/Berlin`. By default UTC."""
    overlap: Overlap = "skip"
    """What a tick does while an earlier run has not ended."""
    missed: Missed = "latest"
    """Which of the ticks run that the gateway comes to more than a minute late."""
    paused: bool = False
    replace: bool = False
    """Change the schedule of this name, if you have one. It keeps its history."""


class ScheduleQuery(Request):
    owner: str | None = None
    """For admins: whose schedule it is."""


class ScheduleListQuery(ScheduleQuery):
    scope: Literal["mine", "all"] = "mine"


class PauseQuery(ScheduleQuery):
    reason: str | None = None
    """Why you pause the schedule. Its owner sees this text."""


class RunQuery(ScheduleQuery):
    id: str | None = None
    """The new job's id. A request with it is safe to repeat."""


class Backfill(Request):
    start: str
    """A date or a time in ISO 8601. Without an offset, it is in the schedule's time zone."""
    end: str | None = None
    """The same, and included. A date stands for its whole day. By default now."""


class TickReport(Reply):
    tick: datetime
    outcome: Literal["started", "skipped", "missed", "refused"]
    job: str | None
    status: JobStatus | None
    """The job's status, unless it has been deleted."""
    note: str | None


class ScheduleReport(Reply):
    """Ticks have the offset of the schedule's time zone."""

    name: str
    owner: str
    title: str
    cron: str
    timezone: str
    overlap: Overlap
    missed: Missed
    created_at: datetime
    paused: str | None
    """Who paused it, if it is paused."""
    notify: list[str]
    """Mail addresses, and the hosts of webhooks."""
    next_ticks: list[datetime]
    """The next five. A list gives only the first."""
    queued: int
    """How many ticks wait for their turn."""
    history: list[TickReport]
    """The latest 100 ticks, newest first. A list gives only the first."""


class ScheduleChange(ScheduleReport):
    warning: str | None


class ScheduleList(Reply):
    items: list[ScheduleReport]
