import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from ..._errors import StartupError
from .base import Database, Result, Work, error_code

_WRITE_LOCK = int.from_bytes(b"gateway")
_CHANNEL = "cluster_gateway"
_READ_ONLY = "25006"
_TIMEOUT = 10
_LONGEST_SILENCE = 30
_SESSION = {
    "application_name": "cluster-gateway",
    # A gateway that is paused or cut off while it writes holds up the others no longer than this.
    "idle_in_transaction_session_timeout": "4s",
    "tcp_user_timeout": "4s",
}


class Postgresql(Database):
    is_shared = True

    def __init__(self, url: sa.URL) -> None:
        super().__init__()
        try:
            import asyncpg
        except ModuleNotFoundError:
            message = "PostgreSQL needs: pip install 'cluster-gateway[postgres]'"
            raise StartupError(message) from None
        self._asyncpg = asyncpg
        self._errors = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError
        self._url = url
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            pool_size=6,
            max_overflow=0,
            hide_parameters=True,
            # Each statement of a writer must see what the writer before it committed.
            isolation_level="READ COMMITTED",
        )
        sa.event.listen(self._engine.sync_engine, "handle_error", _drop_read_only_sessions)
        self._snapshots = self._engine.execution_options(isolation_level="REPEATABLE READ")

    def now(self, connection: sa.Connection) -> float:
        return float(connection.scalar(sa.text("SELECT extract(epoch FROM clock_timestamp())")))

    def announce(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}")

    async def listen(self, on_announcement: Callable[[], None]) -> None:
        def on_notification(_session: object, _pid: int, _channel: str, _payload: str) -> None:
            on_announcement()

        with contextlib.suppress(OSError, *self._errors):
            session, lost = await self._connect(), asyncio.Event()
            try:
                session.add_termination_listener(lambda _: lost.set())
                await session.add_listener(_CHANNEL, on_notification)
                while not lost.is_set():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(lost.wait(), _LONGEST_SILENCE)
                    await session.execute("SELECT 1", timeout=_TIMEOUT)
            finally:
                session.terminate()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._engine.dispose(), _TIMEOUT)

    async def _transact(self, work: Work[Result], writes: bool, timeout: float | None) -> Result:
        engine = self._engine if writes else self._snapshots
        try:
            async with asyncio.timeout(timeout or _TIMEOUT), engine.begin() as connection:
                if timeout:
                    await connection.exec_driver_sql(
                        f"SET LOCAL idle_in_transaction_session_timeout = '{timeout}s'"
                    )
                if writes:
                    await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")
                return await connection.run_sync(work)
        except self._errors as error:  # SQLAlchemy lets these through at connect and commit.
            raise ConnectionError(str(error)) from error

    async def _connect(self) -> Any:
        # asyncpg reads the URL itself, since SQLAlchemy does not know `sslmode` and its kin.
        address = self._url.render_as_string(hide_password=False)
        return await self._asyncpg.connect(address, timeout=_TIMEOUT, server_settings=_SESSION)


def _drop_read_only_sessions(context: sa.engine.ExceptionContext) -> None:
    """Such a session stays read-only: it is with a standby, or took the setting at its start."""
    if error_code(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True
