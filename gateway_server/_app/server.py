import contextlib
import functools
import hashlib
import logging
import socket
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from .._api import Context
from .._config import Site
from .._errors import StartupError
from .._model import ConfiguredBackend, Reason
from .._proxy import Http, Relay, SchedulerRoutes, Tunnels
from .._reconciler import Leadership
from .._registry import Profile, Registry
from .._services import Agents, Clusters, Jobs, Logs, NotificationSender, Ticker
from .._tasks import Tasks
from .._tls import agents_context
from ..backends import BackendContext, BackendError
from .blobs import blob_stores
from .context import api_context
from .http import http_server, new_listener
from .joined_backend import joined_backend
from .ports import api_url, open_port, own_url, replica_url
from .removed_backend import BackendsWithStandIns
from .state import StateDirectory, blamed_on

log = logging.getLogger(__name__)

_CHECK_STATE_EVERY = 2
_CHECK_TOKENS_EVERY = 1
_CHECK_LINE_EVERY = 5


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    registry: Registry
    clusters: Clusters
    jobs: Jobs
    logs: Logs
    login_link: Callable[[str], str] | None
    """Returns the URL that logs in once under a name. It needs the generated password."""

    async def stop_everything(self) -> None:
        reason = Reason("gateway_shutdown", "Stopped because the gateway was shut down.")
        await self.jobs.stop_all(reason)
        await self.clusters.stop_all(reason)


@contextlib.asynccontextmanager
async def serving(site: Site) -> AsyncIterator[Server]:
    """Run a gateway. Leaving the block closes it, and leaves its clusters running."""
    gateway, proxy = site.gateway, site.proxy
    state = StateDirectory(gateway.state_directory)
    async with contextlib.AsyncExitStack() as stack:
        database = gateway.db_url or state.database
        registry = await state.open_registry(database, site.sealer)
        stack.push_async_callback(registry.close)
        port = stack.enter_context(open_port(site.address, "Proxy.address"))
        port_number = port.getsockname()[1]
        backends = BackendsWithStandIns(site.backends, joined_backend(site, registry))
        relay = Relay(registry, proxy.relay_timeout, proxy.resume_timeout)
        await stack.enter_async_context(relay.running())
        tunnels = Tunnels(registry, relay)
        stack.push_async_callback(tunnels.close)
        leadership = Leadership(
            registry, backends, site.engines, site.job_limits, site.software, tunnels.address
        )
        gateway_id = registry.gateway_id
        if gateway.db_url and gateway.db_url.is_in_memory:
            # The same at the next start, which must sweep up what a crash of this one leaves.
            id_source = f"{socket.gethostname()} {port_number} {state.path}"
            gateway_id = hashlib.sha256(id_source.encode()).hexdigest()[:12]
        warm_ups = [warm_up for engine in site.engines for warm_up in engine.warm_ups]
        for name, configured in site.backends.items():
            label, wake = f"{gateway_id}-{name}", functools.partial(leadership.hint, name)
            await _set_up(configured, BackendContext(label, state.path, wake, warm_ups))
            stack.push_async_callback(configured.backend.cleanup)
        with blamed_on(database):
            await registry.join(_profile(site, port_number, registry.store.database.is_shared))
        await stack.enter_async_context(blob_stores(site, state, registry, gateway_id))

        agents, routes = Agents(registry, backends), SchedulerRoutes(registry, tunnels.address)
        stack.push_async_callback(agents.close)
        context = api_context(site, registry, backends, agents, routes, relay, state.path)
        stack.push_async_callback(context.indexes.close)
        is_password_generated = site.needs_generated_password
        password = _provide_password(site, state)
        listener = new_listener(site, routes)
        http = await stack.enter_async_context(http_server(site, context, listener))

        url = own_url(site, port_number)
        await stack.enter_async_context(_background_work(site, state, context, leadership, url))
        stack.push_async_callback(listener.close)
        if proxy.tcp_address and (proxy.tcp_address != site.address or not site.address.port):
            listener.serve_schedulers_only(open_port(proxy.tcp_address, "Proxy.tcp_address"))
        tls = site.https.context if site.https else None
        listener.serve(port, Http(http, tls, agents_context(registry.identity)))

        ca_file = str(site.https.file) if site.https else None
        stack.enter_context(state.announced(url, password, ca_file))

        def login_link(name: str) -> str:
            return url + context.browser_login.issue_link(name, str(password))

        has_link = is_password_generated and site.address.is_loopback
        yield Server(
            url,
            registry,
            context.clusters,
            context.jobs,
            context.logs,
            login_link if has_link else None,
        )


@contextlib.asynccontextmanager
async def _background_work(
    site: Site,
    state: StateDirectory,
    context: Context,
    leadership: Leadership,
    url: str,
) -> AsyncIterator[None]:
    registry = context.registry

    async def forget() -> None:
        now = time.time()
        await registry.clusters.forget_ended(before=now - site.gateway.db_cluster_max_age)
        await registry.clusters.trim_ended(site.gateway.max_cluster_history)
        await registry.jobs.forget_ended(before=now - site.gateway.job_max_age)
        await registry.notifications.forget_ended(before=now - site.gateway.job_max_age)
        await registry.builds.forget_unused(now - site.software.max_age, site.software.max_kept)
        await registry.tokens.forget(expired_before=now - site.gateway.db_cluster_max_age)
        await registry.audit.forget(before=now - site.gateway.audit_max_age)

    tasks = Tasks()
    tasks.guard("lead when it is this replica's turn", leadership.run)
    tasks.guard("run schedules", Ticker(registry, context.jobs, context.schedules.runs).run)
    sender = NotificationSender(registry, site.notifications, site.proxy.public_url or url)
    tasks.guard("send notifications", sender.run)
    tasks.repeat("keep the state directory", _CHECK_STATE_EVERY, state.restore)
    tasks.repeat("look for revoked tokens", _CHECK_TOKENS_EVERY, context.open_requests.end_revoked)
    tasks.repeat("read recent usage", _CHECK_LINE_EVERY, context.waiters.refresh)
    tasks.repeat("delete old records", site.gateway.db_cleanup_period, forget)
    try:
        yield
    finally:
        await tasks.close()


async def _set_up(configured: ConfiguredBackend, context: BackendContext) -> None:
    try:
        await configured.backend.setup(context)
    except BackendError as error:
        raise StartupError(f"The backend {configured.name!r} cannot start. {error}") from None


def _profile(site: Site, port: int, has_replicas: bool) -> Profile:
    backends = {name: configured.backend for name, configured in site.backends.items()}
    return Profile(
        host=socket.gethostname(),
        urls={name: api_url(site, port, backend) for name, backend in backends.items()},
        places={name: place for name, backend in backends.items() if (place := backend.place())},
        own_url=replica_url(site, port) if has_replicas else "",
    )


def _provide_password(site: Site, state: StateDirectory) -> str | None:
    """The password that this account's clients should use, if there is a shared one."""
    if (simple := site.shared_password) is None:
        return None
    if site.needs_generated_password:
        simple.password = state.password()
        simple.admin_password = simple.admin_password or simple.password
        log.info(
            "Your own clients log in by themselves. The password is in %s", state.password_file
        )
    return simple.password
