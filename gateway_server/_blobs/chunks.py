"""A blob is a numbered series of chunks, each encrypted and stored by itself."""

import os
from collections.abc import AsyncIterable, AsyncIterator
from typing import ClassVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .._errors import Damaged

CHUNK_SIZE = 1024**2
"""The size of each chunk but a blob's last. It is part of the stored format."""

_NONCE_SIZE = 12


class ChunkStore:
    """Keeps encrypted chunks. Every method is safe to repeat, and may raise `Unavailable`."""

    name: ClassVar[str]
    """Each blob's row records this, so the blob stays readable when new ones go elsewhere."""
    parallelism: ClassVar[int]
    """How many calls may be under way at once."""

    async def put(self, blob: str, number: int, data: bytes) -> None:
        """Store or replace a chunk. Once this returns, the chunk survives a crash."""
        raise NotImplementedError

    async def get(self, blob: str, number: int) -> bytes | None:
        """Return a chunk, or None if the store does not have it."""
        raise NotImplementedError

    async def erase(self, blob: str) -> bool:
        """Delete all chunks of a blob. Return False if that has to wait, as during a backup."""
        raise NotImplementedError

    async def blobs(self) -> list[str]:
        """Return the ids of all blobs that have chunks here."""
        raise NotImplementedError

    async def require_room(self, size: int) -> None:
        """Raise `NoRoom` if the store can tell that this many bytes will not fit."""


class ChunkCipher:
    """Encrypts the chunks of one blob with a key of its own.

    Only that key is encrypted with the gateway's, so a new gateway key rewrites no chunk.
    """

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    @staticmethod
    def new_key() -> bytes:
        return AESGCM.generate_key(256)

    def encrypt(self, number: int, chunk: bytes) -> bytes:
        # The nonce is random, because a resumed upload may write other bytes under one number.
        nonce = os.urandom(_NONCE_SIZE)
        return nonce + self._cipher.encrypt(nonce, chunk, number.to_bytes(8))

    def decrypt(self, number: int, stored: bytes | None) -> bytes:
        """Raise `Damaged` if the chunk is missing, has been changed, or belongs elsewhere."""
        view = memoryview(stored or b"")
        try:
            return self._cipher.decrypt(view[:_NONCE_SIZE], view[_NONCE_SIZE:], number.to_bytes(8))
        except (InvalidTag, ValueError):
            fault = "missing from" if stored is None else "damaged in"
            raise Damaged(
                f"That is {fault} the gateway's storage. Only a backup could bring it back."
            ) from None


async def in_chunks(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """Regroup pieces of any size into chunks. Only the last may be short, and none is empty."""
    buffer = bytearray()
    async for piece in pieces:
        buffer += piece
        while len(buffer) >= CHUNK_SIZE:
            chunk = bytes(memoryview(buffer)[:CHUNK_SIZE])
            del buffer[:CHUNK_SIZE]
            yield chunk
    if buffer:
        yield bytes(buffer)
