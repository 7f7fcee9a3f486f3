"""The files that jobs leave behind. Each is a range of a blob."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from .._blobs import CHUNK_SIZE
from .._errors import Invalid
from .._model import Job
from . import tables
from .blobs import Blob, Content, Contents, Stored
from .database import Database, Work
from .storage import Allowances, count_toward_job

MOST_OUTPUTS = 10_000
"""Of one attempt, or of one item of a map."""

_NO_ITEM = -1
_BYTES_OF_A_ROW = 200
_outputs = tables.job_outputs.c


@dataclass(frozen=True, slots=True)
class Output:
    path: str
    start: int
    size: int


class JobOutputs:
    def __init__(self, database: Database, contents: Contents) -> None:
        self._database, self._contents = database, contents
        self._allowances = Allowances()

    async def page(self, job: str, after: str, limit: int) -> list[Output]:
        """Return the outputs of the job with this key whose paths follow `after`."""
        query = sa.select(_outputs.path, _outputs.start, _outputs.size)
        query = query.where(_outputs.job == job, _outputs.path > after)
        query = query.order_by(_outputs.path).limit(limit)
        return await self._database.read(lambda one: [Output(*row) for row in one.execute(query)])

    async def open(self, job: str, path: str) -> Content | None:
        query = tables.job_outputs.select().where(_outputs.job == job, _outputs.path == path)

        def find(connection: sa.Connection) -> Content | None:
            if (row := connection.execute(query).first()) is None:
                return None
            return _part(self._contents.of_blob(connection, row.blob_id), row.start, row.size)

        return await self._database.read(find)

    def saving(
        self,
        job: Job,
        item: int | None,
        blob: Blob | None,
        outputs: Sequence[Output],
        storage: int,
        *,
        is_first: bool,
    ) -> Work[None]:
        """Return the step that adds outputs. The first ones replace those of an earlier try."""
        of_item = _outputs.job == job.key, _outputs.item == (_NO_ITEM if item is None else item)
        common = {"job": job.key, "item": _NO_ITEM if item is None else item}
        paths = [output.path for output in outputs]

        def measure(connection: sa.Connection) -> tuple[int, int]:
            lengths = sa.func.coalesce(sa.func.sum(sa.func.length(_outputs.path)), 0)
            query = sa.select(sa.func.count(), lengths).where(*of_item)
            count, length = connection.execute(query).one()
            return count, count * _BYTES_OF_A_ROW + int(length)

        def save(connection: sa.Connection) -> None:
            _, before = measure(connection)
            replaced = sa.true() if is_first else _outputs.path.in_(paths)
            connection.execute(tables.job_outputs.delete().where(*of_item, replaced))
            if blob and outputs:
                self._contents.attach(connection, Stored(blob.size, b"", blob.id))
                rows = [asdict(one) | common | {"blob_id": blob.id} for one in outputs]
                connection.execute(tables.job_outputs.insert(), rows)
            count, after = measure(connection)
            if count > MOST_OUTPUTS:
                raise Invalid(f"A program may leave {MOST_OUTPUTS:,} files.")
            count_toward_job(connection, job.key, after - before)
            if outputs:
                now = self._database.now(connection)
                self._allowances.require(connection, job.owner, after - before, storage, now)

        return save


def _part(whole: Content, start: int, size: int) -> Content:
    async def pieces(position: int) -> AsyncIterator[bytes]:
        if (left := size - position) <= 0:
            return
        async for piece in whole.pieces(start + position):
            yield piece[:left]
            if (left := left - len(piece)) <= 0:
                return

    return Content(size, min(whole.size, CHUNK_SIZE), pieces)
