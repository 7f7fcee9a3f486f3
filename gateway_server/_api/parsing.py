"""Reads bodies and queries into models, or says what is wrong with them."""

import asyncio
import functools
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from pydantic import BaseModel
from pydantic_core import from_json, to_json

from .._errors import Refusal, TooLarge, TooSlow
from .._proxy import connection_of
from .._services.job_requests import LARGEST_ORDERS, MOST_MARKS, orders_too_large
from .._units import format_duration, format_size
from .validating import validated

_Model = TypeVar("_Model", bound=BaseModel)

UPLOAD_TIMEOUT = web.AppKey("upload_timeout", float)
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b"[{,:"))


async def read_body(request: web.Request, model: type[_Model], timeout: float) -> _Model:
    return validated(model, parsed(await read_bytes(request, timeout, None)), strict=True)


async def read_job(request: web.Request, model: type[_Model], files: int) -> _Model:
    """Its body may be large, but only by `files` bytes of files."""
    largest = request.client_max_size + files * 7 // 5  # For base64.
    data = await read_bytes(request, request.app[UPLOAD_TIMEOUT], largest)
    # A mark comes before each value, so this bounds what parsing would put in memory.
    if len(data) > MOST_MARKS and len(data.translate(None, _ALL_BUT_MARKS)) > MOST_MARKS:
        raise orders_too_large()
    value = parsed(data)
    # The job measures itself exactly once it is valid. Its JSON may be somewhat longer.
    orders = value | {"files": None, "callable": None} if isinstance(value, dict) else None
    if len(to_json(orders)) > 2 * LARGEST_ORDERS:
        raise orders_too_large()
    return validated(model, value, strict=True)


def parsed(data: bytes | str) -> Any:
    try:
        return from_json(data)
    except ValueError as error:
        raise Refusal(f"The body is not JSON in UTF-8: {error}.") from None


def read_query(request: web.Request, model: type[_Model]) -> _Model:
    if not request.rel_url.raw_query_string:
        return _defaults(model)  # type: ignore[return-value]
    return validated(model, dict(request.query), strict=False)


@functools.cache
def _defaults(model: type[BaseModel]) -> BaseModel:
    return validated(model, {}, strict=False)


async def read_bytes(request: web.Request, timeout: float, largest: int | None) -> bytes:
    request = request if largest is None else request.clone(client_max_size=largest or 1)
    too_large = TooLarge(f"A body may have at most {format_size(request.client_max_size)}.")
    if (request.content_length or 0) > request.client_max_size:
        raise too_large
    size = request.content_length
    if size is None or "Content-Encoding" in request.headers:
        size = request.client_max_size if request.body_exists else 0
    connection_of(request).reserve(size)
    try:
        async with asyncio.timeout(timeout):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise TooSlow(f"The body did not arrive within {format_duration(timeout)}.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refusal("The body is not encoded as its headers say.") from None
