from aiohttp import web

from .._monitoring import exposition
from .charging import charge_user
from .context import Context
from .routing import Routes

routes = Routes("")


@routes.add("GET", "/metrics")
async def metrics(context: Context, request: web.Request) -> web.Response:
    if not context.has_public_metrics:
        charge_user(request, await context.login.user(request, with_cookie=False))
    registry = context.registry
    jobs = registry.jobs.live()
    body = exposition(
        registry.clusters.live(),
        jobs,
        registry.ready_spares(),
        context.configured_backends,
        registry.replicas.term is not None,
    )
    return web.Response(
        body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    )
