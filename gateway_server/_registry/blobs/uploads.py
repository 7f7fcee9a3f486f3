"""Uploads that a user makes ahead of the job that needs them. One that breaks off can resume."""

import asyncio
import contextlib
import hashlib
import math
import secrets
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sqlalchemy as sa
from cachetools import LRUCache

from ..._blobs import CHUNK_SIZE, in_chunks
from ..._errors import Damaged, Invalid, NoRoom, NoUpload, OlderReplica, Unavailable, UploadBusy
from .. import tables
from ..storage import SMALLEST_BLOB, Allowances, discard_blobs
from . import rows
from .rows import Blob
from .store import WRITER_LEASE, BlobStore, Writer

if TYPE_CHECKING:
    from hashlib import _Hash

_HASHES_KEPT = 1000
_blobs = tables.blobs.c


@dataclass(frozen=True, slots=True)
class Upload:
    sha256: str
    size: int
    received: int
    is_complete: bool


class Uploads:
    """An owner names an upload by the SHA-256 of its content. Others' content is never matched."""

    def __init__(self, store: BlobStore, can_use_blobs: Callable[[], bool]) -> None:
        self._store, self._database = store, store.database
        self._can_use_blobs = can_use_blobs
        self._allowances = Allowances()
        self._hashes = LRUCache[str, tuple[int, "_Hash"]](_HASHES_KEPT)
        """How far each blob has been hashed. Without this, its end would need a second reading."""

    async def begin(self, owner: str, sizes: Mapping[str, int], storage: int) -> list[Upload]:
        """Find or begin an upload for each SHA-256, if all fit in the owner's `storage`."""

        addresses = {sha256: self._store.address(owner, sha256) for sha256 in sizes}

        def begin_all(connection: sa.Connection) -> list[Upload]:
            now = self._database.now(connection)
            found = rows.at_addresses(connection, owner, addresses.values())
            uploads, new, kept, replaced = [], [], [], []
            for sha256, size in sizes.items():
                blob = found.get(addresses[sha256])
                if blob and blob.size == size:
                    kept.append(blob.id)
                elif blob and blob.is_complete:
                    raise Invalid(f"The content of {sha256} has {blob.size} bytes, not {size}.")
                else:
                    replaced += [blob.id] if blob else []
                    blob = self._store.new_blob(owner, size, now, address=addresses[sha256])
                    new.append(blob)
                uploads.append(_upload(sha256, blob))
            discard_blobs(connection, now, _blobs.id.in_(replaced))
            rows.insert(connection, new)
            # While a blob has a writer, its time is that of the writer's lease.
            idle = tables.blobs.update().where(_blobs.id.in_(kept), _blobs.writer.is_(None))
            connection.execute(idle.values(used_at=now))
            added = sum(max(size, SMALLEST_BLOB) for size in sizes.values())
            self._allowances.require(connection, owner, added, storage, now)
            return uploads

        self._require_blobs()
        uploads = await self._database.write(begin_all)
        if missing := sum(upload.size - upload.received for upload in uploads):
            await self._store.current.require_room(missing)
        return uploads

    async def write(
        self, owner: str, sha256: str, offset: int, pieces: AsyncIterable[bytes]
    ) -> Upload:
        """Add the content from `offset` on. Only whole chunks are kept, and the content's end."""
        self._require_blobs()
        blob = await self._database.write(lambda connection: self._claim(connection, owner, sha256))
        if blob.is_complete:
            return _upload(sha256, blob)
        writer = Writer(self._store, blob)
        try:
            await self._receive(blob, writer, offset, pieces)
            if writer.position == blob.size:
                return _upload(sha256, await self._finish(blob, writer, sha256))
        except Exception as error:
            with contextlib.suppress(Unavailable):  # The lease then runs out by itself.
                await (self._discard(blob) if isinstance(error, NoRoom) else writer.pause())
            raise
        await writer.pause()
        return _upload(sha256, replace(blob, received=writer.position))

    async def finished(self, owner: str, sha256s: list[str]) -> list[Blob]:
        """Return the blobs of these uploads. Raises `NoUpload` unless all are complete."""
        if not sha256s:
            return []
        self._require_blobs()
        addresses = [self._store.address(owner, sha256) for sha256 in sha256s]
        found = await self._database.read(lambda one: rows.at_addresses(one, owner, addresses))
        for sha256, address in zip(sha256s, addresses, strict=True):
            if not (address in found and found[address].is_complete):
                raise NoUpload(f"You have no finished upload of {sha256}.")
        return [found[address] for address in addresses]

    def _require_blobs(self) -> None:
        if not self._can_use_blobs():
            raise OlderReplica(
                "A replica of an older version is still running, and could not read an upload. "
                "Until it has been upgraded, send a job's files in base64 with the job."
            )

    def _claim(self, connection: sa.Connection, owner: str, sha256: str) -> Blob:
        address = self._store.address(owner, sha256)
        if (blob := rows.at_addresses(connection, owner, [address]).get(address)) is None:
            raise NoUpload(f"You have no upload of {sha256}. It may have expired; begin it again.")
        if blob.is_complete:
            return blob
        now = self._database.now(connection)
        if blob.writer and abs(now - blob.used_at) < WRITER_LEASE:
            raise UploadBusy("Another request is sending this content.", retry_after=1)
        blob = replace(blob, writer=secrets.token_hex(8))
        rows.change(connection, blob.id, writer=blob.writer, used_at=now)
        return blob

    async def _receive(
        self, blob: Blob, writer: Writer, offset: int, pieces: AsyncIterable[bytes]
    ) -> None:
        if offset > blob.received:
            raise NoUpload(f"The upload goes on at byte {blob.received}, not {offset}.")
        hashed, digest = self._hashed(blob)
        # A request that is repeated begins with bytes that are here already.
        async for chunk in in_chunks(_skipping(blob.received - offset, writer.renewing(pieces))):
            end = writer.position + len(chunk)
            if end > blob.size:
                raise Invalid(f"The upload was begun with a size of {blob.size} bytes.")
            if end < blob.size and len(chunk) < CHUNK_SIZE:
                break
            if hashed == writer.position:
                await asyncio.to_thread(digest.update, chunk)
                hashed = end
            await writer.append(chunk)
        self._hashes[blob.id] = hashed, digest

    async def _finish(self, blob: Blob, writer: Writer, sha256: str) -> Blob:
        hashed, digest = self._hashed(replace(blob, received=blob.size))
        rest = range(math.ceil(hashed / CHUNK_SIZE), math.ceil(blob.size / CHUNK_SIZE))
        try:
            async for chunk in writer.renewing(self._store.chunks(blob, rest)):
                await asyncio.to_thread(digest.update, chunk)
        except Damaged:
            await self._discard(blob)
            raise NoUpload(f"A part of the upload of {sha256} was lost. Begin it again.") from None
        if digest.hexdigest() != sha256:
            await self._discard(blob)
            raise Invalid(f"What was sent does not have the SHA-256 {sha256}, and is not kept.")
        return await writer.complete(self._store.address(blob.owner, sha256))

    def _hashed(self, blob: Blob) -> tuple[int, "_Hash"]:
        """Return a position and the hash up to it. Bytes past `received` may be written anew."""
        position, digest = self._hashes.get(blob.id, (0, hashlib.sha256()))
        return (position, digest.copy()) if position <= blob.received else (0, hashlib.sha256())

    async def _discard(self, blob: Blob) -> None:
        def discard(connection: sa.Connection) -> None:
            now = self._database.now(connection)
            discard_blobs(connection, now, _blobs.id == blob.id)

        await self._database.write(discard)


def _upload(sha256: str, blob: Blob) -> Upload:
    return Upload(sha256, blob.size, blob.received, blob.is_complete)


async def _skipping(count: int, pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    async for piece in pieces:
        yield piece[count:]
        count = max(count - len(piece), 0)
