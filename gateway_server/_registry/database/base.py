"""What SQLite and PostgreSQL have in common. The work of a transaction is a plain function.

With a shared database that function runs on the event loop, between statements. Otherwise it may
run in a thread, and so must touch nothing that the loop changes meanwhile.
"""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias, TypeVar

import sqlalchemy as sa

from ..._errors import DamagedPage, Unavailable
from .uptime import Uptime

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Work: TypeAlias = Callable[[sa.Connection], Result]

_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")


class Database:
    """A transaction raises what its work raises, or `Unavailable` if the database fails."""

    is_shared = False
    """Whether other gateways may write to it too."""

    def __init__(self) -> None:
        self.uptime = Uptime()
        self.last_success_at = 0.0
        self._loss: str | None = None
        self._is_damaged = False

    async def read(self, work: Work[Result]) -> Result:
        """Run `work` on the database as it was at one moment."""
        return await self._run(work, writes=False)

    async def write(self, work: Work[Result], timeout: float | None = None) -> Result:
        """Run `work` as the only writer of any gateway. If this fails, it may have committed."""
        return await self._run(work, writes=True, timeout=timeout)

    async def write_unlocked(self, work: Work[Result]) -> Result:
        """Write rows that no other writer touches, without taking a shared database's lock."""
        return await self._run(work, writes=False)

    def now(self, connection: sa.Connection) -> float:
        """Return the time by the one clock that all gateways share."""
        return time.time()

    def require_room(self, connection: sa.Connection, size: int = 0) -> None:
        """Raise `NoRoom` unless this many bytes more would leave room to stop and delete."""

    async def tidy(self) -> None:
        """Give back to the disk what has been deleted."""

    def mark_lost(self, cause: str) -> Unavailable:
        """Refuse all further work, since the database is no longer the one that was opened."""
        self._loss = f"The gateway's database {cause}. An admin must restore it and restart."
        return Unavailable(self._loss)

    def announce(self, connection: sa.Connection) -> None:
        """Have the other gateways told, once this transaction commits."""

    async def listen(self, on_announcement: Callable[[], None]) -> None:
        """Call `on_announcement` for each, and return once some may have been missed."""

    async def close(self) -> None:
        raise NotImplementedError

    async def _transact(self, work: Work[Result], writes: bool, timeout: float | None) -> Result:
        raise NotImplementedError

    def _report_damage(self, error: Exception) -> DamagedPage:
        message = (
            f"The gateway's database is damaged: {_sentence(error)}. "
            "An admin must restore it from a backup."
        )
        if not self._is_damaged:
            log.error("%s", message)
        self._is_damaged = True
        return DamagedPage(message)

    async def _run(
        self, work: Work[Result], *, writes: bool, timeout: float | None = None
    ) -> Result:
        began = self.uptime.seconds()
        if self._loss:
            self.uptime.halt(since=began)
            raise Unavailable(self._loss)
        try:
            result = await self._transact(work, writes, timeout)
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            code = error_code(error)
            if code.startswith("22"):
                raise  # The data is at fault, not the database.
            if code.startswith(_DAMAGE):
                # Only one page may be damaged, so the rest is still served and uptime counts on.
                raise self._report_damage(error) from error
            self.uptime.halt(since=began)
            message = f"The gateway's database is unavailable: {_sentence(error)}."
            raise Unavailable(message) from error
        self.last_success_at = time.time()
        if writes:
            self.uptime.resume()
        return result


def error_code(error: BaseException) -> str:
    """Return PostgreSQL's SQLSTATE, or SQLite's name for the error."""
    cause = getattr(error, "orig", error)
    return str(getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", ""))


def _sentence(error: Exception) -> str:
    cause = str(getattr(error, "orig", error)).rpartition(">: ")[2] or "no answer"
    return cause.partition("\n")[0].rstrip(".")


@contextlib.contextmanager
def reading_rows_of(table: sa.Table) -> Iterator[None]:
    """Report a value that does not parse as damage, since only valid ones are written."""
    try:
        yield
    except ValueError as error:
        log.error("A row of %s, or one that belongs to it, is damaged: %s", table.name, error)
        raise DamagedPage(
            f"The gateway's database is damaged: a record of its {table.name} cannot be read. "
            "An admin must restore it from a backup."
        ) from None
