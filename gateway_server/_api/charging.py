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
        connection.charge(pool, user.name, is_long_lived=is_upload)
    elif is_websocket(request):
        connection.charge(pool, user.name, is_long_lived=True, upstream=1)
    elif is_wait(request):
        connection.charge(pool, user.name, is_long_lived=True)
        connection.cancel_on_hang_up()
    else:
        connection.charge(pool, user.name, is_long_lived=False)


def charge_agent(request: web.Request, cluster: Cluster, upstream: int = 0) -> None:
    """Charge the cluster's owner, whose code runs beside the agent and can send what it can."""
    connection = connection_of(request)
    connection.charge(
        connection.allowances.agents, cluster.owner, is_long_lived=True, upstream=upstream
    )


def is_wait(request: web.Request) -> bool:
    """Return whether the reply waits for a change, or streams changes as they happen."""
    if request.path.endswith("/events/stream"):
        return True
    if not request.rel_url.raw_query_string:
        return False
    query = request.query
    if "after" in query:
        # For a page of events, `after` only says where the page starts.
        return not request.path.endswith(f"/clusters/{request.match_info.get('name')}/events")
    return any(query.get(flag, "0").lower() not in _NO for flag in ("wait", "follow"))
