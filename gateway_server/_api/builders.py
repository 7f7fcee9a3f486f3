"""The requests that a builder makes."""

import contextlib
from typing import Annotated

import aiohttp
from aiohttp import web
from pydantic import BaseModel, Field

from .._model import Cluster, MemberRole
from .._proxy import connection_of
from .._services import BuildEnding, PlatformFacts
from . import member_uploads
from .charging import charge_agent
from .context import Context
from .parsing import read_body
from .routing import Routes
from .transfers import BYTES, download

routes = Routes("/api/v2/builders/{name}")

_PIECE_SIZE = 64 * 1024


class _CheckIn(BaseModel):
    instance: str = Field(pattern=r"^\w{1,64}$")
    platform: PlatformFacts


class _Step(BaseModel):
    text: Annotated[str, Field(max_length=1000)]


@routes.add("POST", "")
async def check_in(context: Context, request: web.Request) -> web.Response:
    build = await _build(context, request)
    body = await read_body(request, _CheckIn, context.body_timeout)
    orders = await context.builders.check_in(build, body.instance, body.platform.platform())
    return web.json_response(orders)


@routes.add("GET", "/uv")
async def get_uv(context: Context, request: web.Request) -> web.StreamResponse:
    await _build(context, request)
    return await download(request, await context.builders.uv())


@routes.add("GET", "/inputs")
async def get_inputs(context: Context, request: web.Request) -> web.StreamResponse:
    return await download(request, await context.builders.inputs(await _build(context, request)))


@routes.add("PUT", "/step")
async def put_step(context: Context, request: web.Request) -> web.Response:
    build = await _build(context, request)
    step = await read_body(request, _Step, context.body_timeout)
    await connection_of(request).take_turn()
    await context.builders.note_step(build, step.text)
    return web.json_response({})


@routes.add("POST", "/uploads")
async def begin_upload(context: Context, request: web.Request) -> web.Response:
    build = await _build(context, request)
    return await member_uploads.begin(
        request, context.builders.uploads, build, context.body_timeout
    )


@routes.add("PUT", "/uploads/{sha256}", upload=BYTES)
async def send_upload(context: Context, request: web.Request, sha256: str) -> web.Response:
    build = await _build(context, request)
    return await member_uploads.send(request, context.builders.uploads, build, sha256)


@routes.add("PUT", "/ending")
async def put_ending(context: Context, request: web.Request) -> web.Response:
    build = await _build(context, request)
    await context.builders.end(build, await read_body(request, BuildEnding, context.body_timeout))
    return web.json_response({})


@routes.add("GET", "/indexes/{number}/{project}/")
async def get_project_page(
    context: Context, request: web.Request, number: str, project: str
) -> web.Response:
    build = await _build(context, request, upstream=1)
    page = await context.indexes.page(build.owner, number, project)
    return web.Response(body=page, content_type="text/html", charset="utf-8")


@routes.add("GET", "/files/{token}/{file}")
async def get_project_file(
    context: Context, request: web.Request, token: str, file: str
) -> web.StreamResponse:
    await _build(context, request, upstream=1)
    return await _pass_on(request, context.indexes.file(token, file))


@routes.add("GET", "/channels/{number}/{subdir}/{file}")
async def get_channel_file(
    context: Context, request: web.Request, number: str, subdir: str, file: str
) -> web.StreamResponse:
    await _build(context, request, upstream=1)
    return await _pass_on(request, context.indexes.channel_file(number, subdir, file))


async def _pass_on(
    request: web.Request, opening: contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]
) -> web.StreamResponse:
    """None of the index's headers is passed on, since they may hold its cookies."""
    connection_of(request).reserve(4 * _PIECE_SIZE)
    async with opening as reply:
        response = web.StreamResponse(headers={"Content-Type": BYTES})
        if "Content-Encoding" not in reply.headers:
            response.content_length = reply.content_length
        await response.prepare(request)
        async for piece in reply.content.iter_chunked(_PIECE_SIZE):
            await response.write(piece)
    return response


async def _build(context: Context, request: web.Request, upstream: int = 0) -> Cluster:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    build = await context.agents.identify(request.match_info["name"], token, MemberRole.BUILDER)
    charge_agent(request, build, upstream)
    return build
