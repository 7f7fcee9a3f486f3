"""Keeps chunks in the database, which all replicas can reach without any set-up."""

import sqlalchemy as sa

from ..._blobs import ChunkStore
from .. import tables
from ..database import Database

_chunks = tables.blob_chunks.c
_ERASED_AT_ONCE = 32


class DatabaseStore(ChunkStore):
    name = "database"
    # The other connections of the pool stay free for the records.
    parallelism = 2

    def __init__(self, database: Database) -> None:
        self._database = database

    async def put(self, blob: str, number: int, data: bytes) -> None:
        def replace(connection: sa.Connection) -> None:
            self._database.require_room(connection, len(data))
            connection.execute(tables.blob_chunks.delete().where(_is_chunk(blob, number)))
            row = {"blob_id": blob, "number": number, "data": data}
            connection.execute(tables.blob_chunks.insert(), row)

        await self._database.write_unlocked(replace)

    async def get(self, blob: str, number: int) -> bytes | None:
        query = sa.select(_chunks.data).where(_is_chunk(blob, number))
        data: bytes | None = await self._database.read(lambda connection: connection.scalar(query))
        return data

    async def erase(self, blob: str) -> bool:
        some = sa.select(_chunks.number).where(_chunks.blob_id == blob).limit(_ERASED_AT_ONCE)
        delete = tables.blob_chunks.delete().where(
            _chunks.blob_id == blob, _chunks.number.in_(some)
        )
        while await self._database.write_unlocked(lambda one: one.execute(delete).rowcount):
            pass
        return True

    async def blobs(self) -> list[str]:
        query = sa.select(_chunks.blob_id).distinct()
        return await self._database.read(lambda connection: list(connection.scalars(query)))


def _is_chunk(blob: str, number: int) -> sa.ColumnElement[bool]:
    return (_chunks.blob_id == blob) & (_chunks.number == number)
