"""Background tasks that have a name and an owner, and never fail in silence."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ._errors import Unavailable

log = logging.getLogger(__name__)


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
            trouble = None
            while True:
                try:
                    await work()
                    if trouble:
                        log.info("Can %s again", name)
                    trouble = None
                except Unavailable as error:
                    if str(error) != trouble:
                        log.warning("Could not %s: %s", name, trouble := str(error))
                except Exception:
                    log.exception("Could not %s", name)
                await asyncio.sleep(period)

        self.spawn(name, loop())

    async def close(self) -> None:
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(list(self._running))

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._running[task]
        if not task.cancelled() and (error := task.exception()):
            log.error("The task %r failed", task.get_name(), exc_info=error)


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
