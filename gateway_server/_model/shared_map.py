"""An immutable mapping whose changed copies share nearly all of it."""

import itertools
from collections.abc import Iterator
from typing import Generic, TypeVar

_Value = TypeVar("_Value")

# With the 10,000 workers that a cluster may have at most, a change copies about 200 pointers.
_PAGES = 128


class SharedMap(Generic[_Value]):
    """Keys are spread over pages by their hash, and a change copies only its own page.

    It iterates as quickly as a dictionary, in an order that differs from run to run.
    """

    __slots__ = ("_length", "_pages")

    def __init__(self, pages: dict[int, dict[str, _Value]] | None = None, length: int = 0) -> None:
        self._pages, self._length = pages or {}, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(self._pages.values())

    def values(self) -> Iterator[_Value]:
        return itertools.chain.from_iterable(map(dict.values, self._pages.values()))

    def get(self, key: str) -> _Value | None:
        page = self._pages.get(hash(key) % _PAGES)
        return page.get(key) if page else None

    def with_item(self, key: str, value: _Value) -> "SharedMap[_Value]":
        index = hash(key) % _PAGES
        page = self._pages.get(index, {})
        length = self._length if key in page else self._length + 1
        return SharedMap(self._pages | {index: page | {key: value}}, length)

    def without(self, key: str) -> "SharedMap[_Value]":
        """The key must be present."""
        index, pages = hash(key) % _PAGES, self._pages.copy()
        page = pages.pop(index).copy()
        del page[key]
        if page:
            pages[index] = page
        return SharedMap(pages, self._length - 1)
