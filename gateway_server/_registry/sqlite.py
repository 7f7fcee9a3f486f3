import asyncio
import fcntl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from .._errors import StartupError
from .database import Database, Result, Work

_PRAGMAS = ("busy_timeout=3000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON")


class Sqlite(Database):
    """The file is this gateway's alone until it is closed."""

    def __init__(self, path: Path | None) -> None:
        super().__init__()
        self._held = ExitStack()
        if path:
            _claim(path, self._held)
        url = sa.URL.create("sqlite", database=str(path or ":memory:"))
        self._engine = sa.create_engine(url, poolclass=sa.StaticPool, hide_parameters=True)
        sa.event.listen(self._engine, "connect", _prepare_connection)
        sa.event.listen(self._engine, "begin", _begin)
        # A whole transaction is one trip to this thread. An async driver would make dozens.
        self._thread = ThreadPoolExecutor(1, "sqlite")

    async def close(self) -> None:
        with self._held, self._thread:
            await asyncio.wrap_future(self._thread.submit(self._engine.dispose))

    async def _transact(self, work: Work[Result], writes: bool, timeout: float | None) -> Result:
        def transact() -> Result:
            with self._engine.begin() as connection:
                return work(connection)

        return await asyncio.wrap_future(self._thread.submit(transact))


def _claim(path: Path, held: ExitStack) -> None:
    try:
        path.touch(mode=0o600)
        # A separate file: closing any descriptor of the database would drop SQLite's locks.
        lock = held.enter_context(path.with_name(f"{path.name}.lock").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        held.close()
        raise StartupError(
            f"Another gateway is using the database {path}. Stop it, "
            "or give this one its own c.DaskGateway.state_directory or db_url. "
            "Replicas need PostgreSQL."
        ) from None
    except OSError as error:
        raise StartupError(f"Cannot open the database {path}: {error.strerror}.") from None


def _prepare_connection(connection: Any, _record: object) -> None:
    # The driver's own transactions leave out schema changes, so `_begin` takes over.
    connection.isolation_level = None
    cursor = connection.cursor()
    for pragma in _PRAGMAS:
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _begin(connection: sa.Connection) -> None:
    connection.exec_driver_sql("BEGIN")
