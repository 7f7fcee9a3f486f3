"""What has not ended is listed from memory, so that its cost does not grow with the history."""

import heapq
from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar

Position: TypeAlias = tuple[float, str]
_Record = TypeVar("_Record")

HISTORY_READS = 2
"""How many pages of history are read at once. More would crowd out the database's other work."""


def newest(
    records: Iterable[_Record],
    position: Callable[[_Record], Position],
    before: Position | None,
    limit: int,
) -> list[_Record]:
    earlier = (one for one in records if before is None or position(one) < before)
    return heapq.nlargest(limit, earlier, position)
