"""Serves the API, the console and dashboards on the gateway's port."""

import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Callable

from aiohttp import web

from .._api import Context, add_api, explain_errors, http_log, observe, screened
from .._config import Site
from .._console import add_console
from .._http_client import HttpClient
from .._proxy import Allowances, Connection, Dashboards, Limits, Listener, SchedulerRoutes
from .plugins import Plugins

log = logging.getLogger(__name__)


def new_listener(site: Site, routes: SchedulerRoutes) -> Listener:
    proxy = site.proxy
    allowances = Allowances(proxy.max_connections_per_user, proxy.max_transfer_size_per_user)
    if (most := allowances.users.allowance("")) < proxy.max_connections_per_user:
        log.info(
            "The limit of %d open files lets one user hold %d connections, not %d",
            *(allowances.open_files, most, proxy.max_connections_per_user),
        )
    limits = Limits(proxy.max_unfinished_connections, proxy.unfinished_connection_timeout)
    return Listener(routes, limits, allowances)


@contextlib.asynccontextmanager
async def http_server(
    site: Site, current: Callable[[], Context], listener: Listener, plugins: Plugins
) -> AsyncIterator[Callable[[], Connection]]:
    proxy, context = site.proxy, current()
    app = web.Application(client_max_size=proxy.max_body_size)
    add_api(app, current, proxy.upload_timeout)
    add_console(app, context.prefix)
    Dashboards(
        context.registry,
        context.locate,
        context.prefix,
        HttpClient(config=proxy.config),
        proxy.max_dashboard_message_size,
        proxy.dashboard_timeout,
    ).add_to(app)
    async with contextlib.AsyncExitStack() as stack:
        for authenticator in site.authenticators.values():
            await plugins.set_up_authenticator(authenticator, app)
        # Clients retry the requests that are cut short.
        runner = web.AppRunner(app, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        server = runner.server
        assert server is not None
        # As middlewares, these would cost each request a tenth more.
        explained = functools.partial(explain_errors, handler=server.request_handler)
        observed = functools.partial(observe, handler=explained)
        server.request_handler = screened(observed, listener.note_request)
        yield functools.partial(
            Connection,
            server,
            listener.allowances,
            logger=http_log,
            access_log=None,  # Dashboard paths are secrets.
            keepalive_timeout=proxy.idle_connection_timeout,
            lingering_time=proxy.unfinished_connection_timeout,
            max_line_size=proxy.max_url_size,
            max_field_size=proxy.max_header_size,
            max_headers=proxy.max_headers,
        )
