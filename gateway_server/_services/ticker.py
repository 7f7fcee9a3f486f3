"""Moves the ticks that are due into their schedules' queues, and from there into jobs."""

import functools
import time
from collections.abc import Callable, Hashable, Iterable, Iterator

from .._errors import Conflict, Refusal, Unavailable
from .._model import Job, Reason, Schedule, TickRecord, Topic
from .._registry import Registry, Transaction
from .._text import storable
from .jobs import Jobs
from .leader_loop import LeaderLoop, Work
from .schedule_runs import ScheduleRuns

_REPLACED = Reason("replaced", "Its schedule's next run has taken its place.")
# For so many seconds, a tick waits for a service that its admission needs.
_PATIENCE = 600


class Ticker:
    def __init__(self, registry: Registry, jobs: Jobs, runs: Callable[[], ScheduleRuns]) -> None:
        """`runs` returns those of the config that is in force."""
        self._registry, self._schedules = registry, registry.schedules
        self._jobs, self._runs = jobs, runs
        self._failing_since: dict[str, float] = {}
        """By the uptime, so that an outage of the database does not count."""

    async def run(self) -> None:
        await LeaderLoop(self._registry, self._schedules, self._find_work).run()

    def _find_work(self) -> Iterator[tuple[Hashable, Work]]:
        now, schedules = time.time(), self._schedules.cached
        self._failing_since = {k: t for k, t in self._failing_since.items() if k in schedules}
        waiting = [one for one in schedules.values() if one.queue or one.is_due(now)]
        runs = _runs_by_schedule(self._registry.jobs.cached.values() if waiting else ())
        for schedule in waiting:
            if schedule.is_due(now):
                yield schedule.key, functools.partial(self._take_due_ticks, schedule.key)
            elif schedule.may_start(len(runs.get((schedule.owner, schedule.name), ()))):
                yield schedule.key, functools.partial(self._start_first, schedule)

    async def _take_due_ticks(self, key: str, term: int) -> None:
        def edit(transaction: Transaction) -> None:
            if draft := transaction.draft(self._schedules, key):
                runs = self._runs_of(draft, transaction)
                if draft.take_due_ticks(time.time(), {job.id for job in runs}):
                    for job in runs:
                        self._jobs.stop_in(transaction, job, _REPLACED, None)

        await self._registry.store.write(edit, term)

    async def _start_first(self, schedule: Schedule, term: int) -> None:
        tick = schedule.queue[0]
        try:
            await self._start(schedule, tick, term)
        except Refusal as refusal:
            if isinstance(refusal, Unavailable):
                now = self._registry.uptime.seconds()
                if now < self._failing_since.setdefault(schedule.key, now) + _PATIENCE:
                    raise
            await self._refuse(schedule, tick, storable(str(refusal)), term)
        self._failing_since.pop(schedule.key, None)

    async def _start(self, schedule: Schedule, tick: float, term: int) -> None:
        job_id = schedule.job_id(tick)
        if await self._registry.jobs.by_id(schedule.owner, job_id):
            raise Conflict(f"The job {job_id} exists already.")
        job, add = await self._runs().prepare(schedule, tick, job_id, None)

        def edit(transaction: Transaction) -> None:
            draft = self._if_still_first(transaction, schedule)
            if draft and draft.may_start(len(self._runs_of(draft, transaction))):
                draft.queue = draft.queue[1:]
                draft.note(TickRecord(tick, "started", job_id))
                add(transaction)

        await self._registry.jobs.add(job, edit, term)

    async def _refuse(self, schedule: Schedule, tick: float, why: str, term: int) -> None:
        local = schedule.timetable.local(tick).isoformat()
        topic = Topic("failed", "tick_refused", why, None, schedule.title, schedule.name, local)

        def edit(transaction: Transaction) -> None:
            if draft := self._if_still_first(transaction, schedule):
                draft.queue = draft.queue[1:]
                draft.note(TickRecord(tick, "refused", note=why[:500]))
                notifications = draft.subscription.notifications(draft.owner, topic, time.time())
                self._registry.notifications.add(transaction, notifications)

        await self._registry.store.write(edit, term)

    def _if_still_first(self, transaction: Transaction, seen: Schedule) -> Schedule | None:
        """Return a draft, unless the first tick or what it would submit has changed since."""
        draft = transaction.draft(self._schedules, seen.key)
        is_same = draft and (draft.queue[:1], draft.digest) == (seen.queue[:1], seen.digest)
        return draft if is_same else None

    def _runs_of(self, schedule: Schedule, transaction: Transaction) -> list[Job]:
        jobs = transaction.records(self._registry.jobs).values()
        return _runs_by_schedule(jobs).get((schedule.owner, schedule.name), [])


def _runs_by_schedule(live: Iterable[Job]) -> dict[tuple[str, str], list[Job]]:
    runs: dict[tuple[str, str], list[Job]] = {}
    for job in live:
        if job.schedule and not job.pipeline:
            runs.setdefault((job.owner, job.schedule), []).append(job)
    return runs
