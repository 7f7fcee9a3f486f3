"""Turns the registry's records into wants and pools."""

import functools
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._model import (
    Amounts,
    ByBackend,
    Claimant,
    Cluster,
    FleetView,
    Job,
    Quota,
    QuotaRules,
    claimant_of,
    missing_workers,
    payer_of,
    times,
    without_holds,
)
from .._registry import Registry
from .loans import borrowed_on
from .shares import Scale
from .wants import Pool, Site, Want, job_key, want_key

# A job has its room from before its program starts, and until its processes have gone.
_TIME_AROUND_A_PROGRAM = 60


class Survey:
    def __init__(self, registry: Registry, rules: QuotaRules, most_running: int) -> None:
        self._registry, self._rules, self._most_running = registry, rules, most_running
        self._scale = Scale(rules)
        self.known: dict[str, Want] = {}
        """The wants of the latest survey, by key."""
        self._quotas: dict[str, Quota] = {}
        self._closures: object = None
        """The drains and alerts of the latest survey, or None if the rules have changed since."""

    def change_rules(self, rules: QuotaRules, most_running: int) -> None:
        self._rules, self._most_running, self._scale = rules, most_running, Scale(rules)
        self._closures = None

    def wants(
        self, jobs: Mapping[str, int], clusters: list[Cluster], fleet: FleetView
    ) -> list[Want]:
        closures = fleet.drains, fleet.alerts
        reusable = self.known if closures == self._closures else {}
        found = [
            self._of_job(job, count, fleet, reusable.get(job_key(key)))
            for key, count in jobs.items()
            if (job := self._registry.jobs.get_live(key))
        ]
        found += [want for cluster in clusters for want in self._of_cluster(cluster, fleet)]
        self.known = {want.key: want for want in found if want}
        self._closures = closures
        return list(self.known.values())

    def _of_job(self, job: Job, count: int, fleet: FleetView, known: Want | None) -> Want | None:
        key, spec, takes_slot = job_key(job.key), job.spec, not job.all_under_way
        # Only where guests go depends on the others. The rest is kept, since a line may be long.
        has_guests = spec.own_cluster and spec.own_cluster.blueprint.spec.guest_caps
        if known and not has_guests and (known.count, known.takes_slot) == (count, takes_slot):
            return known
        limit = spec.time_limit if spec.time_limit and not job.items else math.inf
        want = self._whole(key, job.claimant, (-spec.priority, job.created_at), fleet)
        duration = limit + _TIME_AROUND_A_PROGRAM
        return want and replace(want, count=count, duration=duration, takes_slot=takes_slot)

    def _of_cluster(self, cluster: Cluster, fleet: FleetView) -> Iterator[Want | None]:
        rank = 0, cluster.created_at
        if cluster.is_in_line and not cluster.stop_reason:
            want = self._whole(want_key(cluster.name), claimant_of(cluster), rank, fleet)
            yield want and replace(want, duration=_lifetime_left(cluster))
        for name in cluster.spec.chains:
            if missing := missing_workers(cluster, name):
                claimant = worker_claimant(cluster, name, self._rules, without_holds(fleet))
                want = self._whole(want_key(cluster.name, name), claimant, rank, fleet)
                yield want and replace(want, count=missing, duration=_lifetime_left(cluster))

    def _whole(
        self, key: str, claimant: Claimant, rank: tuple[float, float], fleet: FleetView
    ) -> Want | None:
        if fleet.spent_budget(payer := claimant.payer):
            return None
        placed: ByBackend = {claimant.backend: claimant.needs}
        if claimant.guests:
            placed, refusal = self._rules.place(claimant, without_holds(fleet))
            if refusal:  # It waits for the room that it would take on an empty site.
                placed, _ = self._rules.place(claimant, FleetView(drains=fleet.drains))
        if any(any(amounts) and backend in fleet.drains for backend, amounts in placed.items()):
            return None
        needs = []
        for quota in self._rules.of(payer.owner, payer.groups, sorted(placed)):
            if quota.limits:
                self._quotas[quota.key] = quota
                amounts = placed[quota.name] if quota.kind == "backend" else claimant.needs
                needs.append((quota.key, amounts))
        team, cost = self._rules.fairness.team_of(payer.groups), self._scale.share(claimant.needs)
        since = self.known[key].since if key in self.known else time.monotonic()
        return Want(key, payer.owner, team, tuple(needs), cost, rank, since, firm=claimant.firm)

    def site(self, wants: list[Want], fleet: FleetView) -> Site:
        self._quotas = {key: self._quotas[key] for want in wants for key, _ in want.needs}
        pools = {}
        for key, quota in self._quotas.items():
            pools[key] = Pool(quota.limits, quota.use(fleet))
            if cohort := quota.cohort:
                firm = fleet.claims.total("firm", quota.name)
                pools[key] = replace(pools[key], cohort=cohort.key, firm=firm)
                pools[cohort.key] = Pool(cohort.limits, cohort.use(fleet))
        jobs = self._registry.jobs.cached.values()
        under_way = Counter(job.owner for job in jobs if job.all_under_way)
        slots = {want.owner: self._most_running - under_way[want.owner] for want in wants}
        borrowed = functools.cache(functools.partial(borrowed_on, self._rules, fleet))
        return Site(
            time.monotonic(), pools, slots, fleet.holds, endings=self._endings, borrowed=borrowed
        )

    def _endings(self, key: str) -> Iterator[tuple[float, Amounts]]:
        fleet, quota, now = self._registry.clusters.fleet(), self._quotas[key], time.time()
        left: dict[str | None, float] = {}
        for job in self._registry.jobs.cached.values():
            if (attempt := job.under_way) and job.spec.time_limit and not job.items:
                end = (attempt.started_at or now) + job.spec.time_limit + _TIME_AROUND_A_PROGRAM
                left[attempt.run] = end - now
                if job.spec.own_cluster:
                    left[attempt.cluster] = end - now
        for cluster in filter(quota.covers, fleet.clusters()):
            seconds = min(left.get(cluster.name, math.inf), _lifetime_left(cluster))
            if (seconds := 0 if cluster.stop_reason else max(seconds, 0)) < math.inf:
                yield seconds, quota.share(fleet.claims.of(cluster.name))


def worker_claimant(cluster: Cluster, name: str, rules: QuotaRules, fleet: FleetView) -> Claimant:
    """Return the claimant for the group's next worker, on the first backend that could take it."""
    payer = payer_of(cluster)
    parts = [
        p for p in cluster.spec.chain(name) if cluster.room(p).workers > cluster.groups[p].target
    ]
    choices = [
        Claimant(
            "A worker", payer, cluster.backend_of(p), times(1, cluster.spec.groups[p].resources)
        )
        for p in parts or [name]
    ]
    if len(choices) == 1:
        return choices[0]
    return min(
        choices, key=lambda one: (one.backend in fleet.drains, bool(rules.refusal(one, fleet)))
    )


def _lifetime_left(cluster: Cluster) -> float:
    if not (cluster.spec.max_lifetime and cluster.purpose.is_listed):
        return math.inf
    return cluster.created_at + cluster.spec.max_lifetime - time.time()
