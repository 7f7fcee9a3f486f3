"""Passes a client's TLS connection to its scheduler, undecrypted."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable

from .._errors import Unavailable
from .._model import Cluster, Endpoint, Locate, Status
from .._monitoring import proxy_bytes
from .._registry import Registry
from .._tasks import first_of
from .allowances import OverLimit, Pool
from .copying import copy

_DIAL_TIMEOUT = 10
_LINGER = 10
_ENCRYPTED_RECORD = b"\x17\x03\x03"
_IN, _OUT = proxy_bytes("pass_through")


class SchedulerRoutes:
    def __init__(self, registry: Registry, locate: Locate) -> None:
        self._registry, self.locate = registry, locate

    async def pass_through(self, client: socket.socket, name: str, pool: Pool) -> None:
        """Copy both ways until either side closes. Returns at once if no such cluster runs."""
        # TLS has no way to say why, so a connection past the allowance is only closed.
        with contextlib.suppress(Unavailable, OverLimit):
            cluster = await self._registry.clusters.find_live(
                name, lambda c: c.status is Status.RUNNING
            )
            if cluster and cluster.scheduler_host:
                # Anybody who knows the name gets this far, and must not crowd out the owner.
                dropped = asyncio.Event()
                with pool.provisionally(cluster.owner, 2, dropped.set) as accept:
                    await first_of(self._join(client, cluster, accept), dropped.wait())

    @contextlib.asynccontextmanager
    async def connection(
        self, cluster: Cluster, endpoint: Endpoint
    ) -> AsyncIterator[socket.socket]:
        """Connect to one of a running cluster's endpoints."""
        with await _dial(*self.locate(cluster, endpoint)) as scheduler:
            _tune(scheduler)
            yield scheduler

    async def _join(
        self, client: socket.socket, cluster: Cluster, accept: Callable[[], None]
    ) -> None:
        def note_reply(data: bytes) -> None:
            # Each of the scheduler's writes in a handshake begins with a plain record. After those
            # it either has accepted the client's certificate, or sends an alert and closes.
            if data.startswith(_ENCRYPTED_RECORD):
                accept()

        async with self.connection(cluster, Endpoint.SCHEDULER) as scheduler:
            _tune(client)
            await first_of(
                _send_on(client, scheduler), copy(scheduler, client, _OUT.inc, note_reply)
            )


def _tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


async def _dial(host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(_DIAL_TIMEOUT):
        # IPv4 comes first, since that is what a scheduler binds for a host name.
        family, *_, address = min(await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        scheduler = socket.socket(family)
        try:
            scheduler.setblocking(False)
            await loop.sock_connect(scheduler, address)
        except BaseException:
            scheduler.close()
            raise
    return scheduler


async def _send_on(client: socket.socket, scheduler: socket.socket) -> None:
    await copy(client, scheduler, _IN.inc)
    # Closing now, with a reply unread, would reset the connection and lose the client's last words.
    scheduler.shutdown(socket.SHUT_WR)
    await asyncio.sleep(_LINGER)
