import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from ..._errors import StartupError
from .base import Database, Result, Work, error_code
from .libpq import Server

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
# A session whose client stops between the messages of one statement is not idle to PostgreSQL,
# and so would keep the lock for as long as that gateway is paused.
_END_STALLED_WRITER = """
SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND granted AND datname = current_database()
    AND usename = current_user AND application_name = current_setting('application_name')
    AND state = 'active' AND wait_event = 'ClientRead'
    AND state_change < clock_timestamp() - interval '4s'
"""


class Postgresql(Database):
    is_shared = True

    def __init__(self, server: Server) -> None:
        super().__init__()
        try:
            import asyncpg
        except ModuleNotFoundError:
            message = "PostgreSQL needs: pip install 'cluster-gateway[postgres]'"
            raise StartupError(message) from None
        self._asyncpg = asyncpg
        self._errors = asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError
        self._server, self._hosts = server, list(server.hosts)
        self._has_timed_out = False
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
                    await self._lock(connection)
                return await connection.run_sync(work)
        except TimeoutError:
            self._has_timed_out = True
            raise
        except self._errors as error:  # SQLAlchemy lets these through at connect and commit.
            raise ConnectionError(str(error)) from error

    async def _lock(self, connection: AsyncConnection) -> None:
        if self._has_timed_out:
            self._has_timed_out = False
            await connection.exec_driver_sql(_END_STALLED_WRITER)
        await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")

    async def _connect(self) -> Any:
        """Try each host in turn, beginning with the one that answered last."""
        hosts = list(self._hosts)
        timeout = min(self._server.connect_timeout or _TIMEOUT, _TIMEOUT / len(hosts))
        for host in hosts[:-1]:
            with contextlib.suppress(OSError, *self._errors):
                return await self._connect_to(host, timeout)
        return await self._connect_to(hosts[-1], timeout)

    async def _connect_to(self, host: tuple[str | None, int | None], timeout: float) -> Any:
        place = {"host": host[0], "port": host[1], "timeout": timeout}
        try:
            arguments = self._server.arguments() | place
            session = await self._asyncpg.connect(**arguments, server_settings=_SESSION)
        except ssl.SSLCertVerificationError as error:
            raise ConnectionError(
                f"its certificate is not trusted ({error.verify_message}). "
                "Name its authority's certificate in the URL's sslrootcert"
            ) from None
        except FileNotFoundError:
            if not (missing := self._server.missing_files()):
                raise
            raise ConnectionError(f"there is no file for {' or '.join(missing)}") from None
        except self._asyncpg.ProtocolViolationError as error:
            if "unsupported startup parameter" not in str(error):
                raise
            raise ConnectionError(
                "db_url leads to a pooler such as PgBouncer, which would drop the settings that "
                "keep replicas from blocking each other. Name PostgreSQL's own host and port"
            ) from None
        self._hosts.sort(key=lambda one: one != host)
        connection = session._transport.get_extra_info("socket")
        for option in self._server.socket_options if connection.family != socket.AF_UNIX else ():
            connection.setsockopt(*option)
        return session


def _drop_read_only_sessions(context: sa.engine.ExceptionContext) -> None:
    """Such a session stays read-only: it is with a standby, or took the setting at its start."""
    if error_code(context.original_exception) == _READ_ONLY:
        context.is_disconnect = True
