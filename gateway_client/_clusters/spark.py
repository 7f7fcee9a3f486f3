"""Spark Connect sessions, over mutual TLS from here to the agent beside the cluster's master."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import threading
from typing import Any

from gateway_agent.spark.keys import Keys

from .._errors import GatewayError
from .._reports import ClusterReport
from .._settings import Settings
from .._transport.background import background

try:
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession
except ImportError as error:
    message = f"A Spark session needs the extra: pip install '.[spark]', in a clone. {error}"
    raise GatewayError(message) from None

_LONGEST_RELEASE = 5


class SparkLink:
    def __init__(self, report: ClusterReport, settings: Settings) -> None:
        self._report = report
        self._sessions: list[Any] = []
        self._admitting = None
        self._address = settings.proxy_address.rpartition("://")[2]
        if settings.is_resumable and report._streams:
            # gRPC can only dial, so it is given a port. It is no use without the certificate.
            listener = socket.create_server(("127.0.0.1", 0))
            self._address = "{}:{}".format(*listener.getsockname())
            self._admitting = background().submit(report._streams.admit(listener))

    def session(self) -> Any:
        chain, key = str(self._report.tls_cert).encode(), str(self._report.tls_key)
        credentials = grpc.ssl_channel_credentials(chain, key.encode(), chain)

        class Channel(DefaultChannelBuilder):  # type: ignore[misc]
            def toChannel(self) -> Any:
                return self._secure_channel(self.endpoint, credentials)

        url = f"sc://{self._address}/;authorization=Bearer%20{Keys.of(key).connect}"
        options = [
            ("grpc.ssl_target_name_override", f"daskgateway-{self._report.name}"),
            ("grpc.enable_http_proxy", int(self._admitting is None)),
        ]
        # As pyspark's own builder does. Its functions would otherwise look for a JVM here.
        os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
        self._sessions.append(SparkSession.builder.channelBuilder(Channel(url, options)).create())
        return self._sessions[-1]

    async def close(self, *, is_running: bool) -> None:
        """Otherwise pyspark would go on trying a cluster that is gone for ten minutes."""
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

        # Its requests pass through this loop. And an exiting Python starts no thread.
        with contextlib.suppress(TimeoutError, RuntimeError):
            threading.Thread(target=stop, daemon=True).start()
            await asyncio.wait_for(stopped.wait(), _LONGEST_RELEASE)
        if self._admitting:
            self._admitting.cancel()
