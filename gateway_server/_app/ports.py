"""Opens the gateway's ports, and says how they are reached."""

import contextlib
import os
import socket

from .._config import Address, Site
from .._errors import StartupError
from ..backends import Backend

_BACKLOG = 65535
"""The kernel lowers this to its own limit, which is `net.core.somaxconn` on Linux."""


def open_port(address: Address, setting: str) -> socket.socket:
    both = address.host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(
            (address.host, address.port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise StartupError(
            f"Cannot listen on {address}: {cause}. Choose another {setting}, "
            f"for example with --set {setting}=127.0.0.1:8001."
        ) from None


def own_url(site: Site, port: int, *, from_this_host: bool = True) -> str:
    host = site.address.host
    if site.address.is_everywhere:
        host = "127.0.0.1" if from_this_host else _name_for_others(site.address)
    return f"{'https' if site.https else 'http'}://{Address(host, port)}{site.proxy.prefix}"


def _name_for_others(address: Address) -> str:
    # Only a pod itself can resolve its name. Its IP address changes when it is replaced, and so
    # will do only for a port that does not last either, such as the doctor's.
    if "KUBERNETES_SERVICE_HOST" in os.environ and not address.port:
        return str(socket.getaddrinfo(socket.gethostname(), None)[0][4][0])
    return socket.getfqdn()


def api_url(site: Site, port: int, backend: Backend) -> str:
    """Return the URL at which the backend's schedulers find the gateway."""
    if backend.api_url:
        # dask-gateway's form of this setting ends in /api.
        return backend.api_url.strip().rstrip("/").removesuffix("/api")
    return own_url(site, port, from_this_host=backend.on_gateway_host)


def backend_addresses(site: Site, port: int) -> tuple[dict[str, str], dict[str, str]]:
    """Return `urls` and `places` for this replica's profile. The backends must be set up."""
    backends = {name: configured.backend for name, configured in site.backends.items()}
    urls = {name: api_url(site, port, backend) for name, backend in backends.items()}
    return urls, {name: place for name, backend in backends.items() if (place := backend.place())}


def replica_url(site: Site, port: int) -> str:
    """Return the URL at which other replicas find this one. They ask for its own certificate."""
    address = site.proxy.replica_address or Address(_own_host(site.address), port)
    return f"https://{address}{site.proxy.prefix}"


def _own_host(address: Address) -> str:
    """Others cannot look up a pod's name, and Debian gives a host's name a loopback address."""
    if not address.is_everywhere:
        return address.host
    with contextlib.suppress(OSError):
        if not (ip := socket.gethostbyname(socket.gethostname())).startswith("127."):
            return ip
    return socket.getfqdn()
