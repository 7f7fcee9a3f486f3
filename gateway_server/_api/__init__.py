"""The HTTP API: v1 is dask-gateway's protocol, v2 is ours. Both are thin."""

from collections.abc import Callable

from aiohttp import web

from .._login import BrowserLogin, amend_response
from . import (
    agents,
    builders,
    drivers,
    joins,
    members,
    meta,
    metrics,
    relay,
    scraping,
    spares,
    v1,
    v2,
)
from .context import Context, Lasting
from .errors import explain_errors
from .job_body import JobBodies
from .observing import name_request, observe
from .routing import mount
from .screening import http_log, screened
from .transfers import UPLOAD_TIMEOUT

__all__ = [
    "Context",
    "JobBodies",
    "Lasting",
    "add_api",
    "explain_errors",
    "http_log",
    "observe",
    "screened",
]

ROUTES = [meta.routes, metrics.routes, scraping.routes, v1.routes, *v2.ROUTES]
ROUTES += [agents.routes, drivers.routes, builders.routes, members.routes]
ROUTES += [relay.routes, joins.routes, spares.routes]


def add_api(app: web.Application, current: Callable[[], Context], upload_timeout: float) -> None:
    app[UPLOAD_TIMEOUT] = upload_timeout
    for routes in ROUTES:
        mount(app, routes, current)
    BrowserLogin.add_to(app, lambda: current().browser_login)
    app.on_response_prepare.extend([name_request, amend_response])
