"""Dask's TLS connection over a stream's local socket.

It is no TCP socket because Dask gives those a timeout of 30 s, which also ends a connection whose
reader has merely stalled, as it does while a stream waits to be resumed.
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from typing import Any

from distributed.comm.tcp import MAX_BUFFER_SIZE, TCP
from tornado.iostream import SSLIOStream


class _WithoutTcpOptions(ssl.SSLSocket):
    def setsockopt(self, level: int, *rest: Any) -> None:
        if level != socket.IPPROTO_TCP or self.family != getattr(socket, "AF_UNIX", None):
            super().setsockopt(level, *rest)


class _Comm(TCP):
    """Not Dask's `TLS`, which differs only in that it wants the handshake done."""

    def __init__(self, stream: SSLIOStream, *arguments: Any) -> None:
        super().__init__(stream, *arguments)
        self._handshake = stream.wait_for_handshake()

    async def write(self, *arguments: Any, **keywords: Any) -> Any:
        # With something to write, Tornado would keep a core busy until the handshake is done.
        if not self._handshake.done():
            await asyncio.wait([self._handshake])
        return await super().write(*arguments, **keywords)  # type: ignore[no-untyped-call]

    @property
    def same_host(self) -> bool:
        return False  # Dask would look up the gateway's name, which only a proxy may know.


def dask_comm(
    local: socket.socket,
    context: ssl.SSLContext,
    peer: str,
    deserialize: bool,
    server_name: str | None = None,
) -> TCP:
    """With a `server_name`, the client's side. The first use waits for the TLS handshake."""
    context.sslsocket_class = _WithoutTcpOptions
    secured = context.wrap_socket(
        local,
        server_side=server_name is None,
        server_hostname=server_name,
        do_handshake_on_connect=False,
    )
    # Without `ssl_options`, Tornado would load the system's certificates for nothing.
    stream = SSLIOStream(secured, ssl_options=context, max_buffer_size=MAX_BUFFER_SIZE)
    return _Comm(stream, "tls://127.0.0.1:0", peer, deserialize)


async def serve_stream(listener: Any, local: socket.socket) -> None:
    """Serve a stream as Dask's TLS `listener` would serve a connection to its port."""
    context = listener.server_args["ssl_options"]
    comm = dask_comm(local, context, "tls://127.0.0.1:0", listener.deserialize)
    comm.allow_offload = listener.allow_offload
    with contextlib.suppress(OSError):
        await listener.on_connection(comm)
        await listener.comm_handler(comm)
