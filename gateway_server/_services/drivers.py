"""Serves the drivers of jobs. A driver's token lets it speak for one attempt, and no other."""

import time
from collections.abc import AsyncIterable
from dataclasses import asdict
from typing import Any, NamedTuple

from .._engines import Engines
from .._errors import Damaged, Invalid, NotFound, OverQuota
from .._model import (
    DAMAGED_JOB,
    DONE,
    Cluster,
    Job,
    JobLimits,
    JobStatus,
    Mask,
    Reason,
    ResultFormat,
    ResultOf,
)
from .._registry import FILES, Content, Registry, Transaction, Work, uploaded_file
from .._text import shown
from .._units import format_size
from .check_in import check_in
from .endings import Ending, exit_reason, read_cause, too_large


class _Result(NamedTuple):
    format: ResultFormat
    size: int
    save: Work[None]


class Drivers:
    def __init__(self, registry: Registry, engines: Engines, limits: JobLimits) -> None:
        self._engines = engines
        self.largest_result = limits.result
        self._storage, self._largest_outputs = limits.storage, limits.outputs
        self._registry = registry

    async def check_in(self, run: Cluster, instance: str) -> dict[str, Any]:
        """Return the driver's orders. If two drivers were launched, only the first gets them."""
        # This replica may not have heard yet where the scheduler is.
        await self._registry.refresh()
        orders = await self._orders(run)
        await self._registry.clusters.update(run.name, lambda draft: check_in(draft, instance))
        return orders

    async def files(self, run: Cluster) -> Content:
        """Return the archive of the job's files."""
        return await self._content(run.owner, (await self.job_of(run)).key, FILES)

    async def uploaded_file(self, run: Cluster, number: int) -> Content:
        return await self._content(run.owner, (await self.job_of(run)).key, uploaded_file(number))

    async def input(self, run: Cluster, job_id: str) -> Content:
        """Return the result of a job that this one has waited for."""
        return await self._registry.job_data.result(run.owner, await self.needed_key(run, job_id))

    async def needed_key(self, run: Cluster, job_id: str) -> str:
        """Return the key of a job that this one has waited for, and so may read from."""
        if not (key := (await self.job_of(run)).after.get(job_id)):
            raise NotFound("The job does not wait for that one.")
        return key

    def memory_for_result(self, size: int | None) -> int:
        contents = self._registry.blobs.contents
        return contents.memory_to_store(self.largest_result if size is None else size)

    async def end(
        self, run: Cluster, ending: Ending, body: AsyncIterable[bytes], expected_size: int
    ) -> None:
        """Record how the program ended. Of `body`, no more is read than is to be kept."""
        if run.stop_reason:
            return None  # The report is repeated, or comes too late.
        job = await self.job_of(run)
        cause = "" if ending.format else await read_cause(body, Mask(run.secrets))
        reason = self._reason(job, run, ending, cause)
        if not (reason.code == DONE and ending.format):
            return await self._stop(job, run, reason, is_final=ending.is_final and reason.failure)
        try:
            saving = self._registry.job_data.saving_result(job, body, expected_size, self._storage)
            async with saving as (size, step):
                await self._stop(job, run, reason, _Result(ending.format, size, step))
        except OverQuota as error:
            of_size = f" of {format_size(expected_size)}" if expected_size else ""
            message = f"The job's result{of_size} was not kept. {error}"
            await self._stop(job, run, Reason("storage_full", message, True, run.primary_id, 0))

    async def _stop(
        self,
        job: Job,
        run: Cluster,
        reason: Reason,
        result: _Result | None = None,
        *,
        is_final: bool = False,
    ) -> None:
        """Commit the run's stop together with the result, unless it was stopped meanwhile."""

        def edit(transaction: Transaction) -> None:
            stopping = transaction.draft(self._registry.clusters, run.name)
            draft = transaction.draft(self._registry.jobs, job.key)
            if draft is None or stopping is None or stopping.stop_reason:
                return
            stopping.stop(time.time(), reason)
            if is_final and not draft.stop_reason:
                draft.stop_reason = reason  # A leader of any release then begins no other attempt.
            if result:
                draft.result_format, draft.result_size = result.format, result.size
                transaction.execute(result.save)
            else:  # The first release may have left the result of an earlier attempt.
                draft.result_format = draft.result_size = None

        await self._registry.store.write(edit, alone=result is not None)

    async def _content(self, owner: str, key: str, kind: str) -> Content:
        if (content := await self._registry.job_data.open(owner, key, kind)) is None:
            raise NotFound("The job has ended, or has no such file.")
        return content

    def _reason(self, job: Job, run: Cluster, ending: Ending, cause: str) -> Reason:
        driver, status = run.primary_id, ending.exit_status
        if ending.problem == "time_limit":
            return job.over_time(driver)
        if ending.problem == "result_too_large":
            message = too_large(ending.result_size, self.largest_result)
            return Reason("result_too_large", message, True, driver, status)
        if ending.problem == "outputs_lost":
            return Reason("outputs_lost", cause, True, driver, status)
        if ending.problem:
            if ending.problem not in (problems := self._engines[job.engine].job_problems):
                raise Invalid(f"This job's engine has no problem {shown(ending.problem)}.")
            message = f"{cause} {problems[ending.problem]}".strip()
            return Reason(ending.problem, message, True, driver)
        if status is None:
            raise Invalid("Give exit_status or problem.")
        return exit_reason(ending, status, cause, run)

    async def _orders(self, run: Cluster) -> dict[str, Any]:
        job = await self.job_of(run)
        spec, needed = job.spec, [await self._registry.jobs.get(key) for key in job.after.values()]
        orders = asdict(spec.program) | {
            "job": job.id,
            "attempt": job.number_of(run.name),
            "engine": None,
            "environment": spec.program.environment | _variables(job, needed),
            "inputs": {one.id: _input_format(job, one) for one in needed},
            "time_limit": spec.time_limit,
            "largest_result": self.largest_result,
            "outputs": spec.outputs,
            "largest_outputs": self._largest_outputs,
            "outputs_of": [asdict(one) for one in spec.outputs_of],
            "parameters": spec.parameters,
            "map": spec.map and asdict(spec.map) | {"retries": asdict(spec.failed_runs)},
            "urls": self._registry.replicas.urls(run.backend),
        }
        del orders["engine_arguments"]  # The engine says what of them its driver needs.
        if not run.driver_of:
            return orders
        cluster = await self._registry.clusters.get(run.driver_of)
        orders |= {"engine": job.engine, "scheduler": cluster.address(cluster.peer_port)}
        return orders | self._engines[job.engine].driver_orders(job, cluster, run.spec.scheduler)

    async def job_of(self, run: Cluster) -> Job:
        if not (job := await self._registry.jobs.by_id(run.owner, str(run.job))):
            raise NotFound("The job has been deleted.")
        if job.is_damaged:
            raise Damaged(DAMAGED_JOB.message)
        return job


def _variables(job: Job, needed: list[Job]) -> dict[str, str]:
    variables = {
        "CLUSTER_GATEWAY_SCHEDULE": job.schedule,
        "CLUSTER_GATEWAY_TICK": job.tick,
        "CLUSTER_GATEWAY_FAILED": ",".join(n.id for n in needed if n.status is JobStatus.FAILED),
    }
    return {name: value for name, value in variables.items() if value}


def _input_format(job: Job, needed: Job) -> str | None:
    """A map's results may be many, so they are fetched only for a program that can read them."""
    if not needed.items:
        return needed.result_format
    program, source = job.spec.program, job.spec.map and job.spec.map.result_of
    is_read = program.kind == "callable" or ResultOf(needed.id) in program.words
    return "items" if is_read or source == needed.id else None
