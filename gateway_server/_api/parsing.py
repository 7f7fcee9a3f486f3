"""Reads bodies and queries into models, or says what is wrong with them."""

import asyncio
import functools
from typing import Any, TypeVar

from aiohttp import web
from pydantic import BaseModel
from pydantic_core import from_json

from .._errors import Refusal, TooLarge
from .._proxy import connection_of
from .._units import format_size
from .transfers import declared_size, explained_reading
from .validating import validated

_Model = TypeVar("_Model", bound=BaseModel)


async def read_body(request: web.Request, model: type[_Model], timeout: float) -> _Model:
    return validated(model, parsed(await read_bytes(request, timeout)), strict=True)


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


async def read_bytes(request: web.Request, timeout: float) -> bytes:
    too_large = TooLarge(f"A body may have at most {format_size(request.client_max_size)}.")
    if (request.content_length or 0) > request.client_max_size:
        raise too_large
    size = declared_size(request)
    connection_of(request).reserve(request.client_max_size if size is None else size)
    try:
        with explained_reading(timeout):
            async with asyncio.timeout(timeout):
                return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
