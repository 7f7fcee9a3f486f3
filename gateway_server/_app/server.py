import asyncio
import contextlib
import functools
import hashlib
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._config import Site
from .._errors import Unavailable
from .._model import Blueprint, Reason
from .._proxy import Http, Relay, SchedulerRoutes, Tunnels
from .._reconciler import Leadership
from .._registry import Profile, Registry
from .._services import Clusters, Jobs, Logs, Reloads
from .._tasks import notify
from .._tls import agents_context
from ..backends import BackendContext
from ..models import User
from .background import background_work
from .blobs import blob_stores
from .context import lasting_services
from .http import http_server, new_listener
from .in_force import InForce
from .joined_backend import joined_backend
from .plugins import Plugins
from .ports import backend_addresses, open_port, own_url, replica_url
from .removed_backend import BackendsWithStandIns
from .state import StateDirectory, blamed_on


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    registry: Registry
    logs: Logs
    reloads: Reloads
    login_link: Callable[[str], str] | None
    """Returns the URL that logs in once under a name. It needs the generated password."""
    _config: InForce
    _leadership: Leadership

    @property
    def clusters(self) -> Clusters:
        return self._config.context.clusters

    @property
    def jobs(self) -> Jobs:
        return self._config.context.jobs

    async def stop_everything(self) -> None:
        reason = Reason("gateway_shutdown", "Stopped because the gateway was shut down.")
        await self.jobs.stop_all(reason)
        await asyncio.gather(self.clusters.stop_all(reason), self._leadership.empty_pools())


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

        async def admit(user: User, backend: str, options: Mapping[str, Any]) -> Blueprint:
            return await config.context.admission.admit_on(user, backend, options)

        leadership = Leadership(
            registry, backends, site.engines, site.job_limits, site.software, admit, tunnels.address
        )
        gateway_id = _gateway_id(site, registry, state, port_number)

        def backend_context(name: str) -> BackendContext:
            warm_ups = [warm_up for engine in site.engines for warm_up in engine.warm_ups]
            wake = functools.partial(leadership.hint, name)
            return BackendContext(f"{gateway_id}-{name}", state.path, wake, warm_ups)

        plugins = Plugins(backend_context)
        stack.push_async_callback(plugins.close)
        for configured in site.backends.values():
            await plugins.set_up_backend(configured)
        with blamed_on(database):
            await registry.join(_profile(site, port_number, registry.store.database.is_shared))
        await stack.enter_async_context(blob_stores(site, state, registry, gateway_id))

        routes = SchedulerRoutes(registry, tunnels.address)
        reloads = Reloads(registry, site.digests, lambda: config.reload())
        lasting = lasting_services(site, registry, backends, routes, relay, reloads, state.path)
        stack.push_async_callback(lasting.agents.close)
        stack.push_async_callback(lasting.spares.close)
        stack.push_async_callback(lasting.indexes.close)
        has_link = site.needs_generated_password and site.address.is_loopback
        config: InForce = InForce(site, lasting, backends, leadership, plugins, state, port_number)
        with contextlib.suppress(Unavailable):  # A full disk must not keep it from starting.
            await config.record()
        listener = new_listener(site, routes)
        protocol = await stack.enter_async_context(
            http_server(site, lambda: config.context, listener, plugins)
        )

        url, http = (
            own_url(site, port_number),
            Http(protocol, None, agents_context(registry.identity)),
        )
        await stack.enter_async_context(background_work(config, state, leadership, url))
        stack.push_async_callback(listener.close)
        if proxy.tcp_address and (proxy.tcp_address != site.address or not site.address.port):
            listener.serve_schedulers_only(open_port(proxy.tcp_address, "Proxy.tcp_address"))

        def present() -> None:
            https = config.site.https
            http.tls = https.context if https else None
            state.announce(url, config.password, str(https.file) if https else None)

        stack.callback(state.withdraw)
        present()
        config.on_change = functools.partial(notify, present)
        listener.serve(port, http)

        def login_link(name: str) -> str:
            return url + config.context.browser_login.issue_link(name, str(config.password))

        link = login_link if has_link else None
        yield Server(url, registry, lasting.logs, reloads, link, config, leadership)


def _gateway_id(site: Site, registry: Registry, state: StateDirectory, port: int) -> str:
    if not (site.gateway.db_url and site.gateway.db_url.is_in_memory):
        return registry.gateway_id
    # The same at the next start, which must sweep up what a crash of this one leaves.
    return hashlib.sha256(f"{socket.gethostname()} {port} {state.path}".encode()).hexdigest()[:12]


def _profile(site: Site, port: int, has_replicas: bool) -> Profile:
    urls, places = backend_addresses(site, port)
    own = replica_url(site, port) if has_replicas else ""
    return Profile(socket.gethostname(), urls, places, own_url=own)
