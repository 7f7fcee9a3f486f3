"""Writes and reads blobs a chunk at a time. Only their small rows pass the writer's lock."""

import asyncio
import contextlib
import hashlib
import hmac
import secrets
import time
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from typing import Any

import sqlalchemy as sa

from ..._blobs import CHUNK_SIZE, ChunkCipher, ChunkStore, in_chunks
from ..._errors import Damaged, StorageUnavailable, Unavailable
from ..._fair_queue import FairQueue
from .. import tables
from ..database import Database
from ..sealing import Sealer
from ..storage import discard_blobs, require_storage
from . import rows
from .database_store import DatabaseStore
from .rows import Blob

WRITER_LEASE = 15
"""A request that has received nothing for this many seconds may lose its blob to another."""

_RENEW_EVERY = 3
_blobs = tables.blobs.c


class BlobStore:
    """New blobs go to the database, until `use` names another store."""

    def __init__(self, database: Database, sealer: Sealer, secret: bytes) -> None:
        self.database, self._sealer, self._secret = database, sealer, secret
        self.stores: dict[str, ChunkStore] = {}
        self._queues: dict[str, FairQueue] = {}
        self.use(DatabaseStore(database))

    def use(self, store: ChunkStore, *, for_new: bool = True) -> None:
        """Read and collect the blobs that are in `store`, and by default put new ones there."""
        self.stores[store.name], self._queues[store.name] = store, FairQueue(store.parallelism)
        if for_new:
            self.current = store

    def address(self, owner: str, sha256: str) -> str:
        """The hash is keyed, so that a copy of the database confirms no guess at the content."""
        return hmac.digest(self._secret, f"blob {sha256} {owner}".encode(), "sha256").hex()

    def new_blob(self, owner: str, size: int, now: float, **details: Any) -> Blob:
        """Once its row is inserted, its whole `size` counts toward the owner."""
        key = self._sealer.seal(ChunkCipher.new_key())
        return Blob(secrets.token_hex(16), owner, self.current.name, key, size, now, **details)

    @contextlib.asynccontextmanager
    async def writing(
        self,
        owner: str,
        pieces: AsyncIterable[bytes],
        *,
        expected_size: int,
        storage: int | None,
        purpose: str | None = None,
    ) -> AsyncIterator[Blob]:
        """Store `pieces`, and yield their blob: one that the owner has, if the content is the same.

        Nothing is left unless the block commits a reference to the blob. Raises `OverQuota` as soon
        as the owner would be over `storage`.
        """

        def begin(connection: sa.Connection) -> Blob:
            now = self.database.now(connection)
            if purpose:
                discard_blobs(connection, now, _blobs.owner == owner, _blobs.purpose == purpose)
            writer = secrets.token_hex(8)
            new = self.new_blob(owner, expected_size, now, purpose=purpose, writer=writer)
            rows.insert(connection, [new])
            if storage is not None:
                require_storage(connection, owner, storage, now)
            return new

        def discard(connection: sa.Connection) -> None:
            discard_blobs(connection, self.database.now(connection), _blobs.id == blob.id)

        await self.current.require_room(expected_size)
        blob = await self.database.write(begin)
        try:
            writer, digest = Writer(self, blob), hashlib.sha256()
            async for chunk in in_chunks(writer.renewing(pieces)):
                await writer.reserve(writer.position + len(chunk), storage)
                await asyncio.to_thread(digest.update, chunk)
                await writer.append(chunk)
            yield await writer.complete(self.address(owner, digest.hexdigest()))
        finally:
            with contextlib.suppress(Unavailable):  # The collector then finds it later.
                await self.database.write(discard)

    async def chunks(self, blob: Blob, numbers: Sequence[int]) -> AsyncIterator[bytes]:
        """Raises `Damaged` for a chunk that is missing or has been changed."""
        store = self.store_of(blob.store)

        async def read(number: int) -> bytes:
            async with self.turn(blob):
                return cipher.decrypt(number, await store.get(blob.id, number))

        try:
            cipher = self.cipher(blob)
            for number in numbers:
                yield await read(number)
        except Damaged:
            # Without its address, the blob no longer stands in for a sound copy that comes later.
            with contextlib.suppress(Unavailable):
                await self.database.write(lambda one: rows.change(one, blob.id, address=None))
            raise

    def store_of(self, name: str) -> ChunkStore:
        if name not in self.stores:
            raise StorageUnavailable(
                f"That is kept in the store {name!r}, which is no longer among the gateway's "
                "settings. An admin must set c.BlobStorage again."
            )
        return self.stores[name]

    def cipher(self, blob: Blob) -> ChunkCipher:
        return ChunkCipher(self._sealer.open(blob.sealed_key))

    def turn(self, blob: Blob) -> contextlib.AbstractAsyncContextManager[None]:
        """Owners take turns at a store, one chunk at a time."""
        return self._queues[blob.store].slot(blob.owner, blob.id)


class Writer:
    """Adds chunks to a blob, for as long as its row names the `writer` that `blob` has."""

    def __init__(self, store: BlobStore, blob: Blob) -> None:
        self.position = blob.received
        self._store, self._database, self._blob = store, store.database, blob
        self._chunks, self._cipher = store.store_of(blob.store), store.cipher(blob)
        self._reserved, self._renewed_at = blob.size, time.monotonic()

    async def renewing(self, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
        """Pass `pieces` on, and keep the lease on the blob while they come."""
        async for piece in pieces:
            if time.monotonic() > self._renewed_at + _RENEW_EVERY:
                await self._database.write(self._save)
                self._renewed_at = time.monotonic()
            yield piece

    async def reserve(self, size: int, storage: int | None) -> None:
        """Have at least `size` bytes count toward the owner's `storage`."""

        def grow(connection: sa.Connection) -> None:
            now = self._save(connection, size=size)
            if storage is not None:
                require_storage(connection, self._blob.owner, storage, now)

        if size > self._reserved:
            await self._database.write(grow)
            self._reserved = size

    async def append(self, chunk: bytes) -> None:
        number = self.position // CHUNK_SIZE
        async with self._store.turn(self._blob):
            await self._chunks.put(self._blob.id, number, self._cipher.encrypt(number, chunk))
        self.position += len(chunk)

    async def pause(self) -> None:
        """Let another request go on from here."""
        await self._database.write(lambda connection: self._save(connection, writer=None))

    async def complete(self, address: str) -> Blob:
        """Return the owner's complete blob at `address`, which is this one unless there was one."""

        def finish(connection: sa.Connection) -> Blob:
            own, now = self._blob, self._save(connection)
            twin = rows.at_addresses(connection, own.owner, [address]).get(address)
            if twin and twin.is_complete:
                discard_blobs(connection, now, _blobs.id == own.id)
                rows.change(connection, twin.id, used_at=now)
                return twin
            self._save(
                connection, address=address, size=self.position, is_complete=True, writer=None
            )
            complete = rows.find(connection, own.id)
            assert complete is not None
            return complete

        return await self._database.write(finish)

    def _save(self, connection: sa.Connection, **values: Any) -> float:
        """Commit the progress, with `values`. Return the time."""
        now, is_ours = self._database.now(connection), _blobs.writer == self._blob.writer
        values |= {"received": self.position, "used_at": now}
        if not rows.change(connection, self._blob.id, is_ours, **values):
            raise StorageUnavailable("The upload paused for too long, or another took its place.")
        return now
