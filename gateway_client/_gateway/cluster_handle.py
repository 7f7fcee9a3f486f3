from __future__ import annotations

import asyncio
import contextlib
import inspect
import os
import weakref
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

from .._auth import GatewayAuth
from .._clusters.request import WorkerGroups, create_request
from .._clusters.session import Attachment
from .._clusters.waiting import until_workers
from .._clusters.worker_demand import asking_for_workers
from .._errors import GatewayClusterError, GatewayRequestError
from .._reports import ClusterReport
from .._settings import seconds
from .._transport.background import background
from .gateway import Gateway

if TYPE_CHECKING:
    from distributed import Client, Security
    from tornado.ioloop import IOLoop

_LONGEST_CLIENT_CLOSE = 5


class GatewayCluster:
    """A cluster on a gateway. For the arguments, see `Gateway` and its `new_cluster`.

    Other keywords are cluster options, so `ca_file` and the timeouts come from Dask's settings.
    With `asynchronous=True`, await the cluster itself and whatever its methods return.
    """

    def __init__(
        self,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        cluster_options: Mapping[str, Any] | None = None,
        shutdown_on_close: bool = True,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
        *,
        n_workers: int = 0,
        worker_groups: WorkerGroups | None = None,
        **kwargs: Any,
    ) -> None:
        gateway = Gateway(address, proxy_address, public_address, auth, asynchronous, loop)
        request = create_request(cluster_options, kwargs, n_workers, worker_groups)
        self._attach(gateway, request, shutdown_on_close)

    @classmethod
    def from_name(
        cls,
        cluster_name: str,
        shutdown_on_close: bool = False,
        address: str | None = None,
        proxy_address: str | int | None = None,
        public_address: str | None = None,
        auth: GatewayAuth | str | None = None,
        asynchronous: bool = False,
        loop: IOLoop | None = None,
    ) -> Self:
        """Connect to one of your clusters by its name or alias."""
        gateway = Gateway(address, proxy_address, public_address, auth, asynchronous, loop)
        return cls._attached(gateway, str(cluster_name), shutdown_on_close)

    @classmethod
    def _attached(
        cls, gateway: Gateway, target: str | Mapping[str, Any], shutdown_on_close: bool
    ) -> Self:
        cluster = cls.__new__(cls)
        cluster._attach(gateway, target, shutdown_on_close)
        return cluster

    def _attach(
        self, gateway: Gateway, target: str | Mapping[str, Any], shutdown_on_close: bool
    ) -> None:
        self.gateway = gateway
        self._attachment = Attachment(gateway._api, target, shutdown_on_close)
        self._clients = weakref.WeakSet["Client"]()
        self._panel: Any = None
        # At exit the background thread closes what is open; a finalizer could not wait for it.
        weakref.finalize(self, _close_soon, self._attachment, os.getpid()).atexit = False
        if not gateway.asynchronous:
            gateway._run(self._attachment.start)

    @property
    def name(self) -> str | None:
        return self._attachment.name

    @property
    def status(self) -> str:
        """`created`, `starting`, `running`, `closing` or `closed`."""
        return self._attachment.state

    @property
    def report(self) -> ClusterReport | None:
        """The gateway's latest word, kept up to date while the cluster is open."""
        return self._attachment.report

    @property
    def scheduler_address(self) -> str | None:
        return self._attachment.scheduler_address

    @property
    def scheduler_info(self) -> dict[str, Any]:
        return self._attachment.scheduler_info

    @property
    def dashboard_link(self) -> str | None:
        """Whoever has this link can view the dashboard."""
        return self.report.dashboard_link if self.report else None

    @property
    def security(self) -> Security | None:
        return self._attachment.security

    @property
    def shutdown_on_close(self) -> bool:
        return self._attachment.shutdown_on_close

    @shutdown_on_close.setter
    def shutdown_on_close(self, value: bool) -> None:
        self._attachment.shutdown_on_close = value
        background().loop.call_soon_threadsafe(self._attachment.tend_lease)

    @property
    def asynchronous(self) -> bool:
        return self.gateway.asynchronous

    @property
    def loop(self) -> IOLoop:
        return self.gateway.loop

    def get_client(self, set_as_default: bool = True) -> Client:
        """A `distributed.Client` of this cluster. It is closed with the cluster."""
        self._running("dask", "get_spark_session")
        from .._comm import ClusterClient

        client = ClusterClient(self, set_as_default=set_as_default, asynchronous=self.asynchronous)
        self._clients.add(client)
        return client

    def get_spark_session(self) -> Any:
        """A new Spark Connect session of this cluster. It is stopped with the cluster."""
        report, attachment = self._running("spark", "get_client"), self._attachment
        if report.job:
            raise GatewayRequestError(f"The cluster of the job {report.job!r} has no Connect.")
        from .._clusters.spark import SparkLink

        attachment.spark = attachment.spark or SparkLink(report, self.gateway._api.settings)
        return attachment.spark.session()

    def scale(
        self,
        n: int | None = None,
        *,
        cores: float | None = None,
        memory: int | str | None = None,
        group: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Ask for `n` workers, or enough for `cores` or `memory`, and stop adapting.

        It applies to `group`, by default the first. Surplus workers first hand over their results.
        """
        more = {"cores": cores, "memory": memory, "group": group}
        return self._change(lambda name: self.gateway._api.scale(name, n, **more))

    def adapt(
        self,
        minimum: int | None = None,
        maximum: int | None = None,
        active: bool = True,
        *,
        group: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Let the number of workers follow the load, between bounds."""
        return self._change(
            lambda name: self.gateway._api.adapt(name, minimum, maximum, active, group)
        )

    def wait_for_workers(
        self, n_workers: int, timeout: float | str | None = None, *, group: str | None = None
    ) -> Any:
        """Wait until this many worker processes are ready, in `group` or in all together.

        A Dask cluster that adapts grows to that many meanwhile, within its maximum.
        Raises `WorkerStartError` if they keep failing, and `GatewayTimeoutError` after `timeout`.
        """
        limit = seconds("timeout", timeout)

        async def wait(name: str) -> ClusterReport:
            async with asking_for_workers(self._attachment, n_workers, group):
                return await until_workers(self.gateway._api, name, n_workers, limit, group)

        return self._change(wait)

    def reset_dashboard_link(self) -> Any:
        """Revoke `dashboard_link`, closing the pages that use it, and make a new one."""
        return self._change(self.gateway._api.reset_dashboard_link)

    def share(
        self, user: str | None = None, *, group: str | None = None, access: str = "view"
    ) -> Any:
        """Let a user or a group `view` the cluster, or `use` it.

        Whoever may use it can run code as you, and only stopping it revokes their credentials.
        """
        return self._change(lambda name: self.gateway._api.share(name, user, group, access))

    def unshare(self, user: str | None = None, *, group: str | None = None) -> Any:
        """Take a share back. Their requests, dashboard link and connections end at once."""
        return self._change(lambda name: self.gateway._api.unshare(name, user, group))

    def events(self) -> Any:
        """The cluster's history, as a list of `Event`."""
        return self.gateway.events(str(self.name))

    def get_logs(
        self,
        cluster: bool = True,
        scheduler: bool = True,
        workers: bool | Iterable[str] = True,
        *,
        tail: int | None = None,
    ) -> Any:
        """Text by name: `cluster` (its events), `scheduler`, `worker-1` and so on."""
        return self.gateway.get_logs(str(self.name), cluster, scheduler, workers, tail=tail)

    def close(self, shutdown: bool | None = None) -> Any:
        """Close this object and its clients. `shutdown` overrides `shutdown_on_close`."""
        return self._close_with(lambda: self._attachment.close(shutdown))

    def shutdown(self) -> Any:
        """Close this object and its clients, and stop the cluster."""
        return self._close_with(self._attachment.stop_cluster)

    def __enter__(self) -> Self:
        if self.asynchronous:
            raise TypeError("This cluster is asynchronous; use 'async with'.")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await background().run(self._attachment.start, asynchronous=True)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if inspect.isawaitable(closing := self.close()):
            await closing

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def __repr__(self) -> str:
        return f"GatewayCluster<{self.name}, status={self.status}>"

    def _repr_html_(self) -> str:
        from .._clusters.panel import cluster_html

        return cluster_html(self._attachment)

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        from .._clusters.panel import cluster_panel, mime_bundle

        def panel() -> Any:
            self._panel = self._panel or cluster_panel(self._attachment)
            return self._panel

        return mime_bundle(repr(self), self._repr_html_(), panel)

    def _running(self, engine: str, otherwise: str) -> ClusterReport:
        """The report with the credentials."""
        report = self._attachment.with_credentials
        if self.status != "running" or report is None:
            reason = self.report.reason if self.report else None
            message = f"The cluster is {self.status}, not running. {reason or ''}"
            raise GatewayClusterError(message.strip(), self.name, reason)
        if report.engine != engine:
            raise GatewayRequestError(
                f"This cluster's engine is {report.engine}. Use {otherwise}()."
            )
        return report

    def _change(self, request: Callable[[str], Coroutine[Any, Any, ClusterReport]]) -> Any:
        return self.gateway._run(self._attachment.change, request)

    def _close_with(self, finish: Callable[[], Coroutine[Any, Any, None]]) -> Any:
        async def close_on_loop() -> None:
            for client in list(self._clients):
                with contextlib.suppress(OSError):
                    await asyncio.wait_for(client.close(), _LONGEST_CLIENT_CLOSE)
            await self.gateway._run(finish)

        if self.asynchronous or background().is_current:
            return close_on_loop()
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.close(timeout=_LONGEST_CLIENT_CLOSE)
        return self.gateway._run(finish)


def _close_soon(attachment: Attachment, owner_pid: int) -> None:
    """Never waits: the collector may call it on any thread, also inside an event loop."""
    if os.getpid() == owner_pid:
        background().submit(attachment.close())
