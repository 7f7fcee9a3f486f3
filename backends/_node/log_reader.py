"""Reads a member's log, which is one file of bounded size.

When the file is full, its keeper replaces it with its end, under a first line that says how much
was cut. A position counts from the first byte that was ever written, so it outlasts a cut.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

DEFAULT_LIMIT = 64 * 2**20
LEAST_KEPT = 2**20
SMALLEST_LIMIT = 4 * LEAST_KEPT
LONGEST_MARK = 128

CUT_MARK = b"[cluster-gateway: the first %d bytes of this log were cut]\n"
_CUT_PATTERN = re.compile(re.escape(CUT_MARK).replace(b"%d", rb"(\d{1,18})"))


def origin(head: bytes) -> tuple[int, int]:
    """Given a log's first bytes, return its oldest output's position and offset in the file."""
    mark = _CUT_PATTERN.match(head)
    return (int(mark[1]), mark.end()) if mark else (0, 0)


def read(path: Path, limit: int, position: int | None) -> tuple[bytes, int, int]:
    """Read the end of a log, or what follows `position`.

    Returns the data, the position after it, and the number of bytes that were skipped before it.
    """
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return b"", position or 0, 0
    with file:
        oldest, offset = origin(file.read(LONGEST_MARK))
        end = oldest + file.seek(0, os.SEEK_END) - offset
        start = max(oldest, end - limit if position is None else position)
        file.seek(start - oldest + offset)
        data = file.read(limit)
    return data, start + len(data), start - (position or 0)
