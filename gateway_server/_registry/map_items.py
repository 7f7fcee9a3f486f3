"""How the items of maps have ended, with their results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from .._model import ItemEnd, Job, ResultFormat
from . import tables
from .blobs import Content, Contents, Stored
from .database import Database, Work
from .storage import Allowances, count_toward_job

_BYTES_OF_A_ROW = 200
_LARGEST_PAGE = 512 * 1024
_items = tables.map_items.c
_KEPT_SIZE = (
    _BYTES_OF_A_ROW
    + sa.func.coalesce(sa.func.length(_items.failure), 0)
    + sa.case((_items.blob_id.is_(None), _items.size), else_=0)
)


@dataclass(frozen=True, slots=True)
class EndedItem:
    number: int
    end: ItemEnd
    format: ResultFormat | None
    size: int
    data: bytes | None
    """The content, if it is small and was asked for."""


class MapItems:
    def __init__(self, database: Database, contents: Contents) -> None:
        self._database, self._contents = database, contents
        self._allowances = Allowances()

    async def page(
        self, job: str, after: int, limit: int, *, with_data: bool, only_failed: bool = False
    ) -> list[EndedItem]:
        """Return a page of the items that have ended since the one of number `after`."""
        where = [_items.job == job, _items.number > after]
        where += [_items.failure.is_not(None)] if only_failed else []
        sizes = sa.select(_items.number, _KEPT_SIZE).where(*where).order_by(_items.number)

        def load(connection: sa.Connection) -> list[sa.Row[Any]]:
            last, total = after, 0
            for number, size in connection.execute(sizes.limit(limit)).all():
                if total < _LARGEST_PAGE:
                    last, total = number, total + size
            query = tables.map_items.select().where(*where, _items.number <= last)
            return list(connection.execute(query.order_by(_items.number)))

        found = []
        for row in await self._database.read(load):
            data = None
            if with_data and row.sealed:
                data = await self._contents.of_small_row(row.size, row.sealed).read()
            end = ItemEnd(row.item, row.attempt, row.failure)
            found.append(EndedItem(row.number, end, row.format, row.size, data))
        return found

    async def open(self, job: str, index: int) -> Content | None:
        query = tables.map_items.select().where(_items.job == job, _items.item == index)

        def find(connection: sa.Connection) -> Content | None:
            if (row := connection.execute(query).first()) is None:
                return None
            if row.blob_id:
                return self._contents.of_blob(connection, row.blob_id)
            return self._contents.of_small_row(row.size, row.sealed)

        return await self._database.read(find)

    def saving(
        self,
        job: Job,
        ends: Sequence[ItemEnd],
        contents: Mapping[int, tuple[ResultFormat, Stored]] | None = None,
        storage: int | None = None,
    ) -> Work[None]:
        """Return the step that stores `ends`, which are the latest that `job` has counted."""
        assert job.items is not None
        rows, stored = [], dict(contents or {})
        for number, end in enumerate(ends, job.items.ended - len(ends) + 1):
            format, content = stored.get(end.index, (None, Stored(0, b"")))
            rows.append(
                {
                    "job": job.key,
                    "item": end.index,
                    "number": number,
                    "attempt": end.attempt,
                    "failure": end.failure,
                    "format": format,
                    "size": content.size,
                    "sealed": content.sealed or None,
                    "blob_id": content.blob_id,
                }
            )

        def save(connection: sa.Connection) -> None:
            self._contents.attach(connection, *(content for _, content in stored.values()))
            connection.execute(tables.map_items.insert(), rows)
            added = _items.job == job.key, _items.number >= rows[0]["number"]
            count_toward_job(connection, job.key, size := _size(connection, *added))
            if storage is not None:
                now = self._database.now(connection)
                self._allowances.require(connection, job.owner, size, storage, now)

        return save

    def forgetting_failures(self, job: Job) -> Work[None]:
        def forget(connection: sa.Connection) -> None:
            failed = _items.job == job.key, _items.failure.is_not(None)
            count_toward_job(connection, job.key, -_size(connection, *failed))
            connection.execute(tables.map_items.delete().where(*failed))

        return forget


def _size(connection: sa.Connection, *where: sa.ColumnElement[bool]) -> int:
    return int(connection.scalar(sa.select(sa.func.sum(_KEPT_SIZE)).where(*where)) or 0)
