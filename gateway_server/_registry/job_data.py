"""The bytes of jobs: their files and their results.

They are first written to a blob, if they are large. A step of the transaction that changes their
job then refers to them, so that both commit or neither does. Such a step runs after the job's row
has been written.
"""

import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Collection, Mapping, Sequence
from dataclasses import asdict

import sqlalchemy as sa

from .._errors import Damaged, Unavailable
from .._model import Job, JobStatus
from . import tables
from .blobs import Content, Contents, Stored
from .database import Database, Work
from .storage import SMALLEST_BLOB, count_toward_job, require_storage

FILES, RESULT = "files", "result"
"""The kinds of row: the archive of a job's files, and its result."""

_data, _blobs = tables.job_data.c, tables.blobs.c


def uploaded_file(number: int) -> str:
    """Return the kind of row of a file that was uploaded by itself, and is not in the archive."""
    return f"upload-{number}"


class JobData:
    def __init__(self, database: Database, contents: Contents) -> None:
        self._database, self._contents = database, contents

    async def open(self, owner: str, key: str, kind: str) -> Content | None:
        """Return one content of the job with this key. Nothing large is read until it is used."""
        if_small = sa.case((_data.size <= SMALLEST_BLOB, _data.sealed)).label("sealed")
        query = sa.select(_data.size, _data.blob_id, if_small).where(_is_row(key, kind))

        def find(connection: sa.Connection) -> Content | None:
            if (row := connection.execute(query).first()) is None:
                return None
            if row.blob_id:
                return self._contents.of_blob(connection, row.blob_id)
            if row.sealed is not None:
                return self._contents.of_small_row(row.size, row.sealed)
            return self._contents.of_large_row(owner, (key, kind), row.size, load)

        async def load() -> bytes:
            whole = sa.select(_data.sealed).where(_is_row(key, kind))
            sealed: bytes | None = await self._database.read(lambda one: one.scalar(whole))
            if not sealed:
                raise Unavailable("That has just been moved or deleted. Try again.")
            return sealed

        return await self._database.read(find)

    async def result(self, owner: str, key: str) -> Content:
        """It is empty for a job that has none."""
        return await self.open(owner, key, RESULT) or self._contents.of_small_row(0, None)

    async def has_files(self, keys: Collection[str]) -> set[str]:
        """Return those of the keys whose jobs still have their files."""
        query = sa.select(_data.job).where(_data.job.in_(keys), _data.kind == FILES)
        return await self._database.read(lambda connection: set(connection.scalars(query)))

    def saving_files(
        self, jobs: Sequence[Job], files: Mapping[str, Stored], storage: int
    ) -> Work[None]:
        """Return the step that gives new jobs of one owner these rows, if they fit in `storage`."""

        def save(connection: sa.Connection) -> None:
            for job in jobs:
                if not job.steps:
                    self._insert(connection, job, {**files, **software_rows(job)})
            require_storage(connection, jobs[0].owner, storage, self._database.now(connection))

        return save

    @contextlib.asynccontextmanager
    async def saving_result(
        self, job: Job, pieces: AsyncIterable[bytes], expected_size: int, storage: int
    ) -> AsyncIterator[tuple[int, Work[None]]]:
        """Yield a result's size, and the step that saves it if it fits in the owner's `storage`."""

        def limit(connection: sa.Connection) -> int:
            # The files go when the job is done, so the result may take their room.
            return storage + _size_of_own_files(connection, job)

        def save(connection: sa.Connection) -> None:
            connection.execute(tables.job_data.delete().where(_is_row(job.key, RESULT)))
            self._insert(connection, job, {RESULT: stored})
            if stored.size:
                now = self._database.now(connection)
                require_storage(connection, job.owner, limit(connection), now)

        async with self._contents.storing(
            job.owner,
            pieces,
            expected_size=expected_size,
            storage=await self._database.read(limit),
            purpose=f"result of {job.key}",
        ) as stored:
            yield stored.size, save

    async def move_to_blobs(self) -> None:
        """Move out of their rows large contents that were stored by or for an older version."""
        query = sa.select(tables.jobs.c.owner, _data.job, _data.kind).select_from(
            tables.job_data.join(tables.jobs)
        )
        query = query.where(_data.size > SMALLEST_BLOB, _data.blob_id.is_(None))
        if self._contents.can_use_blobs():
            for row in await self._database.read(lambda one: one.execute(query).all()):
                with contextlib.suppress(Damaged):  # Whoever asks for it is told.
                    await self._move(*row)

    async def _move(self, owner: str, key: str, kind: str) -> None:
        def replace(connection: sa.Connection) -> None:
            is_unchanged = _is_row(key, kind), _data.size == stored.size, _data.blob_id.is_(None)
            update = tables.job_data.update().where(*is_unchanged)
            self._contents.attach(connection, stored)
            connection.execute(update.values(sealed=stored.sealed, blob_id=stored.blob_id))

        if content := await self.open(owner, key, kind):
            async with self._contents.storing(
                owner, content.pieces(0), expected_size=content.size, storage=None
            ) as stored:
                await self._database.write(replace)

    def _insert(self, connection: sa.Connection, job: Job, by_kind: dict[str, Stored]) -> None:
        self._contents.attach(connection, *by_kind.values())
        rows = [asdict(one) | {"job": job.key, "kind": kind} for kind, one in by_kind.items()]
        connection.execute(tables.job_data.insert(), rows)


def follow_change(connection: sa.Connection, old: Job, new: Job) -> None:
    """Bring a job's data in line, in the transaction that changes it from `old` to `new`."""
    delete = tables.job_data.delete().where(_data.job == new.key)
    if new.status is JobStatus.DONE and not new.follows_retries:
        connection.execute(delete.where(_data.kind != RESULT))
    elif (old.ended_at is None) != (new.ended_at is None):
        # The files stay for a retry. Adding up a user's storage looks only at live jobs' files.
        in_row = sa.select(_data.size).where(_is_row(new.key, FILES), _data.blob_id.is_(None))
        size = connection.scalar(in_row) or 0
        count_toward_job(connection, new.key, -size if new.ended_at is None else size)
    if old.result_format and not new.result_format:
        connection.execute(delete.where(_data.kind == RESULT))


def software_rows(job: Job) -> dict[str, Stored]:
    """These rows only keep the blobs of the job's software for as long as the job may need them."""
    archives = job.spec.software.archives if job.spec.software else {}
    return {f"software-{n}": Stored(one.size, b"", one.blob) for n, one in archives.items() if one}


def _is_row(key: str, kind: str) -> sa.ColumnElement[bool]:
    return (_data.job == key) & (_data.kind == kind)


def _size_of_own_files(connection: sa.Connection, job: Job) -> int:
    """Return the size of the job's files, less the blobs that other jobs have too."""
    files, other = (_data.job == job.key, _data.kind != RESULT), tables.job_data.alias()
    in_rows = sa.select(sa.func.sum(_data.size)).where(*files, _data.blob_id.is_(None))
    in_blobs = sa.select(sa.func.sum(_blobs.size)).where(
        _blobs.id.in_(sa.select(_data.blob_id).where(*files)),
        ~sa.exists().where(other.c.blob_id == _blobs.id, other.c.job != job.key),
    )
    return sum(int(connection.scalar(query) or 0) for query in (in_rows, in_blobs))
