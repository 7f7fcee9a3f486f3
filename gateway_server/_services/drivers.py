"""The gateway's side of the talk with jobs' drivers. Its token lets each speak for one attempt."""

import time
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, Field

from .._engines import Engines
from .._errors import Conflict, Damaged, Invalid, NotFound, OverQuota
from .._model import DAMAGED_JOB, DONE, Cluster, Job, JobLimits, Phase, Reason, ResultFormat
from .._registry import Registry
from .._text import how_it_exited, shown
from .._units import format_size


class Ending(BaseModel):
    """Drivers outlive upgrades: a new field needs a default, and unknown ones are ignored."""

    exit_status: int | None = Field(None, ge=-255, le=255)
    problem: Annotated[str, Field(max_length=64)] | None = None
    """`time_limit`, `result_too_large`, or one of the engine's `job_problems`."""
    format: ResultFormat | None = None


class Drivers:
    def __init__(self, registry: Registry, engines: Engines, limits: JobLimits) -> None:
        self._engines = engines
        self.largest_result = limits.result
        self._storage = limits.storage
        self._registry = registry

    async def check_in(self, run: Cluster, instance: str) -> dict[str, Any]:
        """Returns the orders. If two drivers were launched, only the first gets them."""

        def edit(draft: Cluster) -> None:
            driver = draft.scheduler
            if draft.stop_reason or driver is None:
                raise Conflict("The job no longer wants this attempt.")
            if draft.agent_instance is None:
                draft.agent_instance, driver.phase, driver.waiting = instance, Phase.RUNNING, None
                draft.running_at = driver.joined_at = driver.phase_since = time.time()
            elif draft.agent_instance != instance:
                raise Conflict("Another driver checked in for this attempt first.")

        # This replica may not have heard yet where the scheduler is.
        await self._registry.refresh()
        orders = await self._orders(run)
        await self._registry.update(run.name, edit)
        return orders

    async def files(self, run: Cluster) -> bytes:
        return await self._registry.job_data.get((await self._job(run)).key, "files") or b""

    async def input(self, run: Cluster, job_id: str) -> bytes:
        if not (key := (await self._job(run)).after.get(job_id)):
            raise NotFound("The job does not wait for that one.")
        return await self._registry.job_data.get(key, "result") or b""

    async def end(self, run: Cluster, ending: Ending, result: bytes) -> None:
        if run.stop_reason:
            return  # It is repeated, or too late.
        job = await self._job(run)
        reason = self._reason(job, run, ending)

        def note_result(draft: Job) -> None:
            if draft.run != run.name:
                raise Conflict("The job has gone on to another attempt.")
            draft.result_format, draft.result_size = ending.format, ending.format and len(result)

        if reason.code == DONE:
            step = None
            if ending.format:
                step = await self._registry.job_data.saving_result(job, result, self._storage)
            try:
                await self._registry.jobs.update(job.key, note_result, step=step)
            except OverQuota as error:
                message = f"The job's result of {format_size(len(result))} was not kept. {error}"
                reason = Reason("storage_full", message, True, run.scheduler_name, 0)
        await self._registry.update(run.name, lambda draft: draft.stop(time.time(), reason))

    def _reason(self, job: Job, run: Cluster, ending: Ending) -> Reason:
        driver, status = run.scheduler_name, ending.exit_status
        if ending.problem == "time_limit":
            return job.over_time(driver)
        if ending.problem == "result_too_large":
            message = f"The job's result is larger than {format_size(self.largest_result)}."
            return Reason(ending.problem, message, True, driver, status)
        if ending.problem:
            if ending.problem not in (problems := self._engines[job.engine].job_problems):
                raise Invalid(f"This job's engine has no problem {shown(ending.problem)}.")
            return Reason(ending.problem, problems[ending.problem], True, driver)
        if status is None:
            raise Invalid("Give exit_status or problem.")
        if status == 0:
            return Reason(DONE, "The job is done.", False, driver, 0)
        message = f"The job's program {how_it_exited(status)}."
        message += " It may have run out of memory." * (status == -9)
        return Reason("program_failed", message, True, driver, status)

    async def _orders(self, run: Cluster) -> dict[str, Any]:
        job, cluster = await self._job(run), await self._registry.get(str(run.drives))
        needed = {name: await self._registry.jobs.get(key) for name, key in job.after.items()}
        orders = asdict(job.spec.program) | {
            "job": job.id,
            "attempt": len(job.attempts) + (job.under_way is None),
            "engine": job.engine,
            "scheduler": cluster.address(cluster.peer_port),
            "inputs": {name: other.result_format for name, other in needed.items()},
            "time_limit": job.spec.time_limit,
            "largest_result": self.largest_result,
            "urls": self._registry.roster.urls(run.backend),
        }
        del orders["engine_arguments"]  # The engine says what of them its driver needs.
        return orders | self._engines[job.engine].driver_orders(job, cluster, run.spec.scheduler)

    async def _job(self, run: Cluster) -> Job:
        if not (job := await self._registry.jobs.by_id(run.owner, str(run.job))):
            raise NotFound("The job has been deleted.")
        if job.is_damaged:
            raise Damaged(DAMAGED_JOB.message)
        return job
