import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ..._errors import NoRoom
from .base import Database, Result, Work, error_code
from .reserve import Reserve
from .sqlite_file import SqliteFile

_PRAGMAS = (
    "busy_timeout=3000",
    "auto_vacuum=INCREMENTAL",  # This takes effect only in a new file.
    "journal_mode=WAL",
    "journal_size_limit=8388608",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=FAST",  # With ON, a delete would need as much room as it frees.
)
# A full disk quota shows as a plain write error.
_OUT_OF_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE")
_PAGES_PER_VACUUM = 256
# Encrypted values are in base64, and are written both to the journal and to the file.
_ROOM_PER_BYTE = 3
# It is written to the journal and to the file, which together take most of a step of the reserve.
_MAKE_FREE_PAGES = (
    "CREATE TABLE IF NOT EXISTS padding AS SELECT zeroblob(400000); DROP TABLE padding"
)


class Sqlite(Database):
    """No other gateway can use the file until this is closed."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._held = contextlib.ExitStack()
        self._file = path and self._held.enter_context(contextlib.closing(SqliteFile(path)))
        self._reserve = path and self._held.enter_context(contextlib.closing(Reserve(path)))
        url = sa.URL.create("sqlite", database=str(path or ":memory:"))
        self._engine = sa.create_engine(url, poolclass=sa.StaticPool, hide_parameters=True)
        sa.event.listen(self._engine, "connect", _prepare_connection)
        sa.event.listen(self._engine, "connect", self._note_connection)
        sa.event.listen(self._engine, "begin", _begin)
        self._connection: sqlite3.Connection | None = None
        # A whole transaction is one trip to this thread. An async driver would make dozens.
        self._thread = ThreadPoolExecutor(1, "sqlite")

    def require_room(self, connection: sa.Connection, size: int = 0) -> None:
        if not self._reserve or (lack := _ROOM_PER_BYTE * size - self._reserve.spare()) <= 0:
            return
        # The pages of what has been deleted are room too, though the disk may not get them back.
        pages, page_size = (
            connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
            for name in ("freelist_count", "page_size")
        )
        if pages * page_size < lack:
            raise NoRoom(
                "The gateway's disk is full. Stopping clusters and deleting jobs makes room."
            )

    async def tidy(self) -> None:
        def step() -> bool:
            if self._loss or not (self._reserve and self._connection):
                return False
            self._reserve.refill()
            with contextlib.suppress(sqlite3.Error):  # The next transaction reports it.
                return _vacuum(self._connection)
            return False

        await self.read(lambda _: None)  # Any transaction notices a file that has been lost.
        while await self._in_thread(step):
            pass

    async def close(self) -> None:
        with self._held, self._thread:
            await self._in_thread(self._engine.dispose)

    async def _transact(self, work: Work[Result], writes: bool, timeout: float | None) -> Result:
        def transact() -> Result:
            self._check_file()
            is_journal_reset = False
            while True:
                try:
                    with self._engine.begin() as connection:
                        return work(connection)
                except sa.exc.OperationalError as error:
                    if not (error_code(error) in _OUT_OF_ROOM and self._reserve):
                        raise
                    if is_journal_reset:
                        if not self._reserve.release_some():
                            raise
                        self._claim_room()
                    self._reset_journal()
                    is_journal_reset = True

        return await self._in_thread(transact)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work))

    def _note_connection(self, connection: Any, _record: object) -> None:
        self._connection = connection

    def _check_file(self) -> None:
        if self._file and self._connection and (cause := self._file.loss(self._connection)):
            raise self.mark_lost(cause)

    def _claim_room(self) -> None:
        """Turn released room into free pages, before whatever filled the disk takes that too.

        The journal can be reset only if the file has room for its pages. Without this, each reset
        of a short journal would use up another step of the reserve.
        """
        self._reset_journal()
        if self._connection:
            with contextlib.suppress(sqlite3.OperationalError):
                self._connection.executescript(_MAKE_FREE_PAGES)

    def _reset_journal(self) -> None:
        """Make the next transaction write over the journal, instead of adding to it."""
        if self._connection:
            with contextlib.suppress(sqlite3.OperationalError):
                self._connection.execute("PRAGMA wal_checkpoint")


def _vacuum(connection: sqlite3.Connection) -> bool:
    """Free a few pages, so that others get their turn. Return whether there may be more."""
    [(before,)] = connection.execute("PRAGMA freelist_count")
    if before < _PAGES_PER_VACUUM:
        return False
    connection.executescript(
        f"PRAGMA incremental_vacuum({_PAGES_PER_VACUUM}); PRAGMA wal_checkpoint"
    )
    [(after,)] = connection.execute("PRAGMA freelist_count")
    return bool(after < before)


def _prepare_connection(connection: Any, _record: object) -> None:
    # The driver's own transactions leave out schema changes, so `_begin` takes over.
    connection.isolation_level = None
    cursor = connection.cursor()
    for pragma in _PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql("BEGIN")
