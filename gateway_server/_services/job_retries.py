"""Runs a job that has ended again, with the jobs that ended because of it."""

import contextlib

from .._errors import Conflict, Forbidden, JobConflict, OlderReplica
from .._model import MOST_ATTEMPTS, SKIPPED, Job, JobStatus, OwnCluster
from .._registry import AuditEntry, Registry, Transaction
from ..models import User
from .admission import Admission
from .jobs import Jobs

_BECAUSE_OF_ANOTHER = "dependency_failed", SKIPPED
_TRIES = 5


class JobRetries:
    def __init__(self, registry: Registry, jobs: Jobs, admission: Admission) -> None:
        self._registry, self._records = registry, registry.jobs
        self._jobs, self._admission = jobs, admission

    async def retry(self, user: User, job: Job, seen_revision: int | None) -> Job:
        """A job that is past `seen_revision` stays as it is, so the request is safe to repeat."""
        if user.name != job.owner:
            raise Forbidden("Only its owner may retry a job.")
        if self._registry.replicas.has_older:
            raise OlderReplica("A retry needs all of the gateway's replicas upgraded.")
        for _ in range(_TRIES):
            is_repeat = seen_revision is not None and job.revision > seen_revision
            if is_repeat and job.retried_from is not None:
                return job
            with contextlib.suppress(Conflict):  # One of the jobs has changed meanwhile.
                await self._revive(user, job)
                return await self._records.get(job.key)
            await self._registry.refresh()
            job = await self._records.get(job.key)
        raise JobConflict("The jobs keep changing. Try again.")

    async def _revive(self, user: User, job: Job) -> None:
        live = [one for one in self._records.live() if one.owner == job.owner and one.after]
        chosen = await self._with_dependents(await self._asked_for(job))
        await self._require_runnable(user, chosen)
        keys = {one.key for one in chosen}
        # If one of these is failed meanwhile, it is missing from those that were chosen.
        endangered = [one.key for one in live if keys.intersection(one.after.values())]

        def edit(transaction: Transaction) -> None:
            self._jobs.require_open()
            if not all(map(transaction.records(self._records).get, endangered)):
                raise Conflict
            for one in chosen:
                _reset(transaction.revive(self._records, one), user)
                if one.items:
                    transaction.execute(self._registry.map_items.forgetting_failures(one))
            transaction.execute(self._records.checking(chosen, self._jobs.limits))
            message = f"Retried the job {job.id}."
            transaction.audit(AuditEntry(user.name, "job_retried", message, job.owner))

        await self._registry.store.write(edit, alone=True)

    async def _asked_for(self, job: Job) -> list[Job]:
        """Return the job and, for a pipeline, its steps that are not done."""
        if job.ended_at is None:
            raise JobConflict(f"The job {job.id!r} has not ended.")
        if job.status is JobStatus.DONE:
            raise JobConflict(f"The job {job.id!r} is done, so its files are gone. Submit it anew.")
        needed = filter(None, [await self._records.find(key) for key in job.after.values()])
        undone = [one for one in needed if one.ended_at and one.status is not JobStatus.DONE]
        if job.steps:
            return [*undone, job]
        if undone and job.spec.run_if == "done":
            raise JobConflict(f"The job {job.id!r} needs {undone[0].id!r}. Retry that one.")
        return [job]

    async def _with_dependents(self, jobs: list[Job]) -> list[Job]:
        chosen = {job.key: job for job in jobs}
        since = min(job.created_at for job in jobs)
        dependents: dict[str, list[Job]] = {}
        for other in await self._records.ended_dependents(jobs[-1], since):
            is_kept_back = other.reason and other.reason.code in _BECAUSE_OF_ANOTHER
            if other.steps or other.follows_retries or is_kept_back:
                for key in other.after.values():
                    dependents.setdefault(key, []).append(other)
        pending = list(chosen)
        while pending:
            for other in dependents.pop(pending.pop(), ()):
                chosen.setdefault(other.key, other)
                pending.append(other.key)
        return list(chosen.values())

    async def _require_runnable(self, user: User, jobs: list[Job]) -> None:
        with_programs = [job for job in jobs if not job.steps]
        with_files = await self._registry.job_data.has_files([job.key for job in with_programs])
        for job in with_programs:
            if job.is_damaged or job.key not in with_files:
                raise JobConflict(f"The files of the job {job.id!r} are gone. Submit it anew.")
            if len(job.attempts) >= MOST_ATTEMPTS:
                raise JobConflict(f"The job {job.id!r} has had {MOST_ATTEMPTS} attempts.")
            own = job.spec.cluster
            guests = own.blueprint.spec.guest_caps if isinstance(own, OwnCluster) else ()
            for backend in (job.spec.driver.backend, *guests):
                self._admission.require_access(user, backend)
            await self._jobs.admission.costs.check_payer(user, job.spec.tags)
            await self._registry.secrets.values(user.name, user.groups, job.spec.secrets)


def _reset(job: Job, user: User) -> None:
    job.owner_groups, job.retried_from = tuple(sorted(user.groups)), len(job.attempts)
    job.status, job.retry_at = JobStatus.WAITING, 0
    job.stop_reason = job.reason = job.output_warning = None
    job.result_format = job.result_size = None
    job.items = job.items and job.items.for_retry()
