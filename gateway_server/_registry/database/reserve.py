import contextlib
import os
import shutil
from pathlib import Path

_STEP = 1024**2
_SIZE = 8 * _STEP


class Reserve:
    """A file beside the database that holds room, so that stop and delete work on a full disk."""

    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}.reserve")
        self._size = 0
        self.close()  # The file that a crash has left may hold the only room to start in.

    def spare(self) -> int:
        """Return the free bytes beyond a whole reserve. The number may be negative."""
        return self._free() + self._size - _SIZE - _STEP

    def refill(self) -> None:
        with contextlib.suppress(OSError):
            while self._size < _SIZE and self._free() >= 2 * _STEP:
                self._path.touch(mode=0o600)
                with self._path.open("ab") as file:
                    file.write(os.urandom(_STEP))  # A file system may compress zeros away.
                self._size += _STEP

    def release_some(self) -> bool:
        """Give a part back to the disk, and return False if none was left.

        Whatever filled the disk may take any room that is not used at once, so the part is small.
        """
        if not self._size:
            return False
        self._size -= _STEP
        os.truncate(self._path, self._size)
        return True

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free
