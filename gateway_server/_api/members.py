"""The requests with which a member fetches its cluster's software, or its scheduler's address."""

import contextlib

from aiohttp import web

from .._engines import scheduler_variables
from .._errors import Unauthenticated
from .._model import Cluster, MemberRecord
from .._proxy import OverLimit, connection_of
from .._services import PlatformFacts
from .charging import charge_agent
from .context import Context
from .parsing import read_body
from .routing import Routes
from .transfers import download

routes = Routes("/api/v2/members/{name}/{member}")

_LONGEST_WAIT = 20


@routes.add("POST", "/software")
async def ask_for_software(context: Context, request: web.Request) -> web.Response:
    cluster, member = await _member(context, request)
    node = await read_body(request, PlatformFacts, context.body_timeout)
    return web.json_response(await context.deliveries.deliver(cluster, member, node.platform()))


@routes.add("GET", "/archives/{sha256}")
async def get_archive(context: Context, request: web.Request, sha256: str) -> web.StreamResponse:
    cluster, member = await _member(context, request)
    return await download(request, await context.deliveries.archive(cluster, member, sha256))


@routes.add("GET", "/scheduler")
async def wait_for_scheduler(context: Context, request: web.Request) -> web.Response:
    """The reply is null if the scheduler has not come yet. With `?wait`, it is held for a while."""
    cluster, _ = await calling_member(context, request)
    if "wait" not in request.query:
        return web.json_response(scheduler_variables(cluster))
    connection = connection_of(request)
    # Without the margin, many workers would lock out the very scheduler that they wait for.
    with contextlib.suppress(OverLimit):
        connection.allowances.agents.require_margin(cluster.owner, "early workers")
        charge_agent(request, cluster)
        connection.cancel_on_hang_up()
        cluster = await context.registry.clusters.wait_for(
            cluster.name, scheduler_variables, _LONGEST_WAIT
        )
    return web.json_response(scheduler_variables(cluster))


async def _member(context: Context, request: web.Request) -> tuple[Cluster, MemberRecord]:
    await context.registry.refresh()  # Another replica may have changed the software.
    cluster, member = await calling_member(context, request)
    if member.is_finishing:
        raise Unauthenticated("This ticket speaks for no live member of that name.")
    charge_agent(request, cluster)
    return cluster, member


async def calling_member(context: Context, request: web.Request) -> tuple[Cluster, MemberRecord]:
    """Return the member that the request's path names and its ticket speaks for, in any phase."""
    path = request.match_info
    return await context.agents.identify_member(path["name"], path["member"], ticket_in(request))


def ticket_in(request: web.Request) -> str:
    return request.headers.get("Authorization", "").removeprefix("Bearer ")
