"""The live records of one kind, in memory, and those who wait for them to change."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Generic

from ..._tasks import notify
from .rows import R


class _NextChange(asyncio.Event, Generic[R]):
    ended: R | None = None
    """The record, if the change ended it. Its waiters then need not each read it back."""


class Cache(Generic[R]):
    """A change appears here only after its commit."""

    def __init__(self) -> None:
        self.records: dict[str, R] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._next_changes = weakref.WeakValueDictionary[str, _NextChange[R]]()

    def publish(self, key: str, record: R | None) -> None:
        """Take in a committed record. None stands for one that the database no longer has."""
        if record and record.ended_at is None:
            self.records[key] = record
        else:
            self.records.pop(key, None)
            if change := self._next_changes.get(key):
                change.ended = record
        self._notify(key)

    def notify_all(self) -> None:
        """Have all waiters and listeners look again, though no record has changed."""
        for key in list(self.records):
            self._notify(key)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[str], None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def wait_for(
        self, key: str, condition: Callable[[R], object], timeout: float | None
    ) -> R | None:
        """Return the record once `condition` holds, it has ended, or `timeout` has passed.

        Return None if only the database can say what has become of it.
        """
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while (record := self.records.get(key)) and not condition(record):
            if deadline is not None and loop.time() >= deadline:
                break
            change = self._next_changes.setdefault(key, _NextChange())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await change.wait()
            if change.ended:
                return change.ended
        return record

    def _notify(self, key: str) -> None:
        if change := self._next_changes.pop(key, None):
            change.set()
        for listener in self._listeners:
            notify(listener, key)
