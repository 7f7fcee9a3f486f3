"""Jobs, with their files and results. Those that have not ended are in memory too."""

import asyncio
import contextlib
import copy
import time
import weakref
from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._errors import JobConflict, NoJob, OverQuota, Unavailable
from .._model import Job, JobLimits, JobSpec, JobStatus
from .._text import listed
from .._units import format_size
from . import tables
from .audit import AuditEntry, save_entries
from .database import Database, Result
from .roster import BEAT
from .sealing import Sealer

DataKind: TypeAlias = Literal["files", "result"]

_LONGEST_TRANSFER = 120
_MOST_FORGOTTEN = 1000
_JOB, _SPEC = TypeAdapter(Job), TypeAdapter(JobSpec)
_PLAIN_FIELDS = {field.name for field in fields(Job)} - {"spec"}
_jobs, _data = tables.jobs.c, tables.job_data.c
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
        query = tables.jobs.select().where(_jobs.status.in_(statuses))
        if owner is not None:
            query = query.where(_jobs.owner == owner)
        if before:
            query = query.where(sa.tuple_(_jobs.created_at, _jobs.key) < before)
        query = query.order_by(_jobs.created_at.desc(), _jobs.key.desc()).limit(limit)
        return await self._database.read(
            lambda connection: [self._job(row) for row in connection.execute(query)]
        )

    async def data(self, key: str, kind: DataKind) -> bytes | None:
        query = sa.select(_data.sealed).where(_data.job == key, _data.kind == kind)
        sealed = await self._database.read(lambda connection: connection.scalar(query))
        return None if sealed is None else await asyncio.to_thread(self._sealer.open, sealed)

    async def wait_for(self, key: str, condition: Callable[[Job], object], timeout: float) -> Job:
        """The job, once `condition` holds, it has ended, or `timeout` has passed."""
        deadline = time.monotonic() + timeout
        while True:
            changed = self._changed.setdefault(key, asyncio.Event())
            job, left = await self.get(key), deadline - time.monotonic()
            if condition(job) or job.ended_at is not None or left <= 0:
                return job
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(left, BEAT))

    # Changing

    async def add(self, job: Job, files: bytes, limits: JobLimits, entry: AuditEntry) -> Job:
        """Returns the owner's job of this id, which is another if there was one."""
        row = _columns(job) | {"sealed": self._sealer.seal(_SPEC.dump_json(job.spec))}
        data = await self._data_row(job.key, "files", files)

        def insert(connection: sa.Connection) -> Job:
            if twin := self._one(connection, _jobs.owner == job.owner, _jobs.id == job.id):
                return twin
            _check_room(connection, job.owner, len(files), limits)
            for key in job.after.values():
                _existing(self._one(connection, _jobs.key == key))
            connection.execute(tables.jobs.insert(), row)
            connection.execute(tables.job_data.insert(), data)
            save_entries(connection, entry)
            return job

        return await self._write(insert, _LONGEST_TRANSFER)

    async def update(
        self,
        key: str,
        edit: Callable[[Job], AuditEntry | None],
        *,
        term: int | None = None,
        result: bytes | None = None,
    ) -> Job:
        """Let `edit` change a copy, and commit it if it differs. One that has ended never changes.

        With a `term`, nothing happens once another replica has taken the lead.
        """
        data = None if result is None else await self._data_row(key, "result", result)

        def change(connection: sa.Connection) -> Job:
            if term not in (None, connection.scalar(sa.select(tables.head.c.term))):
                raise Unavailable("Another replica has taken the lead.")
            old = _existing(self._one(connection, _jobs.key == key))
            if old.ended_at is not None:
                return old
            entry = edit(new := copy.copy(old))
            if new == old and not data:
                return old
            new.revision += 1
            connection.execute(tables.jobs.update().where(_jobs.key == key), _columns(new))
            unneeded = ["files"] * (new.ended_at is not None)
            unneeded += ["result"] * (bool(data) or new.result_format is None)
            connection.execute(
                tables.job_data.delete().where(_data.job == key, _data.kind.in_(unneeded))
            )
            if data:
                connection.execute(tables.job_data.insert(), data)
            save_entries(connection, *filter(None, [entry]))
            return new

        return await self._write(change, _LONGEST_TRANSFER if data else None)

    async def remove(self, job: Job, entry: AuditEntry) -> None:
        def delete(connection: sa.Connection) -> None:
            if waiting := _dependents(connection).get(job.key):
                raise JobConflict(f"The job {job.id!r} is needed by {listed(waiting)}.")
            if _delete(connection, job):
                save_entries(connection, entry)

        await self._database.write(delete)

    async def forget_ended(self, before: float) -> None:
        def delete(connection: sa.Connection) -> None:
            needed = _dependents(connection)
            expired = connection.scalars(sa.select(_jobs.key).where(_jobs.ended_at < before))
            for key in [key for key in expired if key not in needed][:_MOST_FORGOTTEN]:
                _delete(connection, _existing(self._one(connection, _jobs.key == key)))

        await self._database.write(delete, _LONGEST_TRANSFER)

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
            listener()

    async def _data_row(self, key: str, kind: DataKind, data: bytes) -> dict[str, Any]:
        sealed = await asyncio.to_thread(self._sealer.seal, data)
        return {"job": key, "kind": kind, "size": len(data), "sealed": sealed}

    def _one(self, connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Job | None:
        row = connection.execute(tables.jobs.select().where(*conditions)).first()
        return self._job(row) if row else None

    def _job(self, row: sa.Row[Any]) -> Job:
        spec = _SPEC.validate_json(self._sealer.open(row.sealed))
        return _JOB.validate_python(row._asdict() | {"spec": spec})


def _columns(job: Job) -> dict[str, Any]:
    return dict(_JOB.dump_python(job, include=_PLAIN_FIELDS, mode="json"))


def _existing(job: Result | None) -> Result:
    if job is None:
        raise NoJob("The job has been deleted.")
    return job


def _check_room(connection: sa.Connection, owner: str, size: int, limits: JobLimits) -> None:
    count = sa.select(sa.func.count()).where(_jobs.owner == owner, _IS_UNFINISHED)
    if connection.execute(count).scalar_one() >= limits.unfinished:
        raise OverQuota(f"A user may have {limits.unfinished} jobs that have not ended.")
    sizes = sa.select(sa.func.sum(_data.size)).where(_data.job == _jobs.key, _jobs.owner == owner)
    if int(connection.scalar(sizes) or 0) + size > limits.storage:
        raise OverQuota(
            f"A user's job files and results may take {format_size(limits.storage)}. "
            "Delete some jobs that have ended."
        )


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
