"""Fetches content of any size. After a break it goes on from the last byte that came."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import GatewayConnectionError
from .._transport.http import Http
from .uploads import TRANSFER_TIMEOUT

_FRUITLESS_TRIES = 3


async def download(
    http: Http, path: str, query: Mapping[str, Any], size: int, what: str
) -> AsyncGenerator[bytes, None]:
    """`what` is the subject of the message if it keeps failing."""
    import aiohttp

    position = failures = 0
    while position < size:
        if failures == _FRUITLESS_TRIES:
            raise GatewayConnectionError(f"{what} keeps breaking off.")
        await asyncio.sleep(failures)
        headers = {"Range": f"bytes={position}-"} if position else {}
        reply = await http.request(
            "GET", path, query=query, headers=headers, hold=TRANSFER_TIMEOUT, stream=True
        )
        # A gateway of the first release knows no ranges, and sends all again.
        began_at, skip = position, 0 if reply.status == 206 else position
        with contextlib.suppress(aiohttp.ClientError, TimeoutError), contextlib.closing(reply):
            async for piece in reply.content.iter_any():
                piece, skip = piece[skip:], max(0, skip - len(piece))
                position += len(piece)
                yield piece
        failures = failures + 1 if position == began_at else 0


async def save(pieces: AsyncGenerator[bytes, None], path: Path) -> None:
    """The file appears, or replaces one that exists, only once it is whole."""
    with _replacing(path) as file:
        async with contextlib.aclosing(pieces):
            async for piece in pieces:
                await asyncio.to_thread(file.write, piece)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file beside `path`, which takes its place unless the block fails."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
