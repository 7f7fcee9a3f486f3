"""Dask, whose clients reach the scheduler at the addresses of `_comm`."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import importlib
import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from .._settings import Settings
from .base import Connection, Engine, Package

if TYPE_CHECKING:
    from distributed import Security
    from distributed.core import rpc

    from .._transport.streams import Streams

log = logging.getLogger("gateway_client")

_INFO_TIMEOUT = 5
_SIGNAL_PERIOD = 1
_SIGNAL_TIMEOUT = 30


class DaskConnection(Connection):
    async def scheduler_info(self) -> dict[str, Any] | None:
        # This is for display only, so a scheduler that is busy or cannot be read is passed over.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_INFO_TIMEOUT), self._rpc() as scheduler:
                return dict(await scheduler.identity(n_workers=-1))
        return None

    async def signal_demand(
        self, count: int, group: str | None, is_adaptive: Callable[[], bool]
    ) -> None:
        """The agent forgets a wait that is not repeated, so a killed program leaves none behind."""
        from gateway_agent.dask.client_calls import WAIT_TOPIC

        async with self._rpc() as scheduler:
            while True:
                if is_adaptive():
                    try:
                        async with asyncio.timeout(_SIGNAL_TIMEOUT):
                            wait = {"count": count, "group": group}
                            await scheduler.log_event(topic=WAIT_TOPIC, msg=wait)
                    except Exception as error:  # The wait itself reports a cluster that has ended.
                        log.debug("Could not ask %s for workers: %r", self.access.cluster, error)
                await asyncio.sleep(_SIGNAL_PERIOD)

    def _rpc(self) -> rpc:
        from distributed.core import rpc

        address = self.access.settings.scheduler_address(self.access.cluster)
        return rpc(address, connection_args=self._connection_arguments)

    @functools.cached_property
    def _connection_arguments(self) -> dict[str, Any]:
        """Dask writes three files and makes a TLS context each time that it is asked for these."""
        security = DaskEngine().security(self.access.chain, self.access.key, self.access.streams)
        return dict(security.get_connection_args("client"))


class DaskEngine(Engine):
    name = "dask"
    connection_class = DaskConnection
    connect_with = "get_client()"
    packages: ClassVar[Mapping[str, Package]] = {
        "dask": Package("dask"),
        "distributed": Package("distributed"),
    }
    grows_on_demand = True

    def preload(self) -> None:
        importlib.import_module("gateway_client._comm")

    def scheduler_address(self, settings: Settings, cluster: str) -> str:
        return settings.scheduler_address(cluster)

    def security(self, chain: str, key: str, streams: Streams | None) -> Security:
        from .._comm import security

        return security(chain, key, streams)
