"""What users do with their jobs. A change records what is wanted, and the dispatcher acts."""

import asyncio
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .._engines import Engines
from .._errors import Forbidden, JobConflict, NoJob, Unavailable
from .._model import (
    Job,
    JobLimits,
    JobStatus,
    Reason,
)
from .._registry import AuditEntry, Content, Registry, Stored, Transaction
from .._text import is_one_line, normal_name, shown
from ..models import User
from .cluster_requests import folded
from .clusters import stop_reason
from .file_intake import CheckedFiles, FileIntake
from .job_admission import JobAdmission
from .job_files import JobFiles
from .job_requests import JobRequest, checked_id
from .permissions import require_admin
from .software_requests import SoftwareRequest


@dataclass(frozen=True, slots=True)
class Submitted:
    job: Job
    is_new: bool
    warning: str | None


class Jobs:
    def __init__(
        self,
        registry: Registry,
        engines: Engines,
        admission: JobAdmission,
        limits: JobLimits,
    ) -> None:
        self.admission, self.limits = admission, limits
        self.file_intake = FileIntake(registry, limits)
        self._registry, self._jobs = registry, registry.jobs
        self._engines = engines
        self._is_closing = False

    async def get(self, user: User, job_id: str, owner: str | None = None) -> Job:
        """One's own or, for an admin, the owner's."""
        owner, key = user.name if owner is None else normal_name(owner), folded(job_id)
        if owner != user.name:
            require_admin(user, "see other people's jobs")
        if not (job := is_one_line(owner + key) and await self._jobs.by_id(owner, key)):
            raise NoJob(f"There is no job {shown(job_id)}.")
        return job

    async def submit(self, user: User, request: JobRequest, files: JobFiles) -> Submitted:
        """A new job, unless the request's id already stands for one."""
        digest = await self.digest(request, files)
        job_id = f"job-{secrets.token_hex(5)}" if request.id is None else checked_id(request.id)
        new, warning = None, None
        if not (job := await self._jobs.by_id(user.name, job_id)):
            checked, warning = await self.check_files(user, request, files)
            *_, new = jobs = await self.admission.admit(user, request, files.named, job_id, digest)
            entry = AuditEntry(
                user.name, "job_submitted", f"Submitted the job {job_id}.", user.name
            )
            async with self.file_intake.storing(user.name, checked) as rows:
                job = await self._jobs.add(new, self.adding(jobs, rows, entry))
            warnings = warning, self.admission.costs.warning(user, request.tags)
            warning = " ".join(filter(None, warnings)) or None
        if job is not new and (job.digest != digest or job.ended_at is not None):
            warning = _exists_already(job, is_same_request=job.digest == digest)
        return Submitted(job, job is new, warning)

    async def digest(self, request: JobRequest, files: JobFiles) -> str:
        await asyncio.to_thread(request.check_size)
        return await asyncio.to_thread(request.digest, files)

    async def check_files(
        self, user: User, request: JobRequest, files: JobFiles
    ) -> tuple[CheckedFiles, str | None]:
        """Return the files if they will do for the request, and any warning about it."""
        checked, warning = await self.file_intake.check(user.name, files), None
        for one in request.steps.values() or [request]:
            if (script := one.program.script) and script in files.named:
                text = await self.file_intake.beginning_of(checked, script)
                warning = one.check_script(self._engines, script, text) or warning
            warning = warning or _for_the_program_only(one)
        return checked, warning

    def adding(
        self, jobs: Sequence[Job], files: Mapping[str, Stored], entry: AuditEntry
    ) -> Callable[[Transaction], None]:
        """Return the edit that stores what `admission` has returned. It must commit alone."""
        add_records = self._jobs.adding(jobs, self.limits)
        save_files = self._registry.job_data.saving_files(jobs, files, self.limits.storage)

        def edit(transaction: Transaction) -> None:
            self.require_open()
            add_records(transaction)
            transaction.audit(entry)
            transaction.execute(save_files)

        return edit

    def require_open(self) -> None:
        """Call this in an edit that makes a job live."""
        if self._is_closing:
            raise Unavailable("The gateway is shutting down.")

    async def stop(self, user: User, job: Job, why: str | None) -> Job:
        return await self._stop(job, stop_reason(user, job.owner, why), user.name)

    def stop_in(self, transaction: Transaction, job: Job, reason: Reason, by: str | None) -> None:
        """Stop a job, with its steps, as part of an edit."""
        if not (draft := transaction.draft(self._jobs, job.key)) or draft.stop_reason:
            return
        for key in (job.key, *(job.after.values() if job.steps else ())):
            if one := transaction.draft(self._jobs, key):
                one.stop_reason = one.stop_reason or reason
        message = f"The job {job.id}: {reason.message}"
        transaction.audit(AuditEntry(by, "job_stopped", message, job.owner))

    async def stop_all(self, reason: Reason) -> None:
        """Refuse new jobs, stop the others, and wait until all have ended."""
        self._is_closing = True
        # This waits for the edits that are under way, one of which may be adding a job.
        await self._registry.store.write(lambda _: None, alone=True)
        # Newest first, or a job would be failed by one that it needs.
        jobs = sorted(self._jobs.live(), key=lambda job: -job.created_at)
        for job in jobs:
            await self._stop(job, reason, None)
        for job in jobs:
            await self._jobs.wait_for(job.key, lambda _: False)

    async def delete(self, user: User, job: Job) -> None:
        if job.ended_at is None:
            raise JobConflict(f"The job {job.id!r} has not ended. Stop it first.")
        if job.pipeline and await self._jobs.by_id(job.owner, job.pipeline):
            raise JobConflict(f"The job {job.id!r} is a step. Delete {job.pipeline!r} instead.")
        entry = AuditEntry(user.name, "job_deleted", f"Deleted the job {job.id}.", job.owner)
        await self._jobs.remove(job, entry)

    async def result(self, user: User, job: Job) -> Content:
        if user.name != job.owner:
            raise Forbidden("Only its owner may fetch a job's result.")
        if job.items:
            raise JobConflict(f"The job {job.id!r} is a map. Each of its items has a result.")
        if job.status is not JobStatus.DONE:
            why = job.reason.message if job.reason else "It has not ended."
            raise JobConflict(f"The job {job.id!r} has no result. {why}")
        return await self._registry.job_data.result(job.owner, job.key)

    async def _stop(self, job: Job, reason: Reason, by: str | None) -> Job:
        def edit(transaction: Transaction) -> None:
            self.stop_in(transaction, job, reason, by)

        await self._registry.store.write(edit)
        return await self._jobs.get(job.key)


def _for_the_program_only(request: JobRequest) -> str | None:
    if request.cluster and request.own_cluster.software not in (None, SoftwareRequest()):
        return (
            "On a cluster that exists, only the job's program gets the job's software. "
            "To give it to the workers too, sync the cluster."
        )
    if request.cluster and request.own_cluster.secrets:
        return "On a cluster that exists, only the job's program gets the job's secrets."
    return None


def _exists_already(job: Job, *, is_same_request: bool) -> str:
    state, why = "has ended" if is_same_request else "stays as it was first submitted", ""
    if job.reason and job.status is not JobStatus.DONE:
        state = "has failed" if job.status is JobStatus.FAILED else "was stopped"
        why = f" {job.reason.message.removesuffix('.')}."
    return (
        f"The job {job.id!r} exists and {state}, so nothing new runs.{why} "
        "To run this, delete that job or choose another id."
    )
