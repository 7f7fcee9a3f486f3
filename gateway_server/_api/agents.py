"""The WebSocket that each scheduler's agent opens."""

import asyncio
import logging

from aiohttp import WSMsgType, web

from .._errors import Conflict, Refusal, Unavailable
from .._services import AgentLink, AgentReport
from .._tasks import first_of
from .holding import charge_agent
from .parsing import parsed
from .routing import Context, Routes
from .validating import validated

log = logging.getLogger(__name__)

routes = Routes("/api/v2")

_HEARTBEAT = 30
_LARGEST_REPORT = 2 * 1024**2
_PAUSE_BETWEEN_REPORTS = 0.01
_BYTES_A_SECOND = 1024**2


@routes.add("GET", "/agents/{name}")
async def link(context: Context, request: web.Request, name: str) -> web.StreamResponse:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    charge_agent(request, await context.agents.identify(name, token))
    socket = web.WebSocketResponse(heartbeat=_HEARTBEAT, max_msg_size=_LARGEST_REPORT, timeout=1)
    await socket.prepare(request)
    try:
        if first := await _next_text(socket):
            async with context.agents.linked(name, _report(first)) as linked:
                await first_of(_take_reports(linked, socket), _give_orders(linked, socket))
    except Conflict as refusal:
        await socket.send_json({"exit": str(refusal)})
    except Unavailable:
        pass  # The agent dials again, and says everything anew.
    except Refusal as error:
        log.warning("Cluster %s: dropped its agent's link: %r", name, str(error)[:300])
    await socket.close()
    return socket


async def _next_text(socket: web.WebSocketResponse) -> str | None:
    message = await socket.receive()
    return message.data if message.type is WSMsgType.TEXT else None


def _report(text: str) -> AgentReport:
    return validated(AgentReport, parsed(text), strict=False)


async def _take_reports(linked: AgentLink, socket: web.WebSocketResponse) -> None:
    while text := await _next_text(socket):
        await linked.take(_report(text))
        # Reading takes time, of which no agent gets more than a small part.
        await asyncio.sleep(max(_PAUSE_BETWEEN_REPORTS, len(text) / _BYTES_A_SECOND))


async def _give_orders(linked: AgentLink, socket: web.WebSocketResponse) -> None:
    orders = None
    while orders := await linked.next_orders(orders):
        await socket.send_json(orders)
