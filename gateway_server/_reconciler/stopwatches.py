"""How long ago the moments in a cluster's record were, without trust in the wall clock.

Records hold times of the wall clock, which may be stepped, and may be another replica's. So each
replica starts a stopwatch when it first sees a moment, and the moment is only that stopwatch's key.
"""

import contextlib
import operator
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from .._model import Cluster
from .._registry import Registry
from .planner import Age

_OF_CLUSTER = operator.attrgetter("created_at", "lease_renewed_at", "idle_since", "running_at")
_OF_GROUP = operator.attrgetter("low_demand_since", "surplus_since", "failed_at")
_OF_MEMBER = operator.attrgetter(
    "created_at",
    "asked_at",
    "phase_since",
    "launched_at",
    "joined_at",
    "presence_since",
    "retry_at",
)


class _OfCluster:
    """One cluster's stopwatches. Many members may bear the same moment, so its uses are counted."""

    def __init__(self) -> None:
        self.started: dict[float, Age] = {}
        """For each moment, what the two clocks read at that moment."""
        self.latest: Cluster | None = None
        self._uses = Counter[float]()

    def follow(self, cluster: Cluster, now: Age) -> None:
        """Start a stopwatch for each new moment, and drop those of moments that are gone."""
        before, self.latest = self.latest, cluster
        changed = cluster.members.changed_since(before.members) if before else cluster.members
        for moment in _moments(cluster, changed):
            self.started.setdefault(moment, now)
            self._uses[moment] += 1
        for moment in _moments(before, changed) if before else ():
            self._uses[moment] -= 1
            if not self._uses[moment]:
                del self._uses[moment], self.started[moment]


class Stopwatches:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._clusters: dict[str, _OfCluster] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        now, wall = self._read(), time.time()
        for cluster in self._registry.clusters.live(with_runs=True):
            self._clusters[cluster.name] = watches = _OfCluster()
            watches.follow(cluster, now)
            # For what came before this process, the wall clock is all that there is.
            for moment in watches.started:
                watches.started[moment] = now._replace(real=now.real - max(wall - moment, 0))
        with self._registry.clusters.listening(self._follow):
            yield

    def reading(self, name: str) -> "Reading":
        watches = self._clusters.get(name)
        return Reading(watches.started if watches else {}, self._read())

    def _read(self) -> Age:
        return Age(time.monotonic(), self._registry.uptime.seconds())

    def _follow(self, name: str) -> None:
        if (cluster := self._registry.clusters.get_live(name)) is None:
            self._clusters.pop(name, None)
            return
        if name not in self._clusters:
            self._clusters[name] = _OfCluster()
        watches, now = self._clusters[name], self._read()
        if (idle_since := cluster.idle_since) and idle_since not in watches.started:
            watches.started[idle_since] = self._start_of_idleness(cluster, idle_since, now)
        watches.follow(cluster, now)

    def _start_of_idleness(self, cluster: Cluster, moment: float, now: Age) -> Age:
        """This moment alone is dated back, by the replica that heard of it from the agent."""
        real = now.real - max(time.time() - moment, 0)
        if not (cluster.agent_link or "").startswith(self._registry.replicas.own_name):
            # That replica's clock may differ, so it is believed only as far as was known before.
            watches = self._clusters[cluster.name]
            before = (watches.latest and watches.latest.idle_since) or moment
            real = max(real, watches.started.get(before, now).real)
        return now._replace(real=real)


class Reading:
    """All of one cluster's stopwatches, at one instant."""

    def __init__(self, started: dict[float, Age], now: Age) -> None:
        self._started, self._now = started, now

    def __call__(self, moment: float) -> Age:
        # A moment that has no stopwatch yet is of the transaction that is under way.
        then, now = self._started.get(moment, self._now), self._now
        return Age(now.real - then.real, now.served - then.served)


def _moments(cluster: Cluster, members: Iterable[str]) -> list[float]:
    """Return the moments of the cluster, of its groups, and of those of `members` that it has."""
    parts = [
        _OF_CLUSTER(cluster),
        *map(_OF_GROUP, cluster.groups.values()),
        *map(_OF_MEMBER, filter(None, map(cluster.members.get, members))),
    ]
    return [moment for part in parts for moment in part if moment]
