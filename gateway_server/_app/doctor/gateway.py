"""A gateway for one check. It has a database of its own, and lets in nobody but the doctor."""

import asyncio
import contextlib
import copy
import hmac
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from aiohttp import web
from traitlets import Unicode

from ..._config import Address, BlobStorage, Site
from ..._model import Cluster, Reason
from ...auth import Authenticator
from ...models import User
from ..ports import api_url
from ..server import Server, serving
from .routes import with_probe

# If the doctor is killed, no gateway will ever stop its cluster.
_ORPHAN_TIMEOUT = 120
_CONNECT_TIMEOUT = 5


class _OnlyTheDoctor(Authenticator):
    secret = Unicode()
    user: User

    async def authenticate(self, request: web.Request) -> User:
        if hmac.compare_digest(ascii(request.headers.get("Authorization")), ascii(self.secret)):
            return self.user
        raise web.HTTPServiceUnavailable(text="This gateway is being checked, and serves nobody.")


@dataclass(frozen=True, slots=True)
class TrialGateway:
    server: Server
    site: Site
    authorization: str
    has_real_address: bool
    running_url: str | None
    """Where members should find the real gateway, if one runs on this machine."""

    async def with_log(self, cluster: Cluster, reason: Reason) -> str:
        """Return the reason's message, with the last output of the member that it blames."""
        tail = await self.server.logs.evidence(cluster.owner, cluster, reason)
        return f"{reason.message}\nIts last output:\n{tail.rstrip()}" if tail else reason.message


@contextlib.asynccontextmanager
async def trial_gateway(
    site: Site, backend: str, user: User, *, may_have_clusters: bool
) -> AsyncIterator[TrialGateway]:
    """The agents of real clusters must not meet it, or they would take themselves for disowned.

    It keeps no warm pools, since their spares would outlive it.
    """
    is_running = await asyncio.to_thread(_is_served, site.address)
    has_real_address = not (may_have_clusters or is_running)
    login = _OnlyTheDoctor(secret=f"Doctor {secrets.token_hex(16)}")
    login.user = user
    configured = site.backends[backend]
    running_url = api_url(site, site.address.port, configured.backend) if is_running else None
    settings = {**configured.cluster_settings, "orphan_timeout": _ORPHAN_TIMEOUT}
    gateway, proxy = copy.copy(site.gateway), copy.copy(site.proxy)
    if not has_real_address:
        configured.backend.api_url, proxy.tcp_address = "", None
    with tempfile.TemporaryDirectory(prefix="cluster-gateway-doctor-") as directory:
        gateway.state_directory, gateway.db_url = directory, None
        trial = replace(
            site,
            gateway=gateway,
            proxy=proxy,
            blob_storage=BlobStorage(),
            address=site.address if has_real_address else Address(site.address.host, 0),
            authenticators={"doctor": login},
            backends={backend: replace(configured, cluster_settings=settings, pools=())},
            engines=with_probe(site.engines, [running_url] if running_url else []),
        )
        async with serving(trial) as server:
            yield TrialGateway(server, trial, login.secret, has_real_address, running_url)


def _is_served(address: Address) -> bool:
    host = "localhost" if address.is_everywhere else address.host
    try:
        socket.create_connection((host, address.port), _CONNECT_TIMEOUT).close()
    except OSError:
        return False
    return True
