"""A **schedule** submits a job at each tick of its timetable.

A tick that is due moves into the schedule's **queue**, and leaves that in the transaction which
adds its job. So no crash can lose it or run it twice.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from .._units import format_duration
from .notifications import NO_SUBSCRIPTION, Subscription
from .timetable import Timetable

Overlap: TypeAlias = Literal["skip", "wait", "allow", "replace"]
Missed: TypeAlias = Literal["skip", "latest", "all"]

LONGEST_QUEUE = 1000
_HISTORY_KEPT = 100
_MISSED_AFTER = 60
_MOST_AT_ONCE = 20


@dataclass(frozen=True, slots=True)
class LastLogin:
    """What an authenticator last said of a schedule's owner, without what the settings add."""

    authenticator: str | None
    """None if only a token of the first release is known, which does not record it."""
    user: str
    """The owner or, for a service, the admin who made its token."""
    groups: tuple[str, ...]
    as_of: float = field(default=0, compare=False)
    by_redirect: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class TickRecord:
    tick: float
    outcome: Literal["started", "skipped", "missed", "refused"]
    job: str | None = None
    note: str | None = None


@dataclass(slots=True)
class Schedule:
    key: str
    owner: str
    name: str
    title: str
    digest: str
    """The hash of what each tick submits, which is stored apart."""
    timetable: Timetable
    overlap: Overlap
    missed: Missed
    login: LastLogin
    created_at: float
    subscription: Subscription = field(default=NO_SUBSCRIPTION, repr=False)
    paused: str | None = None
    """Who paused it, in words."""
    next_tick: float | None = None
    timely_tick: float | None = None
    """The latest tick that was queued on time. Only its run makes a later tick be skipped."""
    queue: tuple[float, ...] = ()
    history: tuple[TickRecord, ...] = ()
    revision: int = 0
    ended_at: float | None = None
    """This is set only in the transaction that deletes it."""

    def job_id(self, tick: float) -> str:
        time = datetime.fromtimestamp(tick, UTC)
        return f"{self.name}-{time:%Y%m%d-%H%M}{time:%S}".removesuffix("00") + "z"

    def is_due(self, now: float) -> bool:
        has_room = len(self.queue) < LONGEST_QUEUE
        return has_room and self.next_tick is not None and self.next_tick <= now

    def may_start(self, running: int) -> bool:
        """Return whether the queue's first tick may start beside so many unfinished runs."""
        return bool(self.queue) and running < (_MOST_AT_ONCE if self.overlap == "allow" else 1)

    def take_due_ticks(self, now: float, running: Collection[str]) -> bool:
        """Queue or pass over the ticks up to `now`. Return whether the runs must make way.

        `running` has the ids of the runs that have not ended.
        """
        makes_way = False
        while self.is_due(now) and (tick := self.next_tick) is not None:
            is_late = tick < now - _MISSED_AFTER
            if is_late and self.missed != "all":
                tick = self._pass_over_missed(tick, now)
                is_late = tick < now - _MISSED_AFTER
            self.next_tick = self.timetable.next_after(tick)
            if is_late and self.missed == "skip":
                self.note(TickRecord(tick, "missed", note=_late(now - tick)))
            elif tick in self.queue:
                continue
            elif is_late and self.missed == "all":
                self.queue += (tick,)
            elif self.overlap == "skip" and self._is_behind(running):
                self.note(TickRecord(tick, "skipped", note="An earlier run had not ended."))
            else:
                if self.overlap == "replace":
                    self.drop_queue("A later tick took its place.")
                    makes_way = True
                self.queue += (tick,)
                self.timely_tick = self.timely_tick if is_late else tick
        return makes_way

    def pause(self, why: str) -> None:
        self.paused, self.next_tick = why, None
        self.drop_queue(why)

    def resume(self, now: float) -> None:
        self.paused, self.next_tick = None, self.timetable.next_after(now)

    def drop_queue(self, why: str) -> None:
        for tick in self.queue[-_HISTORY_KEPT:]:
            self.note(TickRecord(tick, "skipped", note=why))
        self.queue = ()

    def note(self, record: TickRecord) -> None:
        self.history = (*self.history, record)[-_HISTORY_KEPT:]

    def _is_behind(self, running: Collection[str]) -> bool:
        """A backfill, or making up for an outage, must not cost today's run."""
        tick = self.timely_tick
        return tick is not None and (tick in self.queue or self.job_id(tick) in running)

    def _pass_over_missed(self, first: float, now: float) -> float:
        """Note all due ticks but the latest as missed, in one record, and return the latest."""
        if (latest := self.timetable.last_until(now, first)) > first:
            is_alone = self.timetable.next_after(first) == latest
            until = f"{self.timetable.local(latest):%Y-%m-%d %H:%M}"
            others = "" if is_alone else f" The ticks between it and {until} were missed too."
            self.note(TickRecord(first, "missed", note=_late(now - first) + others))
        return latest


def _late(seconds: float) -> str:
    return f"The gateway came to it {format_duration(round(seconds))} late."
