"""The requests that a job's driver makes."""

import re

from aiohttp import web
from pydantic import BaseModel, Field

from .._errors import NotFound
from .._model import Cluster, MemberRole
from .._proxy import connection_of
from .._services import Ending
from .charging import charge_agent
from .parsing import read_query
from .routing import Context, Routes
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


@routes.add("PUT", "/ending", upload=BYTES)
async def put_ending(context: Context, request: web.Request) -> web.Response:
    run, ending = await _run(context, request), read_query(request, Ending)
    drivers, size = context.drivers, declared_size(request)
    result = body_pieces(request, drivers.largest_result)
    connection_of(request).reserve(drivers.memory_for_result(size))
    await drivers.end(run, ending, result, size or 0)
    return web.Response()


async def _run(context: Context, request: web.Request) -> Cluster:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    run = await context.agents.identify(request.match_info["name"], token, MemberRole.DRIVER)
    charge_agent(request, run)
    return run
