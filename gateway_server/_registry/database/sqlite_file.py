import contextlib
import fcntl
import logging
import sqlite3
from pathlib import Path

from ..._errors import StartupError

log = logging.getLogger(__name__)


def rescued_copy(database: Path) -> Path:
    """Return where the database is copied to if its file is lost while the gateway runs."""
    return database.with_name(f"{database.name}.rescued")


class SqliteFile:
    """Locks a database's file, and notices its loss. SQLite itself writes on to a deleted file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._inodes: dict[Path, int] = {}
        self._loss: str | None = None
        try:
            path.touch(mode=0o600)
            # The lock is on another file: closing any descriptor of the database itself would
            # drop SQLite's own locks.
            self._lock = self._beside(".lock").open("w")
        except OSError as error:
            raise StartupError(f"Cannot open the database {path}: {error.strerror}.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.close()
            if not isinstance(error, BlockingIOError):
                raise StartupError(f"Cannot lock the database {path}: {error.strerror}.") from None
            raise StartupError(
                f"Another gateway is using the database {path}. Stop it, "
                "or give this one its own c.DaskGateway.state_directory or db_url. "
                "Replicas need PostgreSQL."
            ) from None

    def close(self) -> None:
        self._lock.close()

    def loss(self, connection: sqlite3.Connection) -> str | None:
        """Say what has become of the file, unless it is still the one that `connection` uses."""
        if not self._loss and (loss := self._detect_loss()):
            self._loss = loss
            # SQLite would lay the journal that is left over the restored file, and so damage it.
            log.error(
                "The database %s %s. %s Stop the gateway, delete %s and %s if they exist, "
                "and put that in the database's place.",
                *(self._path, loss, self._rescue(connection)),
                *(self._beside("-wal"), self._beside("-shm")),
            )
        return self._loss

    def _detect_loss(self) -> str | None:
        for path in (self._path, self._beside("-wal")):
            try:
                status = path.stat()
            except FileNotFoundError:
                # Some file systems do not support a write-ahead log, and so never had one.
                return "has been deleted" if path in self._inodes else None
            if self._inodes.setdefault(path, status.st_ino) != status.st_ino:
                return "has been replaced"
            if path == self._path and not status.st_size:
                return "has been emptied"
        return None

    def _rescue(self, connection: sqlite3.Connection) -> str:
        """Copy the database, which stays whole while it is open, and say how that went."""
        copy = rescued_copy(self._path)
        try:
            copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            if copy.exists():  # That copy is from an earlier loss.
                copy.rename(f"{copy}.{copy.stat().st_mtime_ns}")
            copy.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            return f"It cannot be copied to {copy} ({error.strerror}), so it takes a backup."
        with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(copy)) as new:
            connection.backup(new)
            if new.execute("PRAGMA quick_check").fetchall() == [("ok",)]:
                return f"All that it held is in {copy}."
        copy.unlink()
        return "It cannot be rescued, so it takes a backup."

    def _beside(self, suffix: str) -> Path:
        return self._path.with_name(self._path.name + suffix)
