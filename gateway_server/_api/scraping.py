"""Lets Prometheus find schedulers and scrape them, with a token that opens nothing else."""

from aiohttp import web

from .._errors import NotFound
from .._login import is_https
from .._model import Cluster, Endpoint, Right, Status
from .._proxy import connection_of, fetch_metrics
from .._services import METRICS_PREFIX
from ..auth._base import authorization
from ..models import User
from .charging import charge_user
from .context import Context
from .routing import Routes

routes = Routes("/metrics")

_TEXT = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


@routes.add("GET", "/targets")
async def list_targets(context: Context, request: web.Request) -> web.Response:
    """Prometheus's HTTP service discovery."""
    user = await _viewer(context, request)
    await context.registry.refresh()
    groups = [
        {
            "targets": [request.host],
            "labels": {
                "__scheme__": "https" if is_https(request) else "http",
                "__metrics_path__": f"{context.prefix}/metrics/clusters/{cluster.name}",
                # All targets share one address, which would otherwise be each one's `instance`.
                "instance": cluster.name,
                "alias": cluster.alias or "",
                "owner": cluster.owner,
                "backend": cluster.backend,
            },
        }
        for cluster in context.registry.clusters.live()
        if _page(context, cluster, user)
    ]
    return web.json_response(groups)


@routes.add("GET", "/clusters/{name}")
async def scrape_scheduler(context: Context, request: web.Request, name: str) -> web.Response:
    user = await _viewer(context, request)
    if user:
        name = (await context.clusters.get(user, name)).name
    cluster = await context.registry.clusters.find_live(name, lambda seen: seen.purpose.is_listed)
    if not (cluster and (page := _page(context, cluster, user))):
        raise NotFound("No running cluster of that name has metrics.")
    connection_of(request).cancel_on_hang_up()
    body = await fetch_metrics(cluster, page, context.locate)
    return web.Response(body=body, headers=_TEXT | {"X-Content-Type-Options": "nosniff"})


async def _viewer(context: Context, request: web.Request) -> User | None:
    """Return None for a metrics token, which sees every cluster."""
    scheme, secret = authorization(request)
    if scheme == "bearer" and secret.startswith(METRICS_PREFIX):
        charge_user(request, await context.tokens.identify_scraper(secret))
        return None
    charge_user(request, user := await context.login.user(request, with_cookie=False))
    return user


def _page(context: Context, cluster: Cluster, user: User | None) -> str | None:
    is_up = cluster.status is Status.RUNNING and Endpoint.DASHBOARD in cluster.endpoints
    if not is_up or cluster.is_damaged or (user and Right.VIEW not in cluster.rights(user)):
        return None
    return context.engines[cluster.engine].metrics_page
