"""The WebSocket that each scheduler's agent opens."""

import asyncio
import json
import logging
from collections.abc import Callable

from aiohttp import WSMsgType, web

from gateway_agent.messages import Rejection
from gateway_agent.use_history import USE_PREFIX

from .._errors import Conflict, Refusal, Unavailable
from .._services import AgentLink, AgentReport
from .._tasks import first_of
from .charging import charge_agent
from .context import Context
from .parsing import parsed
from .routing import Routes
from .validating import validated

log = logging.getLogger(__name__)

routes = Routes("/api/v2")

_HEARTBEAT = 30
_LARGEST_REPORT = 2 * 1024**2
# Each message holds a whole state, so its cost grows with the cluster. These rates keep any one
# agent to a small share of the gateway's time, whatever the size of its cluster.
_PAUSE_BETWEEN_READS, _BYTES_READ_A_SECOND = 0.002, 32 * 1024**2
_PAUSE_BETWEEN_REPORTS, _BYTES_PARSED_A_SECOND = 0.01, 1024**2
_BYTES_SENT_A_SECOND = 1024**2


@routes.add("GET", "/agents/{name}")
async def link(context: Context, request: web.Request, name: str) -> web.StreamResponse:
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    charge_agent(request, await context.agents.identify(name, token))
    socket = web.WebSocketResponse(heartbeat=_HEARTBEAT, max_msg_size=_LARGEST_REPORT, timeout=1)
    await socket.prepare(request)

    def take_use(message: str) -> None:
        if cluster := context.registry.clusters.get_live(name):
            context.true_use.take(cluster, message)

    try:
        if first := await _next_text(socket):
            async with context.agents.linked(name, _report(first)) as linked:
                await first_of(
                    _take_reports(linked, socket, take_use), _give_orders(linked, socket)
                )
    except Conflict as refusal:
        await socket.send_json(Rejection(exit=str(refusal)))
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


async def _take_reports(
    linked: AgentLink, socket: web.WebSocketResponse, take_use: Callable[[str], None]
) -> None:
    """A report replaces all before it, so those that arrive during a pause are never parsed."""
    latest, has_arrived = "", asyncio.Event()

    async def read() -> None:
        nonlocal latest
        while text := await _next_text(socket):
            if text.startswith(USE_PREFIX):
                take_use(text)
            else:
                latest = text
                has_arrived.set()
            await asyncio.sleep(max(_PAUSE_BETWEEN_READS, len(text) / _BYTES_READ_A_SECOND))

    async def take() -> None:
        while await has_arrived.wait():
            has_arrived.clear()
            pause = max(_PAUSE_BETWEEN_REPORTS, len(latest) / _BYTES_PARSED_A_SECOND)
            await linked.take(_report(latest))
            await asyncio.sleep(pause)

    await first_of(read(), take())


async def _give_orders(linked: AgentLink, socket: web.WebSocketResponse) -> None:
    orders = None
    while orders := await linked.next_orders(orders):
        await socket.send_str(text := json.dumps(orders))
        await asyncio.sleep(len(text) / _BYTES_SENT_A_SECOND)
