"""The bytes of jobs: their files and their results.

They are stored by a step of the transaction that changes their job, so that both commit or neither
does. Such a step runs after the job's row has been written.
"""

import asyncio
from typing import Any, Literal, TypeAlias

import sqlalchemy as sa

from .._model import Job
from . import tables
from .database import Database, Work
from .sealing import Sealer
from .storage import require_storage

DataKind: TypeAlias = Literal["files", "result"]

_data = tables.job_data.c


class JobData:
    def __init__(self, database: Database, sealer: Sealer) -> None:
        self._database, self._sealer = database, sealer

    async def get(self, key: str, kind: DataKind) -> bytes | None:
        query = sa.select(_data.sealed).where(_data.job == key, _data.kind == kind)
        sealed = await self._database.read(lambda connection: connection.scalar(query))
        return None if sealed is None else await asyncio.to_thread(self._sealer.open, sealed)

    async def saving_files(self, job: Job, files: bytes, storage: int) -> Work[None]:
        """Return the step that saves a new job's files, if they fit in its owner's `storage`."""
        row = await self._row(job, "files", files)

        def save(connection: sa.Connection) -> None:
            require_storage(connection, job.owner, len(files), storage)
            self._database.require_room(connection, len(files))
            connection.execute(tables.job_data.insert(), row)

        return save

    async def saving_result(self, job: Job, result: bytes, storage: int) -> Work[None]:
        """Return the step that saves a job's result, if it fits in its owner's `storage`."""
        row = await self._row(job, "result", result)

        def save(connection: sa.Connection) -> None:
            if result:
                # The job's row already counts the result. The files go when the job ends, so the
                # result may take their room.
                require_storage(connection, job.owner, -_size_of_files(connection, job), storage)
                self._database.require_room(connection, len(result))
            _delete(connection, job, "result")
            connection.execute(tables.job_data.insert(), row)

        return save

    async def _row(self, job: Job, kind: DataKind, data: bytes) -> dict[str, Any]:
        sealed = await asyncio.to_thread(self._sealer.seal, data)
        return {"job": job.key, "kind": kind, "size": len(data), "sealed": sealed}


def delete_unneeded(connection: sa.Connection, old: Job, new: Job) -> None:
    """Delete what a job no longer needs, in the transaction that changes it from `old` to `new`."""
    if new.ended_at is not None:
        _delete(connection, new, "files")
    if old.result_format and not new.result_format:
        _delete(connection, new, "result")


def _delete(connection: sa.Connection, job: Job, kind: DataKind) -> None:
    connection.execute(tables.job_data.delete().where(_data.job == job.key, _data.kind == kind))


def _size_of_files(connection: sa.Connection, job: Job) -> int:
    query = sa.select(_data.size).where(_data.job == job.key, _data.kind == "files")
    return connection.scalar(query) or 0
