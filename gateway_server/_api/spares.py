"""The WebSocket on which a spare waits."""

from aiohttp import web

from .._model import digest_of
from .._proxy import connection_of
from .._tasks import first_of
from .context import Context
from .members import ticket_in
from .routing import Routes

routes = Routes("/api/v2")

# A cluster fails if its scheduler is a spare on a lost node, so that must be noticed soon.
_HEARTBEAT = 5
_ACCOUNT = "(the warm pools)"


@routes.add("GET", "/spares/{name}")
async def link(context: Context, request: web.Request, name: str) -> web.StreamResponse:
    instance = digest_of(request.query.get("instance", ""))
    socket = web.WebSocketResponse(
        heartbeat=_HEARTBEAT, max_msg_size=1024, timeout=1, compress=False
    )

    async def assign() -> None:
        if assignment := await context.spares.assignment(name):
            await socket.send_json(assignment)

    def charge() -> None:
        connection = connection_of(request)
        connection.charge(connection.allowances.agents, _ACCOUNT, is_long_lived=True)

    async with context.spares.linked(name, ticket_in(request), instance, charge):
        await socket.prepare(request)
        await first_of(assign(), socket.receive())
    await socket.close()
    return socket
