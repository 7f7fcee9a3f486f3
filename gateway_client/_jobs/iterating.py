"""Lets a caller on any thread read a generator that runs on the background loop."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar

from .._api import ApiClient
from .._transport.background import background

_Piece = TypeVar("_Piece")
_Value = TypeVar("_Value")


def iterate(
    client: ApiClient[Any],
    pieces: AsyncGenerator[_Piece, None],
    unpack: Callable[[_Piece], Iterable[_Value]],
) -> Iterator[_Value] | AsyncIterator[_Value]:
    """Yield what `unpack` makes of each piece. It runs on the caller's thread."""

    async def next_piece() -> _Piece | None:
        return await anext(pieces, None)

    async def close() -> None:
        # This fails while a read is being cancelled, but that closes the generator too.
        with contextlib.suppress(RuntimeError):
            await pieces.aclose()

    def blocking() -> Iterator[_Value]:
        try:
            while (piece := client._run(next_piece)) is not None:
                yield from unpack(piece)
        finally:
            background().submit(close())

    async def asynchronous() -> AsyncIterator[_Value]:
        try:
            while (piece := await background().run_async(next_piece)) is not None:
                for value in unpack(piece):
                    yield value
        finally:
            background().submit(close())

    return asynchronous() if client._asynchronous else blocking()
