"""Serves the API, the console and dashboards on the gateway's port."""

import contextlib
from collections.abc import AsyncIterator

from aiohttp import web

from .._api import Context, add_api, explain_errors, http_log, observe, screened
from .._config import Site
from .._console import add_console
from .._proxy import Dashboards, Limits, Listener, SchedulerRoutes


def new_listener(site: Site, routes: SchedulerRoutes) -> Listener:
    proxy = site.proxy
    limits = Limits(proxy.max_unfinished_connections, proxy.unfinished_connection_timeout)
    return Listener(routes, limits)


@contextlib.asynccontextmanager
async def http_server(
    site: Site, context: Context, listener: Listener
) -> AsyncIterator[web.Server]:
    app = web.Application(
        middlewares=[listener.note_request, observe, explain_errors],
        client_max_size=site.proxy.max_body_size,
    )
    add_api(app, context)
    add_console(app, context.prefix)
    Dashboards(context.registry, context.prefix).add_to(app)
    async with contextlib.AsyncExitStack() as stack:
        for authenticator in site.authenticators.values():
            await authenticator.setup(app)
            stack.push_async_callback(authenticator.cleanup)
        # No access log: dashboard paths are secrets. Clients retry what is cut short.
        runner = web.AppRunner(
            app, logger=http_log, access_log=None, shutdown_timeout=0.1, keepalive_timeout=75
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        assert runner.server is not None
        runner.server.request_handler = screened(runner.server.request_handler)
        yield runner.server
