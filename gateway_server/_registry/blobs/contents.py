"""Chooses where a record's bytes are kept: sealed in its own row, or in a blob.

The row holds what is small. It also holds what is large while an older replica is alive, because
that replica knows no other form.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import sqlalchemy as sa

from ..._blobs import CHUNK_SIZE
from ..._errors import Damaged
from ..._fair_queue import FairQueue
from ..sealing import Sealer
from ..storage import SMALLEST_BLOB
from . import rows
from .rows import Blob
from .store import BlobStore


@dataclass(frozen=True, slots=True)
class Content:
    """Bytes that can be read, any number of times."""

    size: int
    memory: int
    """How much a reading holds in memory."""
    pieces: Callable[[int], AsyncIterator[bytes]]
    """Takes the position at which to begin."""

    async def read(self) -> bytes:
        """Only for content that is known to be small."""
        return b"".join([piece async for piece in self.pieces(0)])


@dataclass(frozen=True, slots=True)
class Stored:
    """The values for a record's row. With a blob, `sealed` is empty."""

    size: int
    sealed: bytes = field(repr=False)
    blob_id: str | None = None


@dataclass(frozen=True)
class _Opened:
    data: bytes


class Contents:
    def __init__(self, store: BlobStore, sealer: Sealer, can_use_blobs: Callable[[], bool]) -> None:
        self.can_use_blobs = can_use_blobs
        self.store, self._sealer = store, sealer
        # Sealing or opening a whole value takes several times its size.
        self._whole_values = FairQueue(1)
        self._opened = WeakValueDictionary[Hashable, _Opened]()

    def memory_to_store(self, size: int) -> int:
        return min(size, 2 * CHUNK_SIZE) if self.can_use_blobs() else size

    def in_row(self, data: bytes) -> Stored:
        return Stored(len(data), self._sealer.seal(data))

    @contextlib.asynccontextmanager
    async def storing(
        self,
        owner: str,
        pieces: AsyncIterable[bytes],
        *,
        expected_size: int,
        storage: int | None,
        purpose: str | None = None,
    ) -> AsyncIterator[Stored]:
        """Yield the values for a row, which the block commits together with a call to `attach`."""
        rest, head = aiter(pieces), bytearray()
        largest_in_row = SMALLEST_BLOB if self.can_use_blobs() else math.inf
        while len(head) <= largest_in_row and (piece := await anext(rest, None)) is not None:
            head += piece
        if len(head) > largest_in_row:
            async with self.store.writing(
                owner,
                _joined(bytes(head), rest),
                expected_size=expected_size,
                storage=storage,
                purpose=purpose,
            ) as blob:
                yield Stored(blob.size, b"", blob.id)
        elif len(head) > SMALLEST_BLOB:
            async with self._whole_values.slot(owner):
                data, head = bytes(head), bytearray()
                yield await asyncio.to_thread(self.in_row, data)
        else:
            yield self.in_row(bytes(head))

    def attach(self, connection: sa.Connection, *stored: Stored) -> None:
        rows.attach(connection, {one.blob_id for one in stored if one.blob_id})
        in_rows = sum(one.size for one in stored if not one.blob_id)
        self.store.database.require_room(connection, in_rows)

    def of_blob(self, connection: sa.Connection, blob_id: str) -> Content:
        if (blob := rows.find(connection, blob_id)) is None:
            raise Damaged("That is missing from the gateway's database.")
        return self.blob_content(blob)

    def blob_content(self, blob: Blob) -> Content:
        async def pieces(start: int) -> AsyncIterator[bytes]:
            first, skipped = divmod(start, CHUNK_SIZE)
            numbers = range(first, math.ceil(blob.size / CHUNK_SIZE))
            async for chunk in self.store.chunks(blob, numbers):
                yield chunk[skipped:]
                skipped = 0

        return Content(blob.size, min(blob.size, CHUNK_SIZE), pieces)

    def of_small_row(self, size: int, sealed: bytes | None) -> Content:
        """Without `sealed`, the content is empty."""

        async def pieces(start: int) -> AsyncIterator[bytes]:
            if sealed is not None:
                yield self._sealer.open(sealed)[start:]

        return Content(size, size, pieces)

    def of_large_row(
        self, owner: str, name: Hashable, size: int, load: Callable[[], Awaitable[bytes]]
    ) -> Content:
        """`load` returns the sealed value. Those who read one `name` at once share a copy."""

        async def pieces(start: int) -> AsyncIterator[bytes]:
            async with self._whole_values.slot(owner):
                if (opened := self._opened.get(name)) is None:
                    opened = _Opened(await asyncio.to_thread(self._sealer.open, await load()))
                    self._opened[name] = opened
            for offset in range(start, len(opened.data), SMALLEST_BLOB):
                yield opened.data[offset : offset + SMALLEST_BLOB]

        return Content(size, size, pieces)


async def _joined(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for piece in rest:
        yield piece
