"""Helpers for asyncio's tasks. `asyncio.TaskGroup` is newer than some clusters' Python."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class BackgroundTasks:
    """Holds tasks until they end, since the event loop keeps only weak references to them."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    def cancel(self) -> None:
        for task in self._running:
            task.cancel()

    async def close(self) -> None:
        await cancel_and_wait(list(self._running))


async def first_of(*works: Coroutine[Any, Any, _Result]) -> _Result:
    """Run all until one ends, and cancel the others. Returns or raises what that one did."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_and_wait(tasks)
    # Several may end at once, and then an error in any of them is raised.
    results = [task.result() for task in tasks if task in done]
    return results[0]


async def cancel_and_wait(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
