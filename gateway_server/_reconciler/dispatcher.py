"""Takes jobs through their attempts, oldest first. It writes records; the reconciler launches."""

import asyncio
import contextlib
import copy
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping

from .._errors import DamagedPage, OverQuota, Unavailable
from .._model import (
    WAITS_FOR_ROOM,
    Cluster,
    ConfiguredBackend,
    Job,
    JobLimits,
    Neighbours,
    OwnCluster,
    Reason,
    Status,
)
from .._registry import Registry
from .planner import jobs as plan
from .stopwatches import Stopwatches

log = logging.getLogger(__name__)

_TICK = 1
_LEAST_PAUSE = 0.02
_JOB_ENDED = Reason("job_ended", "Its job has no more use for it.")


class Dispatcher:
    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        limits: JobLimits,
        stopwatches: Stopwatches,
        term: int,
    ) -> None:
        self._registry, self._store = registry, registry.jobs
        self._backends = backends
        self._limits = limits
        self._stopwatches = stopwatches
        self._term = term
        self._woken = asyncio.Event()
        self._under_way = Counter[str]()
        self._ended: dict[str, Job] = {}
        """Those that unfinished jobs need."""
        self._not_begun = set[str]()
        """Next runs that the database was seen not to have, so that it is not asked each pass."""
        self._pause_ends: dict[str, float] = {}
        """For next runs, by the monotonic clock."""
        self._overtime_began: dict[str, float] = {}
        """For runs that are past their time limit, by the uptime."""

    async def run(self) -> None:
        self._store.listeners.append(self._woken.set)
        try:
            with self._registry.listening(self._note_cluster):
                while True:
                    self._woken.clear()
                    began = time.monotonic()
                    try:
                        await self._pass()
                    except Unavailable as error:
                        log.debug("Jobs must wait: %s", error)
                    # However long the queue, most of the time is left to others.
                    await asyncio.sleep(min(max(time.monotonic() - began, _LEAST_PAUSE), _TICK))
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_TICK if self._store.unfinished else None):
                            await self._woken.wait()
        finally:
            self._store.listeners.remove(self._woken.set)

    def _note_cluster(self, name: str) -> None:
        cluster = self._registry.get_live(name)
        if self._store.unfinished and (cluster is None or cluster.job or cluster.stop_reason):
            self._woken.set()

    async def _pass(self) -> None:
        # A job that the last leader ended must not get a run, which nobody would then stop.
        await self._store.catch_up()
        jobs = sorted(self._store.unfinished.values(), key=lambda job: job.created_at)
        self._under_way = Counter(
            job.owner for job in jobs if job.under_way or self._registry.get_live(job.run)
        )
        runs = {job.run for job in jobs}
        self._not_begun &= runs
        for by_run in (self._pause_ends, self._overtime_began):
            for run in by_run.keys() - runs:
                del by_run[run]
        needed = {key for job in jobs for key in job.after.values()}
        self._ended = {key: job for key, job in self._ended.items() if key in needed}
        for key in (job.key for job in jobs):
            try:
                if job := self._store.unfinished.get(key):
                    await self._advance(job)
            except DamagedPage as error:
                log.debug("A job must wait: %s", error)
            except Unavailable:
                raise
            except Exception:
                log.exception("Could not advance a job")

    async def _advance(self, job: Job) -> None:
        if run := await self._run_of(job) or await self._begin(job):
            await self._tend(job, run)

    async def _run_of(self, job: Job) -> Cluster | None:
        """A crash may have come between storing a run and noting it, and the run may have ended."""
        name = job.run
        if job.under_way:
            return await self._registry.get(name)
        if name in self._not_begun:
            return self._registry.get_live(name)
        if not (run := await self._registry.find(name)):
            self._not_begun.add(name)
        return run

    async def _begin(self, job: Job) -> Cluster | None:
        """The run of the next attempt, if it can begin."""
        now, registry = time.time(), self._registry
        attempt, is_own = job.next_attempt(now), isinstance(job.spec.cluster, OwnCluster)
        needed = [await self._job(key) for key in job.after.values()]
        existing = None if is_own else await registry.find(attempt.cluster)
        if reason := plan.doom(job, needed, existing):
            # The answer to the commit of a run may have been lost.
            await registry.refresh()
            if not (run := await registry.find(attempt.run)):
                await self._edit(job, lambda draft: plan.end(draft, reason, now))
            return run

        def admit(around: Neighbours) -> list[Cluster]:
            if not self._has_room(job, around):
                raise OverQuota(WAITS_FOR_ROOM)
            return plan.records_for(job, attempt, existing)

        why = plan.hindrance(job, needed, self._is_pausing(job))
        if not (why or self._has_room(job, registry.neighbours)):
            why = WAITS_FOR_ROOM
        if why:
            await self._edit(job, lambda draft: setattr(draft, "waiting", why))
            return None
        self._not_begun.discard(attempt.run)
        with contextlib.suppress(OverQuota):
            await registry.add_together(admit, self._term)
            self._under_way[job.owner] += 1
        return await registry.find(attempt.run)

    async def _tend(self, job: Job, run: Cluster) -> None:
        now, cluster = time.time(), await self._registry.find(str(run.drives))
        if run.stop_reason is None:
            if self._is_overdue(job, run):
                await self._stop(run, job.over_time(run.scheduler_name))
            elif reason := plan.trouble(job, run, cluster, self._backends[run.backend].policy):
                await self._stop(run, reason)
            elif run.is_held and cluster and cluster.status is Status.RUNNING:
                await self._change(run, lambda draft: setattr(draft, "is_held", False))
        # Before the job can end, so that nothing is left if the gateway dies next.
        elif (
            cluster
            and (cluster.owner, cluster.job) == (job.owner, job.id)
            and not cluster.stop_reason
        ):
            await self._stop(cluster, _JOB_ENDED)
        await self._edit(job, lambda draft: plan.follow(draft, run, cluster, now))

    def _is_pausing(self, job: Job) -> bool:
        now = time.monotonic()
        return now < self._pause_ends.setdefault(job.run, now + plan.pause_left(job, time.time()))

    def _is_overdue(self, job: Job, run: Cluster) -> bool:
        limit, age = job.spec.time_limit, self._stopwatches.reading(run.name)
        if not (limit and run.running_at and age(run.running_at).real >= limit):
            return False
        # A driver that finished in time may be unheard only because the gateway was away.
        served = self._registry.uptime.seconds()
        return served - self._overtime_began.setdefault(run.name, served) > plan.OVERTIME

    def _has_room(self, job: Job, around: Neighbours) -> bool:
        if self._under_way[job.owner] >= self._limits.running:
            return False
        quotas = self._backends[job.spec.driver.backend].policy.quotas
        return quotas.refusal(job.claimant, around) is None

    async def _job(self, key: str) -> Job:
        if not (job := self._store.unfinished.get(key) or self._ended.get(key)):
            job = await self._store.get(key)
            if job.ended_at is not None:
                self._ended[key] = job
        return job

    async def _edit(self, job: Job, edit: Callable[[Job], None]) -> None:
        edit(trial := copy.copy(job))
        if trial != job:
            # Once more on the stored job, which a user or a driver may have changed meanwhile.
            job = await self._store.update(job.key, edit, term=self._term)
            if job.reason:
                log.info(
                    "Job %s of %s: %s", job.id, job.owner, " ".join(job.reason.message.split())
                )

    async def _stop(self, record: Cluster, reason: Reason) -> None:
        await self._change(record, lambda draft: draft.stop(time.time(), reason))

    async def _change(self, record: Cluster, edit: Callable[[Cluster], None]) -> None:
        await self._registry.update(record.name, edit, self._term)
