"""One question to a queue, a host or a ResourceManager, whose answer serves all who wait for it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

_Answer = TypeVar("_Answer")


class SharedPoll(Generic[_Answer]):
    """Calls `ask` when somebody wants an answer, one call at a time and at most once a `period`.

    All who share a call get its answer or its exception. A caller who gives up does not cancel it.
    """

    def __init__(self, ask: Callable[[], Awaitable[_Answer]], period: float = 0) -> None:
        self.latest: _Answer | None = None
        """The last answer that came, however old it is."""
        self._ask, self._period = ask, period
        self._asking = asyncio.Lock()
        self._current: asyncio.Task[_Answer] | None = None
        """The call that began last. It may have ended."""
        self._next: asyncio.Task[_Answer] | None = None
        """The call that waits for its turn."""
        self._began_at = self._ended_at = -math.inf

    async def fresh(self) -> _Answer:
        """Return the answer of a call that begins after this one, and so sees all done before."""
        if self._next is None:
            self._next = asyncio.create_task(self._poll())
            self._next.add_done_callback(_ignore_exception)
        return await asyncio.shield(self._next)

    async def recent(self, max_age: float) -> _Answer:
        """Like `fresh`, but a call that is under way will do, or one that has only just ended."""
        current = self._current
        if current and (not current.done() or time.monotonic() - self._ended_at <= max_age):
            return await asyncio.shield(current)
        return await self.fresh()

    def at_most_as_old_as(self, max_age: float) -> _Answer | None:
        """Return the last answer, if its call began no longer ago and no later one has begun."""
        current = self._current
        if current is None or not current.done() or time.monotonic() - self._began_at > max_age:
            return None
        return None if current.cancelled() or current.exception() else current.result()

    def close(self) -> None:
        for call in (self._current, self._next):
            if call:
                call.cancel()

    async def _poll(self) -> _Answer:
        async with self._asking:
            await asyncio.sleep(max(0, self._began_at + self._period - time.monotonic()))
            self._current, self._next, self._began_at = self._next, None, time.monotonic()
            try:
                self.latest = answer = await self._ask()
            finally:
                self._ended_at = time.monotonic()
            return answer


def _ignore_exception(call: asyncio.Task[_Answer]) -> None:
    """Every caller may have given up, and asyncio would then log the exception as forgotten."""
    if not call.cancelled():
        call.exception()
