"""The clusters that have not ended, in memory. A change appears here only after its commit."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Mapping

from .._model import Claims, Cluster, Drain
from .._monitoring import record_event
from .._tasks import notify


class Live:
    def __init__(self) -> None:
        self.clusters: dict[str, Cluster] = {}
        self.claims = Claims()
        self.drains: Mapping[str, Drain] = {}
        self.listeners: list[Callable[[str], None]] = []
        self._changed = weakref.WeakValueDictionary[str, asyncio.Event]()

    def publish(self, name: str, cluster: Cluster | None) -> None:
        """None stands for a cluster that the database no longer has."""
        if cluster:
            for event in cluster.unsaved_events:
                notify(record_event, cluster, event)
            cluster.unsaved_events = []
        if known := cluster or self.clusters.get(name):
            self.claims.note(known, is_gone=cluster is None)
        if cluster and cluster.ended_at is None:
            self.clusters[name] = cluster
        else:
            self.clusters.pop(name, None)
        self._stir(name)

    def stir_all(self) -> None:
        for name in list(self.clusters):
            self._stir(name)

    async def wait_for(
        self, name: str, condition: Callable[[Cluster], object], timeout: float | None
    ) -> Cluster | None:
        loop = asyncio.get_running_loop()
        deadline = None if timeout is None else loop.time() + timeout
        while (cluster := self.clusters.get(name)) and not condition(cluster):
            if deadline is not None and loop.time() >= deadline:
                break
            changed = self._changed.setdefault(name, asyncio.Event())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await changed.wait()
        return cluster

    def _stir(self, name: str) -> None:
        if changed := self._changed.pop(name, None):
            changed.set()
        for listener in self.listeners:
            notify(listener, name)
