"""Spark Connect sessions, over mutual TLS from here to the agent beside the cluster's master."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import threading

from gateway_agent.spark.keys import Keys

from ..._errors import GatewayError
from ..._transport.background import background
from ..base import Access

try:
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession
except ImportError as error:
    message = f"A Spark session needs the extra: pip install '.[spark]', in a clone. {error}"
    raise GatewayError(message) from None

_STOP_TIMEOUT = 5


class SparkSessions:
    """Makes the Spark sessions of one cluster, and stops them when it closes."""

    def __init__(self, access: Access) -> None:
        self._access, settings = access, access.settings
        self._sessions: list[SparkSession] = []
        self._forwarding = None
        self._address = settings.proxy_address.rpartition("://")[2]
        if settings.is_resumable and access.streams:
            # gRPC takes no open socket, so it gets a port, which is useless without the TLS key.
            listener = socket.create_server(("127.0.0.1", 0))
            self._address = "{}:{}".format(*listener.getsockname())
            self._forwarding = background().submit(access.streams.forward(listener))

    def session(self) -> SparkSession:
        chain, key = self._access.chain.encode(), self._access.key
        credentials = grpc.ssl_channel_credentials(chain, key.encode(), chain)

        class Channel(DefaultChannelBuilder):  # type: ignore[misc]
            def toChannel(self) -> grpc.Channel:
                # Despite its underscore, pyspark documents this as the method to call here.
                return self._secure_channel(self.endpoint, credentials)

        url = f"sc://{self._address}/;authorization=Bearer%20{Keys.of(key).connect}"
        options = [
            ("grpc.ssl_target_name_override", self._access.server_name),
            ("grpc.enable_http_proxy", int(self._forwarding is None)),
        ]
        # pyspark's own builder sets this too. Without it, its functions look for a JVM here.
        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
        self._sessions.append(SparkSession.builder.channelBuilder(Channel(url, options)).create())
        return self._sessions[-1]

    async def close(self, *, is_running: bool) -> None:
        """Stop the sessions, or pyspark would retry a cluster that is gone for ten minutes."""
        sessions, self._sessions = self._sessions, []
        loop, stopped = asyncio.get_running_loop(), asyncio.Event()

        def stop() -> None:
            for session in sessions:
                with contextlib.suppress(Exception):
                    session.client.set_retry_policies([])
                    if not is_running:
                        session.client.close()
                    session.stop()
            loop.call_soon_threadsafe(stopped.set)

        # `stop` needs a thread, because its requests pass through this loop. A Python that is
        # exiting refuses to start one, with a RuntimeError.
        with contextlib.suppress(TimeoutError, RuntimeError):
            threading.Thread(target=stop, daemon=True).start()
            await asyncio.wait_for(stopped.wait(), _STOP_TIMEOUT)
        if self._forwarding:
            self._forwarding.cancel()
