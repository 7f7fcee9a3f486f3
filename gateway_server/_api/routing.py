"""Routes as data. A handler's annotations say how to parse for it, and how to document it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from .._login import TOKEN
from .._proxy import connection_of
from .charging import charge_user
from .context import Context
from .parsing import read_body, read_query
from .shown_user import require_shown_user

_Function = TypeVar("_Function", bound=Callable[..., Awaitable[Any]])

_JSON = {"Content-Type": "application/json; charset=utf-8"}
_STREAM_BUFFER_SIZE = 1024**2
"""A followed log remembers this much of what it has sent."""


@dataclass(frozen=True, slots=True)
class Route:
    """The handler is given those that it names of: context, request, user, name, query, body."""

    method: str
    path: str
    handler: Callable[..., Awaitable[BaseModel | web.StreamResponse]]
    hints: dict[str, Any]
    replies: Mapping[int, type[BaseModel] | str]
    """For the OpenAPI document: a model or a media type, by status."""
    headers: Mapping[str, str]
    upload: type[BaseModel] | str | None
    """The model or media type of a body that may be large, which the handler reads itself."""
    makes_token: bool

    @property
    def needs_login(self) -> bool:
        return "user" in self.hints

    @property
    def body(self) -> type[BaseModel] | str | None:
        return self.upload or self.hints.get("body")


@dataclass(slots=True)
class Routes:
    base: str
    with_cookie: bool = False
    all: list[Route] = field(default_factory=list)

    def add(
        self,
        method: str,
        path: str,
        replies: Mapping[int, type[BaseModel] | str] | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        upload: type[BaseModel] | str | None = None,
        makes_token: bool = False,
    ) -> Callable[[_Function], _Function]:
        def register(handler: _Function) -> _Function:
            hints = get_type_hints(handler)
            declared = replies or {200: hints["return"]}
            self.all.append(
                Route(
                    method,
                    self.base + path,
                    handler,
                    hints,
                    declared,
                    headers or {},
                    upload,
                    makes_token,
                )
            )
            return handler

        return register


def mount(app: web.Application, routes: Routes, current: Callable[[], Context]) -> None:
    for route in routes.all:
        handler = _serving(route, current, routes.with_cookie)
        app.router.add_route(route.method, current().prefix + route.path, handler)


def reply(model: BaseModel, status: int = 200) -> web.Response:
    return json_reply(model.model_dump_json().encode(), status)


def json_reply(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON)


async def stream(
    request: web.Request, content_type: str, chunks: AsyncIterator[bytes]
) -> web.StreamResponse:
    # The first chunk comes before the headers, so that an early failure gets a proper status.
    first = await anext(chunks)
    connection, sent = connection_of(request), len(first)
    connection.reserve(sent)
    response = web.StreamResponse(
        headers={
            "Content-Type": content_type,
            "X-Content-Type-Options": "nosniff",
            "X-Accel-Buffering": "no",
        }
    )
    await response.prepare(request)
    await response.write(first)
    async for chunk in chunks:
        if request.transport is None:
            break
        sent += len(chunk)
        connection.reserve(min(sent, _STREAM_BUFFER_SIZE), is_under_way=True)
        await response.write(chunk)
        if "follow" in request.query:
            await connection.take_turn()  # Each chunk of a log is a call to its backend.
    return response


def _serving(route: Route, current: Callable[[], Context], with_cookie: bool) -> Handler:
    hints = route.hints

    async def serve(request: web.Request) -> web.StreamResponse:
        context = current()
        given: dict[str, Any] = {"context": context, "request": request, **request.match_info}
        if route.needs_login:
            given["user"] = await context.login.user(
                request, with_cookie=with_cookie, makes_token=route.makes_token
            )
            charge_user(request, given["user"], is_upload=route.upload is not None)
            require_shown_user(request, given["user"])
        if "query" in hints:
            given["query"] = read_query(request, hints["query"])
        if "body" in hints:
            given["body"] = await read_body(request, hints["body"], context.body_timeout)
        arguments = {key: given[key] for key in given if key in hints}
        if route.method == "GET" and TOKEN in request:
            handling = route.handler(**arguments)
            result = await context.open_requests.until_revoked(request[TOKEN], handling)
        else:
            result = await route.handler(**arguments)
        response = reply(result) if isinstance(result, BaseModel) else result
        # Only a read can still be refused. The reply to a change is small.
        if route.method == "GET" and isinstance(response, web.Response):
            connection_of(request).reserve(response.content_length or 0)
        return response

    return serve
