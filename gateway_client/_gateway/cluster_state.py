"""The properties of `GatewayCluster`, and how it is displayed."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from .._clusters.tracker import ClusterTracker
from .._modes import HasMode, ModeT
from .._reports import ClusterReport
from .._transport.background import background
from .cluster_methods import ClusterMethods

if TYPE_CHECKING:
    from distributed import Client, Security
    from ipywidgets import Widget
    from tornado.ioloop import IOLoop


class ClusterState(HasMode[ModeT]):
    """A view, for any thread, of what a `ClusterTracker` keeps on the background loop."""

    gateway: ClusterMethods[ModeT]

    @classmethod
    def _opened(
        cls, gateway: ClusterMethods[Any], target: str | Mapping[str, Any], shutdown_on_close: bool
    ) -> Self:
        cluster = cls.__new__(cls)
        cluster._open(gateway, target, shutdown_on_close)
        return cluster

    def _open(
        self, gateway: ClusterMethods[Any], target: str | Mapping[str, Any], shutdown_on_close: bool
    ) -> None:
        self.gateway = gateway
        self._tracker = ClusterTracker(gateway._api, target, shutdown_on_close)
        self._clients = weakref.WeakSet["Client"]()
        self._panel: Any = None
        # At exit the background thread closes what is open; a finalizer could not wait for it.
        weakref.finalize(self, _close_soon, self._tracker, os.getpid()).atexit = False
        if not gateway.asynchronous:
            gateway._run(self._tracker.start)

    @property
    def name(self) -> str | None:
        """The name that the gateway gave the cluster, or None until it has been created."""
        return self._tracker.name

    @property
    def status(self) -> str:
        """This object's state: `created`, `starting`, `running`, `closing` or `closed`."""
        return self._tracker.state

    @property
    def report(self) -> ClusterReport | None:
        """The latest report, kept up to date until you close the cluster. None before a start."""
        return self._tracker.report

    @property
    def scheduler_address(self) -> str | None:
        """The Dask scheduler's address. None before it runs, and for other engines."""
        return self._tracker.scheduler_address

    @property
    def scheduler_info(self) -> dict[str, Any]:
        """What the Dask scheduler last said about its workers. It can lag, so only display it."""
        return self._tracker.scheduler_info

    @property
    def dashboard_link(self) -> str | None:
        """The dashboard's URL while the cluster runs. Whoever has it can view the dashboard."""
        return self.report.dashboard_link if self.report else None

    @property
    def security(self) -> Security | None:
        """The credentials for `scheduler_address`. Whoever has them can run code as you."""
        return self._tracker.security

    @property
    def shutdown_on_close(self) -> bool:
        """Whether the cluster stops when it is closed or this program ends. You can change it."""
        return self._tracker.shutdown_on_close

    @shutdown_on_close.setter
    def shutdown_on_close(self, value: bool) -> None:
        self._tracker.shutdown_on_close = value
        background().loop.call_soon_threadsafe(self._tracker.update_lease)

    @property
    def asynchronous(self) -> bool:
        """Whether methods return coroutines instead of blocking."""
        return self.gateway.asynchronous

    @property
    def loop(self) -> IOLoop:
        """The event loop on which this cluster's Dask clients run."""
        return self.gateway.loop

    def __repr__(self) -> str:
        return f"GatewayCluster<{self.name}, status={self.status}>"

    def _repr_html_(self) -> str:
        from .._clusters.panel import cluster_html

        return cluster_html(self._tracker)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from .._clusters.panel import cluster_panel
        from .._notebook import mime_bundle

        def panel() -> Widget:
            self._panel = self._panel or cluster_panel(self._tracker)
            return self._panel

        return mime_bundle(repr(self), self._repr_html_(), panel)


def _close_soon(tracker: ClusterTracker, owner_pid: int) -> None:
    """Close without waiting: the garbage collector may call this on any thread, even in a loop."""
    if os.getpid() == owner_pid:
        background().submit(tracker.close())
