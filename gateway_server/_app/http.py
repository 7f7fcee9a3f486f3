"""Puts the services together, and serves them."""

import contextlib
from collections.abc import AsyncIterator, Mapping

from aiohttp import web

from .._api import Context, add_api, explain_errors, http_log, observe, screened
from .._config import Site
from .._console import add_console
from .._login import BrowserLogin, Login, Throttle
from .._model import Hosting
from .._proxy import Dashboards, Listener, SchedulerRoutes, Streams
from .._registry import Registry
from .._services import (
    Accounting,
    Admission,
    Agents,
    Backends,
    Clusters,
    Drivers,
    JobLogs,
    Jobs,
    Logs,
    Sharing,
    Tokens,
)


def api_context(
    site: Site,
    registry: Registry,
    hostings: Mapping[str, Hosting],
    agents: Agents,
    routes: SchedulerRoutes,
) -> Context:
    gateway, proxy = site.gateway, site.proxy
    admission = Admission(site.hostings, gateway.max_workers_per_cluster, lambda: registry.drains)
    clusters = Clusters(registry, admission, site.quotas)
    logs = Logs(registry, hostings)
    tokens = Tokens(registry, gateway.token_max_lifetime, gateway.session_lifetime)
    throttle = Throttle(
        gateway.login_failure_limit, gateway.login_failure_period, proxy.trusted_proxies
    )
    login = Login(site.authenticators, tokens, throttle, proxy.prefix)
    return Context(
        prefix=proxy.prefix,
        body_timeout=proxy.unfinished_connection_timeout,
        has_public_metrics=gateway.public_metrics,
        login=login,
        browser_login=BrowserLogin(login, tokens, proxy.prefix, proxy.public_url),
        registry=registry,
        hostings=hostings,
        admission=admission,
        agents=agents,
        streams=Streams(routes, proxy.resume_timeout),
        clusters=clusters,
        sharing=Sharing(registry, clusters),
        backends=Backends(registry, site.hostings, site.quotas, clusters),
        tokens=tokens,
        accounting=Accounting(registry),
        logs=logs,
        jobs=Jobs(registry, admission, clusters, site.quotas, site.job_limits),
        job_logs=JobLogs(registry, logs),
        drivers=Drivers(registry, site.job_limits.result),
    )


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
