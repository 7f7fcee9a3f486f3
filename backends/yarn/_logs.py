"""Reads a log that its keeper may cut, from a service that gives only its first or last bytes.

A cursor is a position, followed by the file's `origin` as last seen.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from gateway_server.backends import LogChunk

from .._node.log_reader import LEAST_KEPT, LONGEST_MARK, origin

_FIRST_FETCH = 16 * 1024
_TRIES = 2

Fetch: TypeAlias = Callable[[int], Awaitable[tuple[int, bytes]]]
"""Works as `YarnWeb.log_part` does, for one log."""


async def read_log(fetch: Fetch, limit: int, cursor: str | None) -> LogChunk:
    position, oldest, offset, *_ = map(int, f"{cursor or 0} 0 0".split())
    for _try in range(_TRIES):
        read_up_to = position - oldest + offset
        length, data = await (_fetch_unread(fetch, limit, read_up_to) if cursor else fetch(-limit))
        if length < LEAST_KEPT or length == read_up_to:
            break  # It has never been cut, or has not changed.
        later_length, head = await fetch(LONGEST_MARK)
        if not head:
            continue
        earlier, (oldest, offset) = oldest, origin(head)
        # Otherwise the cut may have come between the two answers.
        if oldest == earlier or later_length == length:
            break
    else:
        if cursor:
            return LogChunk(b"", f"{position} {oldest} {offset}")
        return LogChunk(data, "", None)
    first = oldest + length - offset - len(data)
    start = max(position, oldest, first)
    unread = data[start - first :][:limit]
    return LogChunk(unread, f"{start + len(unread)} {oldest} {offset}", start - position)


async def _fetch_unread(fetch: Fetch, limit: int, read_up_to: int) -> tuple[int, bytes]:
    length, data = await fetch(-_FIRST_FETCH)
    if length - len(data) > read_up_to:
        return await fetch(-min(length - read_up_to + _FIRST_FETCH, 8 * limit))
    return length, data
