"""Prometheus metrics. No label holds the name of a user or a cluster."""

import itertools
from collections import Counter as Tally
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily, Metric

from .._model import Cluster, Job, JobStatus, Phase, Spare, Status
from ..backends import Role

_OWN = prometheus.CollectorRegistry()
prometheus.ProcessCollector(registry=_OWN)
prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]

_QUICK = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10)

START_SECONDS = prometheus.Histogram(
    "cluster_gateway_start_seconds",
    "From a member's being wanted until it is ready.",
    ["backend", "role"],
    buckets=(0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600),
    registry=_OWN,
)
FAILURES = prometheus.Counter(
    "cluster_gateway_failures", "Members that failed.", ["backend", "role", "reason"], registry=_OWN
)
POOL_STARTS = prometheus.Counter(
    "cluster_gateway_pool_starts",
    "Starts on a backend with warm pools: from a spare (hit), or cold since no spare was ready "
    "(empty) or no pool has such members (unlike).",
    ["backend", "role", "outcome"],
    registry=_OWN,
)
API_SECONDS = prometheus.Histogram(
    "cluster_gateway_request_seconds",
    "Until a request is answered. Those that are held open on purpose are left out.",
    ["method", "route", "status"],
    buckets=_QUICK,
    registry=_OWN,
)
LOGIN_FAILURES = prometheus.Counter(
    "cluster_gateway_login_failures", "Credentials that were refused.", registry=_OWN
)
RECONCILE_LAG = prometheus.Histogram(
    "cluster_gateway_reconcile_lag_seconds",
    "From news about a cluster until the plan for it is committed.",
    buckets=_QUICK,
    registry=_OWN,
)
_PROXY_BYTES = prometheus.Counter(
    "cluster_gateway_proxy_bytes",
    "Passed on to clusters (in) and from them (out).",
    ["way", "direction"],  # The label `way` holds the route, and is released under that name.
    registry=_OWN,
)


def proxy_bytes(route: str) -> tuple[prometheus.Counter, prometheus.Counter]:
    return _PROXY_BYTES.labels(route, "in"), _PROXY_BYTES.labels(route, "out")


def exposition(
    clusters: Collection[Cluster],
    jobs: Collection[Job],
    ready_spares: Collection[Spare],
    backends: Iterable[str],
    is_leader: bool,
) -> bytes:
    in_use = (backend for cluster in clusters for backend in cluster.backends)
    census = _Census(clusters, jobs, ready_spares, {*backends, *in_use}, is_leader)
    return prometheus.generate_latest(_OWN) + prometheus.generate_latest(census)


@dataclass(frozen=True, slots=True)
class _Census:
    clusters: Collection[Cluster]
    jobs: Collection[Job]
    ready_spares: Collection[Spare]
    backends: set[str]
    is_leader: bool

    def collect(self) -> Iterator[Metric]:
        yield self._by_state(
            "clusters",
            (Status.PENDING, Status.RUNNING, Status.STOPPING),
            Tally((cluster.backend, cluster.status) for cluster in self.clusters),
        )
        yield self._by_state(
            "workers",
            [phase for phase in Phase if phase is not Phase.ENDED],
            Tally((worker.backend, worker.phase) for c in self.clusters for worker in c.workers()),
        )
        yield self._by_state(
            "jobs",
            (JobStatus.WAITING, JobStatus.RUNNING),
            Tally((job.spec.driver.backend, job.status) for job in self.jobs),
        )
        yield self._spares()
        yield GaugeMetricFamily(
            "cluster_gateway_leader", "1 if this replica leads.", self.is_leader
        )

    def _spares(self) -> GaugeMetricFamily:
        about = "The spares of warm pools that are ready."
        family = GaugeMetricFamily("cluster_gateway_spares", about, labels=["backend", "role"])
        counts = Tally((spare.backend, spare.role) for spare in self.ready_spares)
        for labels in itertools.product(sorted(self.backends), Role):
            family.add_metric(labels, counts[labels])
        return family

    def _by_state(
        self, what: str, states: Iterable[str], counts: Tally[tuple[str, str]]
    ) -> GaugeMetricFamily:
        about = f"The {what} that have not ended, of all replicas."
        family = GaugeMetricFamily(f"cluster_gateway_{what}", about, labels=["backend", "state"])
        for labels in itertools.product(sorted(self.backends), states):
            family.add_metric(labels, counts[labels])
        return family
