"""Counts each request against whoever is behind it."""

from aiohttp import web

from .._model import Cluster
from .._proxy import connection_of, is_websocket
from ..models import User

_NO = ("false", "0")


def charge_user(request: web.Request, user: User, *, is_upload: bool = False) -> None:
    connection = connection_of(request)
    pool = connection.allowances.users
    if request.method != "GET":
        connection.claim(pool, user.name, is_held=is_upload)
    elif is_websocket(request):
        connection.claim(pool, user.name, is_held=True, upstream=1)
    elif is_wait(request):
        connection.claim(pool, user.name, is_held=True)
        connection.cancel_on_hang_up()
    else:
        connection.claim(pool, user.name, is_held=False)


def charge_agent(request: web.Request, cluster: Cluster) -> None:
    """Users run code beside their agents and drivers, and so can send what those can."""
    connection = connection_of(request)
    connection.claim(connection.allowances.agents, cluster.owner, is_held=True)


def is_wait(request: web.Request) -> bool:
    """Whether the reply waits for a change, or goes on as things happen."""
    if request.path.endswith("/events/stream"):
        return True
    if not request.rel_url.raw_query_string:
        return False
    query = request.query
    if "after" in query:
        # For a page of events, it is only where the page starts.
        return not request.path.endswith(f"/clusters/{request.match_info.get('name')}/events")
    return any(query.get(flag, "0").lower() not in _NO for flag in ("wait", "follow"))
