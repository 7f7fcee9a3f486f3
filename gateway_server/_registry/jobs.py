"""Jobs. Those that have not ended are in memory too."""

import asyncio
import contextlib
import copy
import logging
import time
import weakref
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._errors import Damaged, JobConflict, NoJob, OverQuota, Unavailable
from .._fair_queue import FairQueue
from .._model import Job, JobLimits, JobSpec, JobStatus, unknown_job_spec
from .._tasks import notify
from .._text import listed
from . import tables
from .audit import AuditEntry, save_entries
from .database import Database, Result, Work, reading_rows_of
from .job_data import delete_unneeded
from .listing import HISTORY_READS, newest
from .roster import BEAT
from .sealing import Sealer

log = logging.getLogger(__name__)

_LONGEST_TRANSFER = 120
_FORGOTTEN_AT_ONCE = 10
_JOB, _SPEC = TypeAdapter(Job), TypeAdapter(JobSpec)
_PLAIN_FIELDS = {field.name for field in fields(Job)} - {"spec", "is_damaged"}
_jobs = tables.jobs.c
_IS_UNFINISHED = _jobs.ended_at.is_(None)


class JobStore:
    """What a read returns is shared: change it by `update` alone."""

    def __init__(self, database: Database, sealer: Sealer) -> None:
        self.unfinished: dict[str, Job] = {}
        self.listeners: list[Callable[[], None]] = []
        self._database, self._sealer = database, sealer
        self._changed = weakref.WeakValueDictionary[str, asyncio.Event]()
        # So that an old reading never overwrites a newer one in memory.
        self._turn = asyncio.Lock()
        self._is_in_doubt = True
        self._history = FairQueue(HISTORY_READS)

    async def catch_up(self) -> None:
        """Learn what other replicas have committed, and commits whose answer was lost."""

        def differences(connection: sa.Connection) -> dict[str, Job | None]:
            query = sa.select(_jobs.key, _jobs.revision).where(_IS_UNFINISHED)
            stored = {row.key: row.revision for row in connection.execute(query)}
            keys = [key for key in stored | known if stored.get(key) != known.get(key)]
            return {key: self._one(connection, _jobs.key == key) for key in keys}

        if self._database.is_shared or self._is_in_doubt:
            async with self._turn:
                known = {key: job.revision for key, job in self.unfinished.items()}
                for key, job in (await self._database.read(differences)).items():
                    self._publish(key, job)
                self._is_in_doubt = False

    # Reading

    async def get(self, key: str) -> Job:
        job = await self._database.read(lambda connection: self._one(connection, _jobs.key == key))
        return _existing(job)

    async def by_id(self, owner: str, job_id: str) -> Job | None:
        named = _jobs.owner == owner, _jobs.id == job_id
        return await self._database.read(lambda connection: self._one(connection, *named))

    async def page(
        self,
        owner: str | None,
        statuses: Collection[JobStatus],
        before: tuple[float, str] | None,
        limit: int,
    ) -> list[Job]:
        """The owner's or everybody's, newest first, from a `(created_at, key)` on."""
        if {JobStatus.WAITING, JobStatus.RUNNING}.issuperset(statuses):
            await self.catch_up()
            jobs = self.unfinished.values()
            found = (job for job in jobs if owner in (None, job.owner) and job.status in statuses)
            return newest(found, lambda job: (job.created_at, job.key), before, limit)
        query = tables.jobs.select().where(_jobs.status.in_(statuses))
        if owner is not None:
            query = query.where(_jobs.owner == owner)
        if before:
            query = query.where(sa.tuple_(_jobs.created_at, _jobs.key) < before)
        query = query.order_by(_jobs.created_at.desc(), _jobs.key.desc()).limit(limit)
        async with self._history.slot(owner or ""):
            return await self._database.read(lambda connection: self._load(connection, query))

    async def wait_for(self, key: str, condition: Callable[[Job], object], timeout: float) -> Job:
        """The job, once `condition` holds, it has ended, or `timeout` has passed."""
        deadline = time.monotonic() + timeout
        while True:
            changed = self._changed.setdefault(key, asyncio.Event())
            job, left = await self.get(key), deadline - time.monotonic()
            if condition(job) or job.ended_at is not None or left <= 0:
                return job
            # Changes to a job in memory are published. Another replica's new one may end unseen.
            pause = left if key in self.unfinished else min(left, BEAT)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), pause)

    # Changing

    async def add(self, job: Job, limits: JobLimits, entry: AuditEntry, step: Work[None]) -> Job:
        """Returns the owner's job of this id, which is another if there was one."""
        spec = _SPEC.dump_json(job.spec)
        row = _columns(job) | {"sealed": self._sealer.seal(spec), "kept_size": len(spec)}

        def insert(connection: sa.Connection) -> Job:
            if twin := self._one(connection, _jobs.owner == job.owner, _jobs.id == job.id):
                return twin
            _check_count(connection, job.owner, limits.unfinished)
            for key in job.after.values():
                _existing(self._one(connection, _jobs.key == key))
            connection.execute(tables.jobs.insert(), row)
            step(connection)
            save_entries(connection, entry)
            return job

        return await self._write(insert, _LONGEST_TRANSFER)

    async def update(
        self,
        key: str,
        edit: Callable[[Job], AuditEntry | None],
        *,
        term: int | None = None,
        step: Work[None] | None = None,
    ) -> Job:
        """Let `edit` change a copy, and commit it if it differs. One that has ended never changes.

        With a `term`, nothing happens once another replica has taken the lead. A `step` runs in
        the same transaction, after the job has been saved.
        """

        def change(connection: sa.Connection) -> Job:
            if term not in (None, connection.scalar(sa.select(tables.head.c.term))):
                raise Unavailable("Another replica has taken the lead.")
            old = _existing(self._one(connection, _jobs.key == key))
            if old.ended_at is not None:
                return old
            entry = edit(new := copy.copy(old))
            if new == old and not step:
                return old
            new.revision += 1
            connection.execute(tables.jobs.update().where(_jobs.key == key), _columns(new))
            delete_unneeded(connection, old, new)
            if step:
                step(connection)
            save_entries(connection, *filter(None, [entry]))
            return new

        return await self._write(change, _LONGEST_TRANSFER if step else None)

    async def remove(self, job: Job, entry: AuditEntry) -> None:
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
            for key in keys:
                _delete(connection, _existing(self._one(connection, _jobs.key == key)))
            return bool(keys)

        while await self._database.write(delete_some, _LONGEST_TRANSFER):
            pass

    async def _write(self, work: Callable[[sa.Connection], Job], timeout: float | None) -> Job:
        async with self._turn:
            was_in_doubt, self._is_in_doubt = self._is_in_doubt, True
            job = await self._database.write(work, timeout)
            self._is_in_doubt = was_in_doubt
            self._publish(job.key, job)
        return job

    def _publish(self, key: str, job: Job | None) -> None:
        if job and job.ended_at is None:
            self.unfinished[key] = job
        else:
            self.unfinished.pop(key, None)
        if changed := self._changed.pop(key, None):
            changed.set()
        for listener in self.listeners:
            notify(listener)

    def _one(self, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Job | None:
        return next(iter(self._load(connection, tables.jobs.select().where(*conditions))), None)

    @reading_rows_of(tables.jobs)
    def _load(self, connection: sa.Connection, query: sa.Select[Any]) -> list[Job]:
        return [self._job(row) for row in connection.execute(query)]

    def _job(self, row: sa.Row[Any]) -> Job:
        try:
            opened: dict[str, Any] = {"spec": _SPEC.validate_json(self._sealer.open(row.sealed))}
        except Damaged:
            log.warning("The record of the job %r of %r is damaged", row.id, row.owner)
            opened = {"spec": unknown_job_spec(row.engine), "is_damaged": True}
        return _JOB.validate_python(row._asdict() | opened)


def _columns(job: Job) -> dict[str, Any]:
    return dict(_JOB.dump_python(job, include=_PLAIN_FIELDS, mode="json"))


def _existing(job: Result | None) -> Result:
    if job is None:
        raise NoJob("The job has been deleted.")
    return job


def _check_count(connection: sa.Connection, owner: str, limit: int) -> None:
    count = sa.select(sa.func.count()).where(_jobs.owner == owner, _IS_UNFINISHED)
    if connection.execute(count).scalar_one() >= limit:
        raise OverQuota(f"A user may have {limit} jobs that have not ended.")


def _dependents(connection: sa.Connection) -> dict[str, list[str]]:
    """The ids of unfinished jobs, by the key of each job that they need."""
    found: dict[str, list[str]] = {}
    for row in connection.execute(sa.select(_jobs.id, _jobs.after).where(_IS_UNFINISHED)):
        for key in row.after.values():
            found.setdefault(key, []).append(row.id)
    return found


def _delete(connection: sa.Connection, job: Job) -> bool:
    runs = [attempt.run for attempt in job.attempts]
    connection.execute(tables.clusters.delete().where(tables.clusters.c.name.in_(runs)))
    return bool(connection.execute(tables.jobs.delete().where(_jobs.key == job.key)).rowcount)
