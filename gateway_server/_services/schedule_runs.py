"""Makes a schedule's job for one tick. Its request is admitted anew, by today's config."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import TypeAdapter

from .._model import Job, Schedule
from .._registry import AuditEntry, Registry, Transaction
from .job_requests import JobRequest
from .jobs import Jobs
from .schedule_owners import ScheduleOwners


@dataclass(frozen=True, slots=True)
class StoredRequest:
    request: JobRequest
    file_names: list[str]

    def dump(self) -> bytes:
        return _STORED.dump_json(self)


_STORED = TypeAdapter(StoredRequest)


class ScheduleRuns:
    def __init__(self, registry: Registry, jobs: Jobs, owners: ScheduleOwners) -> None:
        self._registry, self._jobs, self._owners = registry, jobs, owners

    async def prepare(
        self, schedule: Schedule, tick: float, job_id: str, by: str | None
    ) -> tuple[Job, Callable[[Transaction], None]]:
        """Return the job and the edit that adds it, or raise a `Refusal`."""
        user = self._owners.acting_for(schedule.owner, schedule.login)
        template = await self._registry.schedules.template(schedule)
        stored = _STORED.validate_json(template.request)
        jobs = await self._jobs.admission.admit(
            user, stored.request, stored.file_names, job_id, schedule.digest
        )
        for job in jobs:
            job.schedule = schedule.name
            job.tick = schedule.timetable.local(tick).isoformat(timespec="seconds")
        message = f"Submitted the job {job_id}, for the schedule {schedule.name}."
        entry = AuditEntry(by, "job_submitted", message, schedule.owner)
        return jobs[-1], self._jobs.adding(jobs, template.files, entry)
