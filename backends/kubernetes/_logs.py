"""Reads a container's output, of which the kubelet serves only what followed its last rotation.

A cursor is the time stamp of the last line that was read, and how many bytes with it were read.
If that line is no longer served, the log was rotated, and what followed the line may be gone too.
"""

import contextlib
import re
from collections.abc import AsyncGenerator

from gateway_server.backends import LogChunk, Member

from ._api import Api, ApiError
from ._pod_template import CONTAINER

_MOST_TAIL_LINES = 20_000
_SMALLEST_PART = 8000
_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)) ")
_LONGEST_STAMP = 40

_Pieces = AsyncGenerator[tuple[str, bytes]]
"""Lines or parts of long ones, each with its line's stamp."""


async def read_log(api: Api, member: Member, limit: int, cursor: str | None) -> LogChunk:
    stamp, _, size = (cursor or "").partition(" ")
    most_lines = min(limit, _MOST_TAIL_LINES)
    window = {"sinceTime": _second(stamp)} if cursor else {"tailLines": str(most_lines)}
    try:
        async with contextlib.aclosing(_pieces(api, member, window)) as pieces:
            if cursor:
                return await _onward(pieces, limit, stamp, int(size))
            return await _tail(pieces, limit, most_lines)
    except ApiError as error:
        # There is no such pod, or its container has not started.
        if error.status not in (400, 404):
            raise
    return LogChunk(b"", cursor or "")


async def _tail(pieces: _Pieces, limit: int, most_lines: int) -> LogChunk:
    kept, last, size, total, lines = bytearray(), "", 0, 0, 0
    async for stamp, text in pieces:
        last, size = stamp, len(text) + (size if stamp == last else 0)
        total, lines = total + len(text), lines + text.endswith(b"\n")
        kept += text
        del kept[:-limit]
    # A runtime stores a long line in parts, and the kubelet counts each as a line.
    may_be_cut = total > limit or lines + total // _SMALLEST_PART + 1 >= most_lines
    return LogChunk(bytes(kept), f"{last} {size}" if kept else "", None if may_be_cut else 0)


async def _onward(pieces: _Pieces, limit: int, since: str, already_read: int) -> LogChunk:
    kept, last, size, to_skip = bytearray(), since, 0, already_read
    is_found = not already_read  # The read that lost the cursor's line has said so.
    async for stamp, text in pieces:
        if stamp == since and to_skip:
            kept, last, is_found = bytearray(), since, True
            text, to_skip = text[to_skip:], max(0, to_skip - len(text))
            size = already_read
        # The two output streams can be a little out of order, so the cursor's line may yet come.
        elif len(kept) == limit and (is_found or _second(stamp) > _second(since)):
            break
        if text := text[: limit - len(kept)]:
            last, size = stamp, len(text) + (size if stamp == last else 0)
            kept += text
    return LogChunk(bytes(kept), f"{last} {size}", 0 if is_found else None)


async def _pieces(api: Api, member: Member, window: dict[str, str]) -> _Pieces:
    path = f"namespaces/{member.settings['namespace']}/pods/{member.name}/log"
    query = {"container": CONTAINER, "timestamps": "true", **window}
    async with api.request("GET", path, None, query) as reply:
        stamp, undecided = None, b""
        async for chunk in reply.content.iter_any():
            parts, undecided = re.findall(rb"[^\n]*\n|[^\n]+", undecided + chunk), b""
            for part in parts:
                if stamp is None and (found := _STAMP.match(part)):
                    stamp, part = found[1].decode(), part[found.end() :]
                if stamp is not None:
                    yield stamp, part
                # A stamp may be split between chunks. Other text is an error of the kubelet's.
                elif len(part) < _LONGEST_STAMP and not part.endswith(b"\n"):
                    undecided = part
                if part.endswith(b"\n"):
                    stamp = None


def _second(stamp: str) -> str:
    """`2026-01-02T03:04:05.123456789Z` gives `2026-01-02T03:04:05Z`."""
    return stamp[:19] + stamp[19:].lstrip(".0123456789")
