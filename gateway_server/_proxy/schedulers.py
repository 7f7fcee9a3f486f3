"""Passes a client's TLS connection to its scheduler, undecrypted."""

import asyncio
import contextlib
import socket
from collections import Counter
from collections.abc import AsyncIterator, Callable

from .._errors import Unavailable
from .._model import Cluster, Status
from .._monitoring import proxy_bytes
from .._registry import Registry
from .._tasks import first_of

MOST_CONNECTIONS_PER_CLUSTER = 2048
_CHUNK = 256 * 1024
_DIAL_TIMEOUT = 10
_LINGER = 10
_IN, _OUT = proxy_bytes("pass_through")


class SchedulerRoutes:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._open = Counter[str]()

    async def relay(self, client: socket.socket, name: str) -> None:
        """Returns when either side closes; at once if there is no such running cluster."""
        with contextlib.suppress(Unavailable):
            cluster = await self._registry.find_live(name, lambda c: c.status is Status.RUNNING)
            if cluster and not cluster.drives:
                async with self.connection(cluster, cluster.scheduler_port) as scheduler:
                    _tune(client)
                    await first_of(_send_on(client, scheduler), _copy(scheduler, client, _OUT.inc))

    @contextlib.asynccontextmanager
    async def connection(self, cluster: Cluster, port: int | None) -> AsyncIterator[socket.socket]:
        """To a port on the scheduler's host."""
        name = cluster.name
        if self._open[name] >= MOST_CONNECTIONS_PER_CLUSTER:
            raise Unavailable(f"The cluster has {MOST_CONNECTIONS_PER_CLUSTER} connections open.")
        self._open[name] += 1
        try:
            with await _dial(cluster.scheduler_host, port) as scheduler:
                _tune(scheduler)
                yield scheduler
        finally:
            self._open[name] -= 1
            if not self._open[name]:
                del self._open[name]


def _tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)


async def _dial(host: str | None, port: int | None) -> socket.socket:
    loop = asyncio.get_running_loop()
    async with asyncio.timeout(_DIAL_TIMEOUT):
        # IPv4 first, as Dask binds a host name.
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
    await _copy(client, scheduler, _IN.inc)
    # Closing now, with a reply unread, would reset the connection and lose the client's last words.
    scheduler.shutdown(socket.SHUT_WR)
    await asyncio.sleep(_LINGER)


async def _copy(source: socket.socket, sink: socket.socket, count: Callable[[int], None]) -> None:
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, _CHUNK):
        await loop.sock_sendall(sink, data)
        count(len(data))
        await asyncio.sleep(0)  # Neither call yields while its socket is ready.
