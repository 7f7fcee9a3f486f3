"""The WebSockets with which members listen, call and answer."""

import re
from typing import Annotated

from aiohttp import web
from pydantic import Field

from .._errors import Forbidden, Invalid, Unauthenticated
from .._model import Cluster, MemberRecord
from .._proxy import CallRequest, connection_of
from .charging import charge_agent
from .context import Context
from .members import calling_member
from .models.common import Request
from .routing import Routes

routes = Routes("/api/v2/members/{name}/{member}/relay")

_WORD = "[0-9a-z-]{1,64}"
_Word = Annotated[str, Field(pattern=f"^{_WORD}$")]
_TUNNEL_PORTS = 2


class CallQuery(Request):
    stream: _Word | None = None
    resume: bool = False
    endpoint: _Word | None = None
    forwarded: bool = False


@routes.add("GET", "/listeners/{listener}")
async def listen(context: Context, request: web.Request, listener: str) -> web.StreamResponse:
    cluster, member = await _member(context, request)
    return await context.relay.listen(request, cluster, member, listener)


@routes.add("GET", "/calls/{callee}/{listener}")
async def call(
    context: Context, request: web.Request, callee: str, listener: str, query: CallQuery
) -> web.StreamResponse:
    cluster, member = await _member(context, request)
    if (query.stream is None) == (query.endpoint is None):
        raise Invalid("Give either stream or endpoint.")
    if query.endpoint and not member.is_primary:
        raise Forbidden("Only the gateway opens tunnels.")
    wanted = CallRequest(member.name, query.endpoint, query.stream, query.resume)
    return await context.relay.call(
        request, cluster, callee, listener, wanted, is_forwarded=query.forwarded
    )


@routes.add("GET", "/answers/{call}")
async def answer(context: Context, request: web.Request, call: str) -> web.StreamResponse:
    cluster, member = await _member(context, request)
    return await context.relay.answer(request, cluster, member.name, call)


async def _member(context: Context, request: web.Request) -> tuple[Cluster, MemberRecord]:
    cluster, member = await calling_member(context, request)
    if not cluster.is_in_touch(member.name):
        raise Unauthenticated("This member has left its cluster.")
    # These go into the URL of another replica.
    if not all(re.fullmatch(_WORD, part) for part in request.match_info.values()):
        raise Invalid("Members, listeners and calls are named by letters, digits and hyphens.")
    # A connection may be passed on to another replica, and a tunnel's has a pair on loopback.
    is_shared = not context.registry.replicas.is_alone
    upstream = is_shared + (_TUNNEL_PORTS if member.is_primary and cluster.spec.dials_out else 0)
    # Without the margin, a large shuffle would lock out the agents of all its owner's clusters.
    connection_of(request).allowances.agents.require_margin(cluster.owner, "the relay")
    charge_agent(request, cluster, upstream)
    return cluster, member
