"""Routes that need no credentials."""

import asyncio
import functools
from typing import Any, Literal

from aiohttp import web
from pydantic import BaseModel

from .. import __version__
from .._errors import Unavailable
from . import v2
from .context import Context
from .openapi import openapi_document
from .routing import Routes, reply

routes = Routes("/api")

_HEALTH_TIMEOUT = 5


class Health(BaseModel):
    status: Literal["pass", "fail"]


class Version(BaseModel):
    version: str


@routes.add("GET", "/health", {200: Health, 503: Health})
async def health(context: Context) -> web.Response:
    """Whether the gateway can use its database."""
    try:
        await asyncio.wait_for(asyncio.shield(context.registry.ping()), _HEALTH_TIMEOUT)
    except (Unavailable, TimeoutError):
        return reply(Health(status="fail"), 503)
    return reply(Health(status="pass"))


@routes.add("GET", "/version")
async def version() -> Version:
    """The gateway's version."""
    return Version(version=__version__)


@routes.add("GET", "/v2/openapi.json", {200: "application/json"})
async def openapi(context: Context) -> web.Response:
    """This document."""
    return web.json_response(_document(context.prefix))


@functools.cache
def _document(prefix: str) -> dict[str, Any]:
    return openapi_document(
        [route for some in (routes, *v2.ROUTES) for route in some.all], prefix, __version__
    )
