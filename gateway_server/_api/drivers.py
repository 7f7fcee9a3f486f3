"""The requests that a job's driver makes."""

from aiohttp import web
from pydantic import BaseModel, Field

from .._model import Cluster
from .._services import Ending
from .holding import charge_agent
from .parsing import UPLOAD_TIMEOUT, read_bytes, read_query
from .routing import Context, Routes

routes = Routes("/api/v2/drivers/{name}")


class _CheckIn(BaseModel):
    instance: str = Field(pattern=r"^\w{1,64}$")


@routes.add("POST", "")
async def check_in(context: Context, request: web.Request) -> web.Response:
    run, query = await _run(context, request), read_query(request, _CheckIn)
    return web.json_response(await context.drivers.check_in(run, query.instance))


@routes.add("GET", "/files")
async def get_files(context: Context, request: web.Request) -> web.Response:
    return web.Response(body=await context.drivers.files(await _run(context, request)))


@routes.add("GET", "/inputs/{job}")
async def get_input(context: Context, request: web.Request, job: str) -> web.Response:
    return web.Response(body=await context.drivers.input(await _run(context, request), job))


@routes.add("PUT", "/ending")
async def put_ending(context: Context, request: web.Request) -> web.Response:
    run, ending = await _run(context, request), read_query(request, Ending)
    result = await read_bytes(request, request.app[UPLOAD_TIMEOUT], context.drivers.largest_result)
    await context.drivers.end(run, ending, result)
    return web.Response()


async def _run(context: Context, request: web.Request) -> Cluster:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    run = await context.agents.identify(request.match_info["name"], token, is_driver=True)
    charge_agent(request, run)
    return run
