"""Bodies that are too large for memory: a request's as it arrives, and a reply's as it is read."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from .._errors import Refusal, TooLarge, TooSlow
from .._proxy import connection_of
from .._registry import Content
from .._units import format_duration, format_size

UPLOAD_TIMEOUT = web.AppKey("upload_timeout", float)
BYTES = "application/octet-stream"
AS_ATTACHMENT = {"X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment"}
RESUMING = {"Range": "`bytes=N-` goes on with a download that broke off after N bytes."}
"""For the OpenAPI document."""

# A reader that stalls leaves about one write in the socket's buffer, so writes are small.
_WRITE_SIZE = 64 * 1024
_RANGE = re.compile(r"bytes=(\d{1,18})-", re.ASCII)


def declared_size(request: web.Request) -> int | None:
    """Return the size of the body, if its headers tell."""
    if not request.body_exists:
        return 0
    return None if "Content-Encoding" in request.headers else request.content_length


def body_pieces(request: web.Request, largest: int) -> AsyncIterator[bytes]:
    """Raises `TooLarge` at once if the headers show that the body is, and otherwise when it is."""
    too_large = TooLarge(f"A body may have at most {format_size(largest)}.")
    if (request.content_length or 0) > largest:
        raise too_large

    async def pieces() -> AsyncIterator[bytes]:
        timeout, size = request.app[UPLOAD_TIMEOUT], 0
        deadline = asyncio.get_running_loop().time() + timeout
        while True:
            with explained_reading(timeout):
                async with asyncio.timeout_at(deadline):
                    piece = await request.content.readany()
            if not piece:
                return
            if (size := size + len(piece)) > largest:
                raise too_large
            yield piece

    return pieces()


@contextlib.contextmanager
def explained_reading(timeout: float) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise TooSlow(f"The body did not arrive within {format_duration(timeout)}.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refusal("The body is not encoded as its headers say.") from None


async def download(
    request: web.Request, content: Content, headers: Mapping[str, str] | None = None
) -> web.StreamResponse:
    """Send `content`. With `Range: bytes=N-`, a download that broke off goes on from there."""
    wanted = _RANGE.fullmatch(request.headers.get("Range", ""))
    start = int(wanted[1]) if wanted else 0
    if start and start >= content.size:
        raise web.HTTPRequestRangeNotSatisfiable(
            text=f"There are only {content.size} bytes.",
            headers={"Content-Range": f"bytes */{content.size}"},
        )
    connection_of(request).reserve(content.memory)
    response = web.StreamResponse(
        headers={"Content-Type": BYTES, "Accept-Ranges": "bytes", **(headers or {})}
    )
    response.content_length = content.size - start
    if start:
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{content.size - 1}/{content.size}"
    async for piece in content.pieces(start):
        # The first piece comes before the headers, so that an early failure gets a proper status.
        await response.prepare(request)
        for offset in range(0, len(piece), _WRITE_SIZE):
            await response.write(piece[offset : offset + _WRITE_SIZE])
    return response
