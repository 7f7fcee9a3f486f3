"""Reads bodies and queries into models, or says what is wrong with them."""

import asyncio
import functools
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from .._errors import Invalid, Refusal, TooLarge, TooSlow
from .._text import shown, suggestion
from .._units import format_duration, format_size

_Model = TypeVar("_Model", bound=BaseModel)

DEEPEST_NESTING = 32
UPLOAD_TIMEOUT = 600


async def read_body(
    request: web.Request, model: type[_Model], timeout: float, largest: int | None = None
) -> _Model:
    try:
        value = from_json(await read_bytes(request, timeout, largest))
    except ValueError as error:
        raise Refusal(f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(value, dict):
        raise Invalid(f"The body must be a JSON object, not {shown(value)}.")
    if _is_too_deep(value):
        raise Invalid(f"The body is nested more than {DEEPEST_NESTING} levels deep.")
    return _validated(model, value, strict=True)


def read_query(request: web.Request, model: type[_Model]) -> _Model:
    if not request.rel_url.raw_query_string:
        return _defaults(model)  # type: ignore[return-value]
    return _validated(model, dict(request.query), strict=False)


@functools.cache
def _defaults(model: type[BaseModel]) -> BaseModel:
    return _validated(model, {}, strict=False)


async def read_bytes(request: web.Request, timeout: float, largest: int | None) -> bytes:
    request = request if largest is None else request.clone(client_max_size=largest or 1)
    too_large = TooLarge(f"A body may have at most {format_size(request.client_max_size)}.")
    if (request.content_length or 0) > request.client_max_size:
        raise too_large
    try:
        async with asyncio.timeout(timeout):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise TooSlow(f"The body did not arrive within {format_duration(timeout)}.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Refusal("The body is not encoded as its headers say.") from None


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(DEEPEST_NESTING):
        children = (c for v in level for c in (v.values() if isinstance(v, dict) else v))
        level = [child for child in children if isinstance(child, dict | list)]
    return bool(level)


def _validated(model: type[_Model], value: dict[str, Any], *, strict: bool) -> _Model:
    try:
        return model.model_validate(value, strict=strict)
    except ValidationError as error:
        # A misspelt field also shows as a missing one, and the spelling is the news.
        problems = sorted(error.errors(), key=lambda p: p["type"] != "extra_forbidden")
        raise Invalid(" ".join(_sentence(model, problem) for problem in problems[:3])) from None


def _sentence(model: type[BaseModel], problem: ErrorDetails) -> str:
    field = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "extra_forbidden":
        return f"There is no field {shown(field)}.{suggestion(field, model.model_fields)}"
    if problem["type"] == "missing":
        return f"{field} is required."
    return f"{field} {problem['msg'].removeprefix('Input ')}, not {shown(problem['input'])}."
