"""How long ago the moments in a cluster's record were, without trust in the wall clock.

Records hold times of the wall clock, which may be stepped, and may be another replica's. So each
replica starts a stopwatch when it first sees a moment, and the moment is only that stopwatch's key.
"""

import contextlib
import itertools
import operator
import time
from collections.abc import Iterator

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


class Stopwatches:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._started: dict[str, dict[float, Age]] = {}
        """For each cluster and moment, what the two clocks read at that moment."""
        self._idle_since: dict[str, float | None] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        now, wall = self._read(), time.time()
        for cluster in self._registry.live(with_runs=True):
            # For what came before this process, the wall clock is all that there is.
            self._started[cluster.name] = {
                moment: now._replace(real=now.real - max(wall - moment, 0))
                for moment in _moments(cluster)
            }
            self._idle_since[cluster.name] = cluster.idle_since
        with self._registry.listening(self._follow):
            yield

    def reading(self, name: str) -> "Reading":
        return Reading(self._started.get(name, {}), self._read())

    def _read(self) -> Age:
        return Age(time.monotonic(), self._registry.uptime.seconds())

    def _follow(self, name: str) -> None:
        if (cluster := self._registry.get_live(name)) is None:
            self._started.pop(name, None)
            self._idle_since.pop(name, None)
            return
        started, moments, now = self._started.setdefault(name, {}), _moments(cluster), self._read()
        if cluster.idle_since and cluster.idle_since not in started:
            started[cluster.idle_since] = self._start_of_idleness(cluster, cluster.idle_since, now)
        self._idle_since[name] = cluster.idle_since
        started |= dict.fromkeys(moments - started.keys(), now)
        for moment in started.keys() - moments:
            del started[moment]

    def _start_of_idleness(self, cluster: Cluster, moment: float, now: Age) -> Age:
        """This moment alone is dated back, by the replica that heard of it from the agent."""
        real = now.real - max(time.time() - moment, 0)
        if not (cluster.agent_link or "").startswith(self._registry.roster.own_name):
            # That replica's clock may differ, so it is believed only as far as was known before.
            before = self._idle_since.get(cluster.name) or moment
            real = max(real, self._started[cluster.name].get(before, now).real)
        return now._replace(real=real)


class Reading:
    """All of one cluster's stopwatches, at one instant."""

    def __init__(self, started: dict[float, Age], now: Age) -> None:
        self._started, self._now = started, now

    def __call__(self, moment: float) -> Age:
        # A moment that has no stopwatch yet is of the transaction that is under way.
        then, now = self._started.get(moment, self._now), self._now
        return Age(now.real - then.real, now.served - then.served)


def _moments(cluster: Cluster) -> set[float]:
    parts = itertools.chain(
        [_OF_CLUSTER(cluster)],
        map(_OF_GROUP, cluster.groups.values()),
        map(_OF_MEMBER, cluster.members.values()),
    )
    return set(filter(None, itertools.chain.from_iterable(parts)))
