"""Background tasks that have a name and an owner, and never fail in silence."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ._errors import Unavailable

log = logging.getLogger(__name__)

_RESTART_AFTER = 1
_MOST_FAILURES, _FAILURES_COUNT_FOR = 5, 60


class Tasks:
    def __init__(self) -> None:
        self._running: dict[asyncio.Task[None], None] = {}

    def spawn(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work, name=name)
        self._running[task] = None
        task.add_done_callback(self._forget)
        return task

    def repeat(self, name: str, period: float, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work` now and then every `period` seconds, whether or not it fails."""

        async def loop() -> None:
            last_error = None
            while True:
                try:
                    await work()
                    if last_error:
                        log.info("Can %s again", name)
                    last_error = None
                except Unavailable as error:
                    if str(error) != last_error:
                        log.warning("Could not %s: %s", name, last_error := str(error))
                except (Exception, asyncio.CancelledError):
                    if is_cancelled():
                        raise
                    log.exception("Could not %s", name)
                await asyncio.sleep(period)

        self.spawn(name, loop())

    def guard(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        """Run `work`, which never ends and which the gateway cannot do without.

        It is restarted if it fails. If it keeps failing the process exits, which leaves the
        clusters to another replica or to the next start.
        """

        async def loop() -> None:
            failures = deque[float](maxlen=_MOST_FAILURES)
            while True:
                try:
                    return await work()
                except (Exception, asyncio.CancelledError) as error:
                    if is_cancelled():
                        raise
                    log.exception("Could not %s", name)
                    failures.append(now := time.monotonic())
                    if len(failures) == _MOST_FAILURES and now < failures[0] + _FAILURES_COUNT_FOR:
                        message = f"The gateway exits, since it keeps failing to {name}: {error!r}"
                        raise SystemExit(message) from None
                await asyncio.sleep(_RESTART_AFTER)

        self.spawn(name, loop())

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(list(self._running))

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            log.error("The task %r failed", task.get_name(), exc_info=error)


def is_cancelled() -> bool:
    """Return whether the running task was cancelled.

    A `CancelledError` does not prove that, since it may come from something that the task awaited.
    """
    task = asyncio.current_task()
    return bool(task and task.cancelling())


def notify(listener: Callable[..., object], *arguments: object) -> None:
    """Call the listener and log its failure, which must not hurt the caller or other listeners."""
    try:
        listener(*arguments)
    except Exception:
        log.exception("The listener %r failed", listener)


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    """Run until one of `works` ends, cancel the rest, and raise what that one raised."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()
