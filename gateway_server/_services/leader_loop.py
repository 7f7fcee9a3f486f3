"""Work on records that only the leader does, with a task for each piece so that none waits."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine, Hashable, Iterator
from typing import Any, TypeAlias

from .._errors import Unavailable
from .._registry import Kind, Registry
from .._tasks import Tasks, first_of

log = logging.getLogger(__name__)

Work: TypeAlias = Callable[[int], Coroutine[Any, Any, None]]
"""It is given the term of the lead."""

_PERIOD = 1
_LEAST_PAUSE = 0.02
_PAUSE_AFTER_FAULT = 10


class LeaderLoop:
    """Asks `find_work` each second and after each change, while the kind has live records.

    `find_work` yields pieces of work with their **lanes**. A lane runs one piece at a time, and
    what is yielded for a busy lane is dropped, to be found again.
    """

    def __init__(
        self,
        registry: Registry,
        kind: Kind[Any],
        find_work: Callable[[], Iterator[tuple[Hashable, Work]]],
    ) -> None:
        self.busy: set[Hashable] = set()
        self._replicas, self._kind, self._find_work = registry.replicas, kind, find_work
        self._woken = asyncio.Event()

    async def run(self) -> None:
        while term := await self._replicas.term_other_than(None):
            await first_of(self._lead(term), self._replicas.term_other_than(term))

    async def _lead(self, term: int) -> None:
        tasks = Tasks()
        try:
            with self._kind.listening(lambda _: self._woken.set()):
                while True:
                    self._woken.clear()
                    for lane, work in self._find_work():
                        if lane not in self.busy:
                            self.busy.add(lane)
                            tasks.spawn(
                                f"attend to a {self._kind.noun}", self._do(lane, work, term)
                            )
                    await asyncio.sleep(_LEAST_PAUSE)
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_PERIOD if self._kind.cached else None):
                            await self._woken.wait()
        finally:
            await tasks.close()
            self.busy.clear()

    async def _do(self, lane: Hashable, work: Work, term: int) -> None:
        try:
            await work(term)
        except Unavailable as error:
            log.debug("A %s must wait: %s", self._kind.noun, error)
            await asyncio.sleep(_PERIOD)
        except Exception:
            log.exception("Could not attend to a %s", self._kind.noun)
            await asyncio.sleep(_PAUSE_AFTER_FAULT)
        self.busy.discard(lane)
        self._woken.set()
