"""The requests that a job's driver makes."""

import re

from aiohttp import web
from pydantic import BaseModel, Field

from .._errors import NotFound
from .._model import Cluster, MemberRole
from .._proxy import connection_of
from .._services import LARGEST_HISTORY, Ending, Exchange, OutputList
from . import member_uploads
from .charging import charge_agent
from .context import Context
from .job_contents import item_index, item_page, output_page
from .models.job_contents import ItemPage, ItemsQuery, OutputPage, OutputQuery, OutputsQuery
from .parsing import read_body, read_query
from .routing import Routes
from .transfers import BYTES, body_pieces, declared_size, download

routes = Routes("/api/v2/drivers/{name}")


class _CheckIn(BaseModel):
    instance: str = Field(pattern=r"^\w{1,64}$")


@routes.add("POST", "")
async def check_in(context: Context, request: web.Request) -> web.Response:
    run, query = await _run(context, request), read_query(request, _CheckIn)
    return web.json_response(await context.drivers.check_in(run, query.instance))


@routes.add("GET", "/files")
async def get_files(context: Context, request: web.Request) -> web.StreamResponse:
    return await download(request, await context.drivers.files(await _run(context, request)))


@routes.add("GET", "/files/{number}")
async def get_upload(context: Context, request: web.Request, number: str) -> web.StreamResponse:
    run = await _run(context, request)
    if not re.fullmatch(r"[0-9]{1,4}", number):
        raise NotFound("An uploaded file goes by its number.")
    return await download(request, await context.drivers.uploaded_file(run, int(number)))


@routes.add("GET", "/inputs/{job}")
async def get_input(context: Context, request: web.Request, job: str) -> web.StreamResponse:
    return await download(request, await context.drivers.input(await _run(context, request), job))


@routes.add("GET", "/inputs/{job}/outputs")
async def list_outputs_of_input(context: Context, request: web.Request, job: str) -> OutputPage:
    key = await _needed_key(context, request, job)
    return await output_page(context, key, read_query(request, OutputsQuery))


@routes.add("GET", "/inputs/{job}/output")
async def get_output_of_input(
    context: Context, request: web.Request, job: str
) -> web.StreamResponse:
    key, query = await _needed_key(context, request, job), read_query(request, OutputQuery)
    return await download(request, await context.job_outputs.content(key, query.path))


@routes.add("GET", "/inputs/{job}/items")
async def list_items_of_input(context: Context, request: web.Request, job: str) -> ItemPage:
    key = await _needed_key(context, request, job)
    return await item_page(context, key, read_query(request, ItemsQuery))


@routes.add("GET", "/inputs/{job}/items/{index}")
async def get_item_of_input(
    context: Context, request: web.Request, job: str, index: str
) -> web.StreamResponse:
    key = await _needed_key(context, request, job)
    return await download(request, await context.map_items.content(key, item_index(index)))


@routes.add("POST", "/items")
async def exchange_items(context: Context, request: web.Request) -> web.Response:
    run = await _run(context, request)
    asked = await read_body(request, Exchange, context.body_timeout)
    job = await context.drivers.job_of(run)
    return web.json_response({"items": await context.map_items.exchange(run, job, asked)})


@routes.add("POST", "/uploads")
async def begin_upload(context: Context, request: web.Request) -> web.Response:
    run, uploads = await _run(context, request), context.job_outputs.uploads
    return await member_uploads.begin(request, uploads, run, context.body_timeout)


@routes.add("PUT", "/uploads/{sha256}", upload=BYTES)
async def send_upload(context: Context, request: web.Request, sha256: str) -> web.Response:
    run = await _run(context, request)
    return await member_uploads.send(request, context.job_outputs.uploads, run, sha256)


@routes.add("PUT", "/outputs")
async def put_outputs(context: Context, request: web.Request) -> web.Response:
    run = await _run(context, request)
    page = await read_body(request, OutputList, context.body_timeout)
    await context.job_outputs.add(run, await context.drivers.job_of(run), page)
    return web.json_response({})


@routes.add("PUT", "/use")
async def put_use(context: Context, request: web.Request) -> web.Response:
    run = await _run(context, request)
    pieces = [piece async for piece in body_pieces(request, LARGEST_HISTORY)]
    context.true_use.take(run, b"".join(pieces).decode(errors="replace"))
    return web.Response()


@routes.add("PUT", "/ending", upload=BYTES)
async def put_ending(context: Context, request: web.Request) -> web.Response:
    run, ending = await _run(context, request), read_query(request, Ending)
    drivers, size = context.drivers, declared_size(request)
    result = body_pieces(request, drivers.largest_result)
    connection_of(request).reserve(drivers.memory_for_result(size))
    await drivers.end(run, ending, result, size or 0)
    return web.Response()


async def _needed_key(context: Context, request: web.Request, job: str) -> str:
    return await context.drivers.needed_key(await _run(context, request), job)


async def _run(context: Context, request: web.Request) -> Cluster:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    run = await context.agents.identify(request.match_info["name"], token, MemberRole.DRIVER)
    charge_agent(request, run)
    return run
