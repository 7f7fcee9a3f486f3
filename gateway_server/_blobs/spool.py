"""Holds the files of a request while the request is checked, without keeping them in memory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile

from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from .directory import disk_errors, require_free_space

_KEPT_IN_MEMORY = 256 * 1024
_PIECE_SIZE = 3 * 64 * 1024
_BLOCK_SIZE = 16


class Spool:
    """A temporary file that has no name, encrypted with a key that only this object has.

    Its methods block, and only one thread may use it at a time. Close it after use.
    """

    def __init__(self, directory: Path) -> None:
        self.size = 0
        self._directory = directory
        self._key = os.urandom(32)
        self._encryptor = self._cipher_at(0)
        self._file = SpooledTemporaryFile(_KEPT_IN_MEMORY, dir=str(directory))  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def append(self, data: bytes) -> None:
        with disk_errors():
            if self.size + len(data) > _KEPT_IN_MEMORY:
                require_free_space(self._directory, len(data))
            self._file.seek(self.size)
            self._file.write(self._encryptor.update(data))
        self.size += len(data)

    def read(self, start: int, size: int) -> bytes:
        with disk_errors():
            self._file.seek(start)
            return self._cipher_at(start).update(self._file.read(size))

    def _cipher_at(self, position: int) -> CipherContext:
        """In counter mode, encrypting and decrypting are the same, and can begin anywhere."""
        block, within = divmod(position, _BLOCK_SIZE)
        counter = modes.CTR(block.to_bytes(_BLOCK_SIZE))
        cipher = Cipher(algorithms.AES(self._key), counter).encryptor()
        cipher.update(bytes(within))
        return cipher


@dataclass(frozen=True, slots=True)
class SpooledFile:
    """A stretch of a spool."""

    spool: Spool
    start: int
    size: int

    def pieces(self) -> Iterator[bytes]:
        """All but the last have a length that three divides, so their base64 can be joined."""
        for offset in range(0, self.size, _PIECE_SIZE):
            yield self.spool.read(self.start + offset, min(_PIECE_SIZE, self.size - offset))
