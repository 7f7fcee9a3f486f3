"""Takes jobs through their attempts, and shares out room. It only writes records.

Each step commits a job together with its run and its cluster, so a crash leaves no half of one.
"""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Awaitable, Callable, Mapping

from .._allocator import Line, job_key
from .._errors import Damaged, DamagedPage, Invalid, Unavailable
from .._model import (
    WAITS_FOR_ROOM,
    Cluster,
    ConfiguredBackend,
    ItemEnd,
    Job,
    JobLimits,
    Reason,
    Status,
    cost_so_far,
    drivers_wanted,
    with_heard,
    without_holds,
)
from .._registry import Registry, Transaction
from .cluster_grants import ClusterGrants
from .job_writer import JobWriter
from .planner import jobs as plan
from .planner import maps, pipelines
from .record_reader import RecordReader
from .stopwatches import Stopwatches

log = logging.getLogger(__name__)

_TICK = 1
_LEAST_PAUSE = 0.02
_DRIVERS_PER_PASS = 10


class Dispatcher:
    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        limits: JobLimits,
        stopwatches: Stopwatches,
        term: int,
    ) -> None:
        self._registry = registry
        self._jobs, self._clusters = registry.jobs, registry.clusters
        self._job_reader, self._cluster_reader = (
            RecordReader(self._jobs),
            RecordReader(self._clusters),
        )
        self._backends = backends
        self._quotas = next(iter(backends.values())).policy.quotas
        self._line = Line(registry, self._quotas, limits.running)
        self._cluster_grants = ClusterGrants(registry, self._quotas, term)
        self._stopwatches = stopwatches
        self._writer = JobWriter(registry, term)
        self._woken = asyncio.Event()
        self._may_be_behind = True
        self._ready: dict[str, int] = {}
        """How many attempts each job could begin, if only there were room."""
        self._inherited: set[str] | None = None
        """The jobs that may have a run of an earlier leader, which is not among their attempts."""
        self._pause_ends: dict[str, float] = {}
        """When each job's next attempt may begin, by the monotonic clock."""
        self._overtime_began: dict[str, float] = {}
        """When each job's run was first seen past its time limit, by the uptime."""

    async def run(self) -> None:
        with (
            self._jobs.listening(self._on_job_change),
            self._clusters.listening(self._on_cluster_change),
        ):
            for name in self._clusters.cached:
                self._cluster_grants.note_change(name)
            while True:
                self._woken.clear()
                began = time.monotonic()
                try:
                    await self._pass()
                except Unavailable as error:
                    log.debug("Jobs must wait: %s", error)
                    self._may_be_behind = True
                # However long the queue of jobs, this leaves most of the time to other tasks.
                await asyncio.sleep(min(max(time.monotonic() - began, _LEAST_PAUSE), _TICK))
                has_work = self._jobs.cached or self._cluster_grants.has_work
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_TICK if has_work else None):
                        await self._woken.wait()

    def change_rules(self, limits: JobLimits) -> None:
        """Take the quotas that the backends now have."""
        self._quotas = self._cluster_grants.rules = next(
            iter(self._backends.values())
        ).policy.quotas
        self._line.change_rules(self._quotas, limits.running)
        self._woken.set()

    def _on_job_change(self, key: str) -> None:
        self._job_reader.forget(key)
        self._woken.set()

    def _on_cluster_change(self, name: str) -> None:
        cluster = self._clusters.get_live(name)
        self._cluster_grants.note_change(name)
        concerns_jobs = cluster is None or cluster.job or cluster.stop_reason
        if (self._jobs.cached and concerns_jobs) or self._ready or self._cluster_grants.has_waiters:
            self._woken.set()

    async def _pass(self) -> None:
        if self._may_be_behind:
            await self._registry.refresh()
            self._may_be_behind = False
        if self._inherited is None:
            self._inherited = set(self._jobs.cached)
        jobs = sorted(self._jobs.cached.values(), key=lambda job: job.created_at)
        self._ready = {}
        self._job_reader.begin_pass()
        self._cluster_reader.begin_pass()
        for by_job in (self._pause_ends, self._overtime_began):
            for key in by_job.keys() - self._jobs.cached.keys():
                del by_job[key]
        for key in (job.key for job in jobs):
            await self._take_step(self._advance, key)
        await self._share_out_room()

    async def _share_out_room(self) -> None:
        clusters = self._cluster_grants.waiting()
        if self._ready or clusters:
            await self._line.read_usage()
        decision = self._line.decide(self._ready, clusters)
        for key in self._ready:
            for _ in range(granted := decision.grants[job_key(key)]):
                await self._take_step(self._begin, key)
            if not granted:
                await self._take_step(self._say_why_waiting, key)
        await self._cluster_grants.commit(decision)

    async def _take_step(self, step: Callable[[Job], Awaitable[None]], key: str) -> None:
        """One job's trouble must not hold up the others."""
        try:
            if job := self._jobs.get_live(key):
                await step(job)
        except DamagedPage as error:
            log.debug("A job must wait: %s", error)
        except Unavailable:
            raise
        except Exception:
            log.exception("Could not advance a job")

    async def _advance(self, job: Job) -> None:
        if job.steps:
            steps, now = await self._needed(job), time.time()
            sync = functools.partial(pipelines.sync_with_steps, steps=steps, now=now)
            await self._writer.change(job, sync, needed=steps)
        elif job.items:
            await self._advance_map(job)
        elif run := await self._run_of(job):
            self._pause_ends.pop(job.key, None)
            await self._supervise(job, run)
        else:
            self._overtime_began.pop(job.key, None)
            if await self._is_ready(job):
                self._ready[job.key] = 1

    async def _advance_map(self, job: Job) -> None:
        for attempt in job.all_under_way:
            run = await self._cluster_reader.get(attempt.run)
            if latest := self._jobs.get_live(job.key):
                await self._supervise(latest, run)
        if not ((latest := self._jobs.get_live(job.key)) and latest.items):
            return
        wanted = drivers_wanted(latest, latest.items)
        if (wanted or not latest.all_under_way) and await self._is_ready(latest):
            # A large map's drivers are begun over several passes, so that other jobs get a turn.
            self._ready[job.key] = min(wanted, _DRIVERS_PER_PASS) or 1

    async def _needed(self, job: Job) -> list[Job]:
        return [await self._job_reader.get(key) for key in job.after.values()]

    async def _run_of(self, job: Job) -> Cluster | None:
        if job.under_way:
            return await self._cluster_reader.get(job.under_way.run)
        # The first release commits a run and then its job, and may have stopped between the two.
        if self._inherited and job.key in self._inherited:
            if run := await self._cluster_reader.find(job.run):
                return run
            self._inherited.remove(job.key)
        return None

    async def _is_ready(self, job: Job) -> bool:
        """Return whether the job lacks only room. If not, end it or say why it waits."""
        needed = await self._needed(job)
        reason = plan.reason_to_end(job, needed, await self._named_cluster(job))
        why = plan.reason_to_wait(job, needed, is_pausing := self._is_pausing(job))
        if job.items and not (
            reason or job.all_under_way or any(n.ended_at is None for n in needed)
        ):
            reason = maps.reason_to_end(job, job.items)
        if reason:
            await self._end(job, reason, needed)
        elif why:
            await self._say_why_waiting(job, why)
        return not (reason or why or is_pausing)

    async def _named_cluster(self, job: Job) -> Cluster | None:
        named = job.spec.cluster
        return await self._cluster_reader.find(named) if isinstance(named, str) else None

    async def _say_why_waiting(self, job: Job, why: str = WAITS_FOR_ROOM) -> None:
        if job.waiting != why and not job.all_under_way:
            await self._writer.change(job, lambda draft: setattr(draft, "waiting", why))

    async def _begin(self, job: Job) -> None:
        """Begin the job's next attempt, unless something has changed since it was granted."""
        if (job.items and not drivers_wanted(job, job.items)) or not await self._is_ready(job):
            return None
        now, needed, existing = time.time(), await self._needed(job), await self._named_cluster(job)
        try:
            uses = job.spec.secrets
            secrets = await self._registry.secrets.values(job.owner, job.owner_groups, uses)
        except (Invalid, Damaged) as error:
            return await self._end(job, Reason("secret_missing", str(error), True), needed)

        def begin(transaction: Transaction, draft: Job) -> None:
            fleet = without_holds(self._clusters.fleet(transaction))
            if self._quotas.refusal(job.claimant, fleet):
                draft.waiting = draft.waiting if draft.all_under_way else WAITS_FOR_ROOM
                return
            run, cluster = plan.new_run(job, existing, secrets, now)
            transaction.add(self._clusters, run)
            if cluster and (own := job.spec.own_cluster):
                plan.ask_for_workers(run, cluster, own, self._quotas, fleet)
                transaction.add(self._clusters, cluster)
            elif existing and (used := transaction.draft(self._clusters, existing.name)):
                # Dask logs the arguments of a task that fails.
                used.secrets = with_heard(used.secrets, secrets)
            self._sync_with_run(draft, run, cluster, now)

        await self._writer.commit(job, begin, needed)
        return None

    async def _end(self, job: Job, reason: Reason, needed: list[Job]) -> None:
        def edit(draft: Job) -> None:
            if draft.all_under_way:  # A map's other drivers must be stopped first.
                draft.stop_reason = reason
            else:
                plan.end(draft, reason, time.time())

        await self._writer.change(job, edit, needed=needed)

    async def _supervise(self, job: Job, run: Cluster) -> None:
        """Release or stop the run, stop the job's own cluster after it, and update the job."""
        cluster = await self._cluster_reader.find(run.driver_of) if run.driver_of else None
        edits: dict[str, Callable[[Cluster], None]] = {}
        now = time.time()
        if run.stop_reason is None:
            if reason := self._reason_to_stop(job, run, cluster):
                edits[run.name] = lambda draft: draft.stop(now, reason)
            elif run.is_held and cluster and cluster.status is Status.RUNNING:
                edits[run.name] = lambda draft: setattr(draft, "is_held", False)
        elif cluster and plan.is_made_for(job, cluster) and not cluster.stop_reason:
            # This is a commit of its own, so that a job which cannot end, because the page with its
            # files is damaged, does not keep its cluster.
            released = plan.reason_to_release(run.stop_reason)
            stop = {cluster.name: lambda draft: draft.stop(now, released)}
            if not await self._writer.change(job, lambda _: None, stop):
                return
        await self._writer.change(
            job, lambda one: self._sync_with_run(one, run, cluster, now), edits
        )

    def _reason_to_stop(self, job: Job, run: Cluster, cluster: Cluster | None) -> Reason | None:
        if job.items and maps.is_needless(job.items, run):
            return maps.NOT_NEEDED
        if not job.items and self._is_overdue(job, run):  # A map's limit is for each item.
            return job.over_time(run.primary_id)
        return plan.reason_to_stop(job, run, cluster, self._backends[run.backend].policy)

    def _is_pausing(self, job: Job) -> bool:
        now, left = time.monotonic(), plan.pause_left(job, time.time())
        if job.items:  # Any of its drivers may begin a new pause.
            return left > 0
        return now < self._pause_ends.setdefault(job.key, now + left)

    def _is_overdue(self, job: Job, run: Cluster) -> bool:
        limit, age = job.spec.time_limit, self._stopwatches.reading(run.name)
        if not (limit and run.running_at and age(run.running_at).real >= limit):
            return False
        # A driver that finished in time may be unheard only because the gateway was away.
        served = self._registry.uptime.seconds()
        allowed = plan.OVERTIME + (plan.TIME_FOR_OUTPUTS if job.spec.outputs else 0)
        return served - self._overtime_began.setdefault(job.key, served) > allowed

    def _sync_with_run(
        self, job: Job, run: Cluster, cluster: Cluster | None, now: float
    ) -> list[ItemEnd] | None:
        if run.ended_at is not None and any(one.run == run.name for one in job.all_under_way):
            own = [run, cluster] if cluster and plan.is_made_for(job, cluster) else [run]
            job.spent += sum(cost_so_far(self._registry.store.site.prices, one, now) for one in own)
        if job.items:
            return maps.sync_with_run(job, run, cluster, now)
        plan.sync_with_run(job, run, cluster, now)
        return None
