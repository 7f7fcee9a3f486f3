"""Commits what the allocator has decided about clusters: grants, holds and recalls."""

import time
from collections.abc import Mapping
from dataclasses import replace

from .._allocator import Decision, want_key, workers_to_recall
from .._model import (
    RECALL,
    Cluster,
    FleetView,
    Level,
    QuotaRules,
    claimant_of,
    grant_workers,
    missing_workers,
    without_holds,
)
from .._registry import Registry, Transaction
from .._units import format_duration


class ClusterGrants:
    def __init__(self, registry: Registry, rules: QuotaRules, term: int) -> None:
        self._registry, self._clusters = registry, registry.clusters
        self.rules, self._term = rules, term
        self._watched = dict[str, None]()
        self._announced_at: dict[tuple[str, str], float] = {}
        """By cluster and group. Only time in which the gateway served counts as notice."""

    @property
    def has_waiters(self) -> bool:
        return bool(self._watched)

    @property
    def has_work(self) -> bool:
        return bool(self._watched or self._registry.store.site.holds or self.rules.cohorts)

    def note_change(self, name: str) -> None:
        if (cluster := self._clusters.get_live(name)) and _waits(cluster):
            self._watched[name] = None
        else:
            self._watched.pop(name, None)

    def waiting(self) -> list[Cluster]:
        return list(filter(None, map(self._clusters.get_live, self._watched)))

    async def commit(self, decision: Decision) -> None:
        for cluster in self.waiting():
            keys = {group: want_key(cluster.name, group) for group in (None, *cluster.spec.chains)}
            if grants := {g: n for g, key in keys.items() if (n := decision.grants[key])}:
                await self._grant(cluster.name, grants)
        # An older replica that took the lead would never lift a hold.
        holds = {} if self._registry.replicas.has_older else decision.holds

        def store_holds(transaction: Transaction) -> None:
            transaction.site = replace(transaction.site, holds=holds)

        if holds != self._registry.store.site.holds:
            await self._registry.store.write(store_holds, self._term)
        await self._recall(workers_to_recall(self.rules, self._clusters.fleet(), decision.owed))

    async def _grant(self, name: str, grants: Mapping[str | None, int]) -> None:
        def edit(draft: Cluster, fleet: FleetView) -> None:
            if None in grants:
                admit_from_line(draft, self.rules, without_holds(fleet))
            for group, most in grants.items():
                if group and grant_workers(draft, group, most, self.rules, without_holds(fleet)):
                    workers = draft.in_words(group, draft.target(group))
                    code = "adapted" if draft.groups[group].adaptive else "granted"
                    draft.note(time.time(), code, f"There is room now for {workers}.")

        await self._clusters.update_among(name, edit, self._term)

    async def _recall(self, recalled: Mapping[tuple[str, str], int]) -> None:
        """Tell the clusters that must give workers back, and take those once the notice is over."""
        now, due = self._registry.uptime.seconds(), dict[tuple[str, str], dict[str, int]]()
        for (name, part), count in recalled.items():
            group = (cluster := self._clusters.cached[name]).spec.shown_name(part)
            if cluster.groups[group].recall != "begun":  # The next recall gets its own notice.
                due.setdefault((name, group), {})[part] = count
        self._announced_at = {key: self._announced_at.get(key, now) for key in due}
        told = {
            (cluster.name, name)
            for cluster in self.waiting()
            for name, group in cluster.groups.items()
            if group.recall == "announced"
        }
        notice = self.rules.fairness.recall_notice
        ripe = {key for key, since in self._announced_at.items() if now >= since + notice}

        def edit(transaction: Transaction) -> None:
            for name, group in sorted(told | due.keys()):
                if draft := transaction.draft(self._clusters, name):
                    counts = due.get((name, group), {})
                    _advance_recall(draft, group, counts, notice, is_ripe=(name, group) in ripe)

        if ripe or told != due.keys():
            await self._registry.store.write(edit, self._term)
            self._announced_at = {k: t for k, t in self._announced_at.items() if k not in ripe}


def admit_from_line(cluster: Cluster, rules: QuotaRules, fleet: FleetView) -> None:
    if not cluster.is_in_line or cluster.stop_reason or rules.refusal(claimant_of(cluster), fleet):
        return
    cluster.is_in_line = False
    # Groups with fewer backends have less choice, so they take their room first.
    for name in sorted(cluster.spec.chains, key=lambda group: len(cluster.spec.chain(group))):
        grant_workers(cluster, name, cluster.groups[name].requested, rules, fleet)
    cluster.note(time.time(), "granted", f"There is room now for the {cluster.purpose.noun}.")


def _advance_recall(
    cluster: Cluster, name: str, counts: Mapping[str, int], notice: float, *, is_ripe: bool
) -> None:
    group, now = cluster.groups[name], time.time()
    if not counts:
        if group.recall == "announced":
            group.recall = None
            cluster.note(now, "recall", "Its borrowed workers can stay after all.")
    elif is_ripe:
        before = cluster.target(name)
        for part, count in counts.items():
            cluster.groups[part].target = max(cluster.groups[part].target - count, 0)
        if not (group.adaptive or group.is_in_line):
            group.requested, group.is_in_line = before, True
        group.recall = "begun"
        workers = cluster.in_words(name, before - cluster.target(name))
        cluster.note(now, "recall", f"Giving back {workers} that it had borrowed.", Level.WARNING)
    elif group.recall is None:
        group.recall = "announced"
        workers, when = cluster.in_words(name, sum(counts.values())), format_duration(notice)
        cluster.note(now, "recall", f"{RECALL.message} It is {workers}, in {when}.", Level.WARNING)


def _waits(cluster: Cluster) -> bool:
    if cluster.stop_reason:
        return False
    return cluster.is_in_line or any(
        group.recall or missing_workers(cluster, name)
        for name, group in cluster.groups.items()
        if cluster.spec.shown_name(name) == name
    )
