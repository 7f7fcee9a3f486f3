"""Jobs. Their files and results are stored apart from them."""

import logging
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from ..._errors import Damaged, JobConflict, NoJob, OverQuota, Refusal
from ..._model import Job, JobLimits, JobSpec, JobStatus, unknown_job_spec
from ..._text import listed
from .. import tables
from ..audit import AuditEntry, save_entries
from ..database import Work
from ..job_data import delete_unneeded
from ..sealing import Sealer
from ..store import Change, FlatRows, ListedKind, Store, Transaction

log = logging.getLogger(__name__)

_LONGEST_DELETE = 120
_FORGOTTEN_AT_ONCE = 10
_SPEC = TypeAdapter(JobSpec)
_jobs = tables.jobs.c
_IS_LIVE = _jobs.ended_at.is_(None)


class _JobRows(FlatRows[Job]):
    def __init__(self, sealer: Sealer) -> None:
        super().__init__(tables.jobs, Job)
        self._sealer = sealer

    def from_row(self, row: dict[str, Any]) -> Job:
        try:
            row["spec"] = _SPEC.validate_json(self._sealer.open(row["sealed"]))
        except Damaged:
            log.warning("The record of the job %r of %r is damaged", row["id"], row["owner"])
            row |= {"spec": unknown_job_spec(row["engine"]), "is_damaged": True}
        return super().from_row(row)

    def save(
        self, connection: sa.Connection, changes: Collection[Change[Job]], sequence: int
    ) -> None:
        super().save(connection, changes, sequence)
        for change in changes:
            if change.old:
                delete_unneeded(connection, change.old, change.new)


class StoredJobs(ListedKind[Job]):
    live_statuses = frozenset({JobStatus.WAITING, JobStatus.RUNNING})

    def __init__(self, store: Store, sealer: Sealer) -> None:
        super().__init__(store, "job", _JobRows(sealer))
        self._sealer = sealer

    async def by_id(self, owner: str, job_id: str) -> Job | None:
        if job := await self._live_by_name(owner, job_id):
            return job
        return await self._first(self._select(_jobs.owner == owner, _jobs.id == job_id))

    async def add(self, job: Job, limits: JobLimits, entry: AuditEntry, step: Work[None]) -> Job:
        """Store and return the job or, if its owner has one of that id already, return that one.

        `step` runs in the same transaction, after the job has been saved.
        """
        spec = _SPEC.dump_json(job.spec)
        sealed = self._sealer.seal(spec)

        def check(connection: sa.Connection) -> None:
            count = sa.select(sa.func.count()).where(_jobs.owner == job.owner, _IS_LIVE)
            if connection.execute(count).scalar_one() > limits.unfinished:
                raise OverQuota(f"A user may have {limits.unfinished} jobs that have not ended.")
            for key in job.after.values():
                if not connection.scalar(sa.select(_jobs.key).where(_jobs.key == key)):
                    raise self.missing(key)

        def edit(transaction: Transaction) -> None:
            transaction.add(self, job, sealed=sealed, kept_size=len(spec))
            transaction.audit(entry)
            transaction.execute(check)
            transaction.execute(step)

        try:
            await self._store.write(edit, alone=True)
        except sa.exc.IntegrityError:
            if twin := await self.by_id(job.owner, job.id):
                return twin
            raise JobConflict(f"The job {job.id!r} was being deleted. Submit it again.") from None
        return job

    async def remove(self, job: Job, entry: AuditEntry) -> None:
        """Delete a job that has ended, with its runs."""

        def delete(connection: sa.Connection) -> None:
            if waiting := _dependents(connection).get(job.key):
                raise JobConflict(f"The job {job.id!r} is needed by {listed(waiting)}.")
            if _delete(connection, job):
                save_entries(connection, entry)

        await self._database.write(delete)

    async def forget_ended(self, before: float) -> None:
        def delete_some(connection: sa.Connection) -> bool:
            needed = _dependents(connection)
            query = sa.select(_jobs.key).where(_jobs.ended_at < before)
            expired = connection.scalars(query.limit(len(needed) + _FORGOTTEN_AT_ONCE))
            keys = [key for key in expired if key not in needed][:_FORGOTTEN_AT_ONCE]
            for job in self.rows.load_keys(connection, keys):
                _delete(connection, job)
            return bool(keys)

        while await self._database.write(delete_some, _LONGEST_DELETE):
            pass

    # What the store calls

    def missing(self, key: str) -> Refusal:
        return NoJob("The job has been deleted.")

    def own_name(self, record: Job) -> tuple[str, str]:
        return record.owner, record.id


def _dependents(connection: sa.Connection) -> dict[str, list[str]]:
    """Return the ids of live jobs, by the key of each job that they need."""
    found: dict[str, list[str]] = {}
    for row in connection.execute(sa.select(_jobs.id, _jobs.after).where(_IS_LIVE)):
        for key in row.after.values():
            found.setdefault(key, []).append(row.id)
    return found


def _delete(connection: sa.Connection, job: Job) -> bool:
    runs = [attempt.run for attempt in job.attempts]
    connection.execute(tables.clusters.delete().where(tables.clusters.c.name.in_(runs)))
    return bool(connection.execute(tables.jobs.delete().where(_jobs.key == job.key)).rowcount)
