"""Screens out the requests that aiohttp would handle badly, before or after our code sees them."""

import logging
from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from .._login import CALLER
from .._proxy import connection_of

_Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

# aiohttp repeats these in its own refusals, and fails if they are not text.
_ECHOED = ("Expect", "Connection", "Upgrade", "Sec-WebSocket-Version", "Sec-WebSocket-Key")
# Browsers keep about 180 cookies for a site. Parsing all that a header could hold takes too long.
_MOST_COOKIES = 1000


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Keep parsers' errors out of the log. They quote the bad line, which may hold a secret."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, HttpProcessingError | web.RequestPayloadError)


http_log = logging.getLogger("gateway_server.http")
http_log.addFilter(_is_our_fault)


def _count_cookies(header: str) -> int:
    """Count cookies as aiohttp does, which also takes white space for a separator."""
    return max(header.count(";") + 1, len(header.split(maxsplit=_MOST_COOKIES)))


def screened(handler: _Handler, note_request: Callable[[web.BaseRequest], None]) -> _Handler:
    async def screen(request: web.BaseRequest) -> web.StreamResponse:
        response: web.StreamResponse
        headers, connection = request.headers, connection_of(request)
        note_request(request)
        connection.begin(request)
        if bad := [name for name in _ECHOED if name in headers and not headers[name].isascii()]:
            body = {"error": f"The header {bad[0]} must be ASCII.", "code": "bad_request"}
            response = web.json_response(body, status=400)
        elif _count_cookies(headers.get("Cookie", "")) > _MOST_COOKIES:
            body = {"error": f"A request may have {_MOST_COOKIES:,} cookies.", "code": "too_large"}
            response = web.json_response(body, status=431)
        else:
            response = await handler(request)
        # Only a user who is within their allowance may keep an idle connection.
        if not (CALLER in request and connection.is_within_allowance) and not response.prepared:
            response.force_close()
        return response

    return screen
