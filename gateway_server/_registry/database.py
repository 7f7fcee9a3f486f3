"""Transactions. Their work is a plain function.

With a shared database it runs on the event loop, between statements. Otherwise it may run in a
thread, and so must touch nothing that the loop changes meanwhile.
"""

import time
from collections.abc import Callable
from typing import TypeAlias, TypeVar

import sqlalchemy as sa

from .._errors import Unavailable
from .uptime import Uptime

Result = TypeVar("Result")
Work: TypeAlias = Callable[[sa.Connection], Result]


class Database:
    is_shared = False
    """Whether other gateways may write to it too."""

    def __init__(self) -> None:
        self.uptime = Uptime()
        self.last_success_at = 0.0

    async def read(self, work: Work[Result]) -> Result:
        """`work` sees the database as it was at one moment."""
        return await self._explained(work, writes=False)

    async def write(self, work: Work[Result], timeout: float | None = None) -> Result:
        """`work` is the only writer, of any gateway. If this fails, it may still have committed."""
        return await self._explained(work, writes=True, timeout=timeout)

    def now(self, connection: sa.Connection) -> float:
        """The time by the one clock that all gateways share."""
        return time.time()

    def announce(self, connection: sa.Connection) -> None:
        """Have the other gateways told, once this transaction commits."""

    async def listen(self, on_announcement: Callable[[], None]) -> None:
        """Returns when announcements may have been missed."""

    async def close(self) -> None:
        raise NotImplementedError

    async def _transact(self, work: Work[Result], writes: bool, timeout: float | None) -> Result:
        raise NotImplementedError

    async def _explained(
        self, work: Work[Result], *, writes: bool, timeout: float | None = None
    ) -> Result:
        began = self.uptime.seconds()
        try:
            result = await self._transact(work, writes, timeout)
        except sa.exc.IntegrityError:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            if str(getattr(getattr(error, "orig", None), "sqlstate", "")).startswith("22"):
                raise  # The data is at fault, not the database.
            self.uptime.halt(since=began)
            cause = str(getattr(error, "orig", error)).rpartition(">: ")[2] or "no answer"
            sentence = cause.partition("\n")[0].rstrip(".")
            raise Unavailable(f"The gateway's database is unavailable: {sentence}.") from error
        self.last_success_at = time.time()
        if writes:
            self.uptime.resume()
        return result
