"""Reads records for a loop that asks for the same ended ones again and again."""

from typing import Generic, TypeVar

from .._registry import Kind, Record

_R = TypeVar("_R", bound=Record)


class RecordReader(Generic[_R]):
    """A record that has ended is loaded once, and kept while each pass asks for it."""

    def __init__(self, kind: Kind[_R]) -> None:
        self._kind = kind
        self._of_this_pass: dict[str, _R] = {}
        self._of_last_pass: dict[str, _R] = {}

    def begin_pass(self) -> None:
        self._of_last_pass, self._of_this_pass = self._of_this_pass, {}

    def forget(self, key: str) -> None:
        """Call this when a record changes, if it may have been revived."""
        self._of_this_pass.pop(key, None)
        self._of_last_pass.pop(key, None)

    async def find(self, key: str) -> _R | None:
        record = self._kind.get_live(key) or self._of_this_pass.get(key)
        record = record or self._of_last_pass.get(key) or await self._kind.find(key)
        if record and record.ended_at is not None:
            self._of_this_pass[key] = record
        return record

    async def get(self, key: str) -> _R:
        if (record := await self.find(key)) is None:
            raise self._kind.missing(key)
        return record
