"""Keeps chunks on the gateway's own disk: a directory for each blob, and a file for each chunk."""

import asyncio
import contextlib
import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .._errors import NoRoom, StorageUnavailable
from .chunks import ChunkStore

_Result = TypeVar("_Result")

# The database is usually on the same disk, and must still be able to record a stop or a delete.
_LEFT_FREE = 4 * 1024**2
_DISK_IS_FULL = "The gateway's disk is full. Stopping clusters and deleting jobs makes room."


class DirectoryStore(ChunkStore):
    """Nothing is erased while another process holds a `flock` on `root`, as a backup does."""

    name = "directory"
    parallelism = 4

    def __init__(self, root: Path, gateway_id: str) -> None:
        self._root, self.path = root, root / gateway_id
        # If the disk hangs, the threads that the rest of the gateway shares stay free.
        self._threads = ThreadPoolExecutor(self.parallelism, "blobs")
        with contextlib.suppress(OSError):  # A full disk must not keep the gateway from starting.
            root.mkdir(0o700, exist_ok=True)

    def close(self) -> None:
        self._threads.shutdown(wait=False)

    async def put(self, blob: str, number: int, data: bytes) -> None:
        def write() -> None:
            require_free_space(self._root.parent, len(data))
            for directory in (self._root, self.path, self.path / blob):
                with contextlib.suppress(FileExistsError):
                    directory.mkdir(0o700)
                    _sync(directory.parent)
            with (self.path / blob / str(number)).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _sync(self.path / blob)

        await self._in_thread(write)

    async def get(self, blob: str, number: int) -> bytes | None:
        def read() -> bytes | None:
            with contextlib.suppress(FileNotFoundError):
                return (self.path / blob / str(number)).read_bytes()
            return None

        return await self._in_thread(read)

    async def erase(self, blob: str) -> bool:
        def remove() -> bool:
            with contextlib.suppress(FileNotFoundError), _opened(self._root) as root:
                try:
                    fcntl.flock(root, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return False
                shutil.rmtree(self.path / blob)
            return True

        return await self._in_thread(remove)

    async def blobs(self) -> list[str]:
        return await self._in_thread(lambda: [path.name for path in self.path.glob("*/")])

    async def require_room(self, size: int) -> None:
        await self._in_thread(lambda: require_free_space(self._root.parent, size))

    async def _in_thread(self, work: Callable[[], _Result]) -> _Result:
        with disk_errors():
            return await asyncio.wrap_future(self._threads.submit(work))


def require_free_space(directory: Path, size: int) -> None:
    if shutil.disk_usage(directory).free < size + _LEFT_FREE:
        raise NoRoom(_DISK_IS_FULL)


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    """Turn a failure of the disk into a refusal that a user can read."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise NoRoom(_DISK_IS_FULL) from error
        raise StorageUnavailable(f"The gateway cannot use its disk: {error.strerror}.") from error


@contextlib.contextmanager
def _opened(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(directory: Path) -> None:
    """Make the names in a directory survive a loss of power."""
    with _opened(directory) as descriptor:
        os.fsync(descriptor)
