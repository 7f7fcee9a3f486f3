"""Describes the clusters of the groups that may borrow, for `recall`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from .._model import (
    NOTHING,
    Amounts,
    Claimant,
    Cluster,
    FleetView,
    QuotaRules,
    add_up,
    minus,
    times,
)
from .recalls import Loan, recall
from .rooms import free_of, is_within
from .wants import Pool


def workers_to_recall(
    rules: QuotaRules, fleet: FleetView, owed: Mapping[tuple[str, str], Amounts]
) -> Mapping[tuple[str, str], int]:
    """Return how many must go, by cluster and part."""
    borrowers = [
        one for one in rules.of("", rules.cohorts, ()) if one.cohort and one.is_over(fleet)
    ]
    if not borrowers:
        return {}
    quotas = [*rules.of("", rules.cohorts, rules.backends)[1:], *rules.cohorts.values()]
    known, leaving, loans = {one.key for one in quotas}, defaultdict[str, Amounts](Amounts), []
    for cluster in fleet.clusters():
        groups = [group for group in cluster.owner_groups if group in rules.cohorts]
        own = {*(f"group:{group}" for group in groups), *(rules.cohorts[g].key for g in groups)}
        for backend, amounts in _leaving(cluster, fleet).items():
            for key in (*own, f"backend:{backend}"):
                leaving[key] = add_up([leaving[key], amounts])
        for name, part in cluster.groups.items():
            spec = cluster.spec.groups[name]
            if own and part.target and not (cluster.stop_reason or spec.is_joined):
                pools = tuple(known & {*own, f"backend:{cluster.backend_of(name)}"})
                # Those that have been told stay first, or their notice would begin again and again.
                is_told = cluster.groups[cluster.spec.shown_name(name)].recall is not None
                each, rank = times(1, spec.resources), (is_told, cluster.created_at)
                loans.append(Loan((cluster.name, name), pools, each, part.target, rank))
    settled = {
        one.key: Pool(
            one.limits,
            add_up([one.use(fleet), minus(leaving[one.key])]),
            one.cohort.key if one.cohort else None,
        )
        for one in quotas
    }
    return recall(loans, settled, owed)


def borrowed_on(rules: QuotaRules, fleet: FleetView, cohort: str, backend: str) -> Amounts:
    """Return the most that a recall in a cohort could free on a backend. Both are pools' keys."""
    found, name = [], backend.removeprefix("backend:")
    for group in rules.of("", rules.cohorts, ()):
        if group.cohort and group.cohort.key == cohort and group.is_over(fleet):
            own = (fleet.claims.of(one.name) for one in fleet.clusters() if group.covers(one))
            there, use = add_up(one.get(name, NOTHING) for one in own), group.use(fleet)
            surplus = {key: getattr(use, key) - limit for key, limit in group.limits.items()}
            lesser = {key: min(n, getattr(there, key)) for key, n in surplus.items() if n > 0}
            found.append(there._replace(**lesser))
    return add_up(found)


def is_owed(rules: QuotaRules, fleet: FleetView, claimant: Claimant) -> bool:
    """Return whether the claimant is within its own pools, and would fit but for borrowers."""
    owner, groups, _ = claimant.payer
    *narrower, backend = rules.of(owner, groups, [claimant.backend])
    cohorts = {one.cohort.key for one in narrower if one.cohort}
    if backend.kind != "backend" or not cohorts:
        return False
    if replace(rules, cohorts={}, backends={}).refusal(claimant, fleet):
        return False
    borrowed = add_up(borrowed_on(rules, fleet, one, backend.key) for one in cohorts)
    free = free_of(Pool(backend.limits, NOTHING), add_up([backend.use(fleet), minus(borrowed)]))
    return any(borrowed) and is_within(claimant.at_home, free)


def _leaving(cluster: Cluster, fleet: FleetView) -> Mapping[str, Amounts]:
    """Return, by backend, what the cluster still claims but is sure to give back."""
    if cluster.stop_reason:
        return fleet.claims.of(cluster.name)
    leaving: dict[str, Amounts] = {}
    for name, part in cluster.groups.items():
        spec, first = cluster.spec.groups[name], cluster.groups[cluster.spec.shown_name(name)]
        surplus = cluster.members.count(name) - part.target
        if surplus > 0 and not (spec.is_joined or first.spares_busy_workers):
            backend, more = cluster.backend_of(name), times(surplus, spec.resources)
            leaving[backend] = add_up([leaving.get(backend, NOTHING), more])
    return leaving
