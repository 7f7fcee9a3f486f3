"""Jobs. Their files and results are stored apart from them."""

import logging
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from ..._errors import Damaged, JobConflict, NoJob, OverQuota, Refusal
from ..._model import Job, JobLimits, JobSpec, JobStatus, unknown_job_spec
from ..._text import listed
from .. import tables
from ..audit import AuditEntry, save_entries
from ..database import Work
from ..job_data import follow_change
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
                follow_change(connection, change.old, change.new)


class StoredJobs(ListedKind[Job]):
    live_statuses = frozenset({JobStatus.WAITING, JobStatus.RUNNING})

    def __init__(self, store: Store, sealer: Sealer) -> None:
        super().__init__(store, "job", _JobRows(sealer))
        self._sealer = sealer

    async def by_id(self, owner: str, job_id: str) -> Job | None:
        if job := await self._live_by_name(owner, job_id):
            return job
        return await self._first(self._select(_jobs.owner == owner, _jobs.id == job_id))

    async def statuses(self, owner: str, ids: Collection[str]) -> dict[str, JobStatus]:
        """Return those of the owner's jobs that have these ids."""
        query = sa.select(_jobs.id, _jobs.status).where(_jobs.owner == owner, _jobs.id.in_(ids))
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return {row.id: JobStatus(row.status) for row in rows}

    async def ended_dependents(self, job: Job, since: float) -> list[Job]:
        """Return the jobs that a retry of `job` could concern, which have ended since then."""
        may_run = _jobs.status != JobStatus.DONE
        if job.steps or job.pipeline:
            may_run |= _jobs.pipeline == (job.pipeline or job.id)
        waits = sa.cast(_jobs.after, sa.Text) != "{}", _jobs.ended_at >= since
        return await self._load(self._select(_jobs.owner == job.owner, may_run, *waits))

    def adding(self, jobs: Sequence[Job], limits: JobLimits) -> Callable[[Transaction], None]:
        """Return an edit that adds a job, which comes last, and its steps."""
        specs = [_SPEC.dump_json(job.spec) for job in jobs]
        columns = [{"sealed": self._sealer.seal(spec), "kept_size": len(spec)} for spec in specs]

        def edit(transaction: Transaction) -> None:
            for job, own in zip(jobs, columns, strict=True):
                transaction.add(self, job, **own)
            transaction.execute(self.checking(jobs, limits))

        return edit

    def checking(self, jobs: Sequence[Job], limits: JobLimits) -> Work[None]:
        """Return the step that must pass when these jobs of one owner become live."""

        def check(connection: sa.Connection) -> None:
            count = sa.select(sa.func.count()).where(_jobs.owner == jobs[0].owner, _IS_LIVE)
            if connection.execute(count).scalar_one() > limits.unfinished:
                raise OverQuota(f"A user may have {limits.unfinished} jobs that have not ended.")
            for name, key in {pair for job in jobs for pair in job.after.items()}:
                if not connection.scalar(sa.select(_jobs.key).where(_jobs.key == key)):
                    raise NoJob(f"The job {name!r}, which it needs, has been deleted.")

        return check

    async def add(
        self, job: Job, edit: Callable[[Transaction], None], term: int | None = None
    ) -> Job:
        """Commit an edit that adds the job. If its owner has one of that id, return that one."""
        try:
            await self._store.write(edit, term, alone=True)
        except sa.exc.IntegrityError:
            if twin := await self.by_id(job.owner, job.id):
                return twin
            if taken := await self.statuses(job.owner, list(job.steps or ())):
                raise JobConflict(f"A step would take the id of your job {min(taken)!r}.") from None
            raise JobConflict(f"The job {job.id!r} was being deleted. Submit it again.") from None
        return job

    async def remove(self, job: Job, entry: AuditEntry) -> None:
        """Delete a job that has ended, with its runs and its steps."""
        keys = [job.key, *(job.after.values() if job.steps else ())]

        def delete(connection: sa.Connection) -> None:
            dependents = _dependents(connection)
            for one in (doomed := self.rows.load_keys(connection, keys)):
                if one.ended_at is None:
                    raise JobConflict(f"The job {one.id!r} has been retried. Stop it first.")
                if waiting := dependents.get(one.key):
                    raise JobConflict(f"The job {one.id!r} is needed by {listed(waiting)}.")
                _delete(connection, one)
            if doomed:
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


def _delete(connection: sa.Connection, job: Job) -> None:
    runs = [attempt.run for attempt in job.attempts]
    connection.execute(tables.clusters.delete().where(tables.clusters.c.name.in_(runs)))
    connection.execute(tables.jobs.delete().where(_jobs.key == job.key))
