"""Limits over many clusters.

Claims grow only in a transaction that sees all others, so their sum keeps to the limits.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from .._text import counted
from .._units import format_size
from ..backends import Resources
from .budgets import BudgetAlert, Payer, worst_alert
from .claims import (
    NOTHING,
    Amounts,
    ByBackend,
    Claims,
    add_up,
    claimed_workers,
    claims_of,
    is_releasing,
    minus,
    times,
)
from .fairness import Fairness
from .members import Phase
from .records import Cluster

Limits: TypeAlias = Mapping[str, float]
"""The most of each field of `Amounts`. A field that is left out is not limited."""

_NOTHING_TO_BORROW = "There is no more to borrow."


@dataclass(frozen=True, slots=True)
class Drain:
    """An admin's order that a backend take no new members."""

    reason: str
    by: str
    since: float


@dataclass(frozen=True, slots=True)
class Hold:
    """Room under a quota that is kept free for a request which has waited."""

    want: str
    amounts: Amounts


@dataclass(frozen=True, slots=True)
class FleetView:
    """All the live clusters and what limits their growth, as one transaction sees them."""

    clusters: Callable[[], Iterable[Cluster]] = tuple
    drains: Mapping[str, Drain] = field(default_factory=dict)
    claims: Claims = field(default_factory=Claims)
    holds: Mapping[str, Hold] = field(default_factory=dict)
    """By the key of their quota."""
    alerts: Mapping[str, BudgetAlert] = field(default_factory=dict)
    """By the key of their budget."""

    def spent_budget(self, payer: Payer) -> str | None:
        """Say which of the payer's budgets is spent, if one is."""
        alert = worst_alert(self.alerts, payer)
        return alert.message if alert and alert.is_spent else None


def payer_of(cluster: Cluster) -> Payer:
    return Payer(cluster.owner, cluster.owner_groups, cluster.tags)


@dataclass(frozen=True, slots=True)
class Quota:
    kind: str
    """`user`, `group` or `backend`, or `cohort` for the groups that may borrow from each other."""
    name: str
    limits: Limits
    cohort: "Quota | None" = None
    """The sum of the quotas from which this group may borrow, its own included."""
    groups: frozenset[str] = frozenset()
    """Those of a cohort."""

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    def covers(self, cluster: Cluster) -> bool:
        if self.kind == "group":
            return self.name in cluster.owner_groups
        return self.name == cluster.owner if self.kind == "user" else self.name in cluster.backends

    def share(self, claims: ByBackend) -> Amounts:
        """Return as much of a covered cluster's claims as counts against this quota."""
        return claims.get(self.name, NOTHING) if self.kind == "backend" else add_up(claims.values())

    def use(self, fleet: FleetView) -> Amounts:
        if self.groups:
            return fleet.claims.total_of_groups(self.groups)
        return fleet.claims.total(self.kind, self.name)

    def is_over(self, fleet: FleetView) -> bool:
        use = self.use(fleet)
        return any(getattr(use, key) > limit for key, limit in self.limits.items())

    def room(self, each: Resources, fleet: FleetView, more: Amounts) -> "Allowance":
        """Return how many more workers fit, if so much `more` is in use than `fleet` shows."""
        one, use, tightest = times(1, each), add_up([self.use(fleet), more]), Allowance(math.inf)
        for key, limit in self.limits.items():
            if (need := getattr(one, key)) and limit < math.inf:
                most = max(0, _room(limit, getattr(use, key) + self._held(key, fleet), need))
                if most < tightest.workers:
                    tightest = Allowance(most, self._explain(key, use, fleet))
        if cohort := self._lenders(fleet):
            borrowed = cohort.room(each, fleet, more).workers
            return Allowance(
                max(tightest.workers, borrowed), f"{tightest.why} {_NOTHING_TO_BORROW}"
            )
        return tightest

    def refusal(self, claimant: "Claimant", needs: Amounts, fleet: FleetView) -> str | None:
        if (key := self._lacks(needs, self.use(fleet), fleet)) is None:
            return None
        why = self._explain(key, self.use(fleet), fleet)
        if key == "clusters":
            return why
        if cohort := self._lenders(fleet):
            firm = fleet.claims.total("firm", self.name)
            if self._lacks(claimant.firm, firm, fleet):
                why += " It cannot borrow for a scheduler, a driver or a first worker."
            elif cohort.refusal(claimant, needs, fleet):
                why += f" {_NOTHING_TO_BORROW}"
            else:
                return None
        return f"{why} {claimant.title} needs {_in_words(key, getattr(needs, key))}."

    def _lenders(self, fleet: FleetView) -> "Quota | None":
        """Nobody may borrow while a lender waits, or to get around a hold on their own group."""
        if self.cohort is None or self.key in fleet.holds or self.cohort.key in fleet.holds:
            return None
        return self.cohort

    def _lacks(self, needs: Amounts, use: Amounts, fleet: FleetView) -> str | None:
        """Clusters come first, since they alone cannot be borrowed."""
        for key, limit in sorted(self.limits.items(), key=lambda one: one[0] != "clusters"):
            taken, need = getattr(use, key) + self._held(key, fleet), getattr(needs, key)
            if need and _room(limit, taken, need) < 1:
                return key
        return None

    def _held(self, key: str, fleet: FleetView) -> float:
        """A hold on a user's own quota orders only what waits. It refuses them nothing."""
        hold = fleet.holds.get(self.key)
        return getattr(hold.amounts, key) if hold and self.kind != "user" else 0

    def _explain(self, key: str, use: Amounts, fleet: FleetView) -> str:
        subject = {
            "user": f"The quota of {self.name} is",
            "group": f"The group {self.name} shares a quota of",
            "cohort": f"The groups {self.name} have",
            "backend": f"The backend {self.name} has room for",
        }[self.kind]
        limit, used = _in_words(key, self.limits[key]), _in_words(key, getattr(use, key))
        if held := self._held(key, fleet):
            kept = f"{_in_words(key, held)} held back for a request that has waited"
            return f"{subject} {limit}, with {used} in use and {kept}."
        return f"{subject} {limit}, with {used} in use."


class Guests(NamedTuple):
    """The workers of a group that names its backends, which any of those may take."""

    workers: int
    each: Mapping[str, Resources]
    """By backend, in the group's order."""
    caps: Mapping[str, int]
    """The most of them that each backend's caps allow."""

    @property
    def needs(self) -> Amounts:
        return times(self.workers, next(iter(self.each.values())))


class Claimant(NamedTuple):
    """A cluster or job that is yet to be admitted. `title` names it in a refusal."""

    title: str
    payer: Payer
    backend: str
    needs: Amounts
    """All that it needs. What `guests` do not need of it is needed on `backend`."""
    guests: Sequence[Guests] = ()
    firm: Amounts = NOTHING
    """As much of it as cannot be borrowed."""

    @property
    def at_home(self) -> Amounts:
        return add_up([self.needs, *(minus(one.needs) for one in self.guests)])


class Allowance(NamedTuple):
    """The most workers that a group may have, and the limit that says so."""

    workers: float
    why: str = ""


@dataclass(frozen=True, slots=True)
class QuotaRules:
    user: Limits = field(default_factory=dict)
    user_overrides: Mapping[str, Limits] = field(default_factory=dict)
    group_overrides: Mapping[str, Limits] = field(default_factory=dict)
    group_pools: Mapping[str, Limits] = field(default_factory=dict)
    backends: Mapping[str, Limits] = field(default_factory=dict)
    cohorts: Mapping[str, Quota] = field(default_factory=dict)
    """By group."""
    fairness: Fairness = field(default_factory=Fairness)

    def of(self, user: str, groups: Iterable[str], backends: Iterable[str]) -> list[Quota]:
        """Return the quotas that bind a user. Their own comes first, even if it limits nothing."""
        groups = sorted(groups)
        raised: dict[str, float] = {}
        for group in groups:
            for key, limit in self.group_overrides.get(group, {}).items():
                raised[key] = max(limit, raised.get(key, 0))
        own = {**self.user, **raised, **self.user_overrides.get(user, {})}
        found = [
            ("user", user, own),
            *(("group", g, self.group_pools[g]) for g in groups if g in self.group_pools),
            *(("backend", b, self.backends[b]) for b in backends if b in self.backends),
        ]
        return [
            Quota(kind, name, finite(limits), self.cohorts.get(name) if kind == "group" else None)
            for kind, name, limits in found
        ]

    def lasting_refusal(self, claimant: Claimant, lasting: FleetView) -> str | None:
        """Return why waiting would not help. Nobody can count on room that must be borrowed."""
        why = replace(self, cohorts={}).refusal(claimant, lasting)
        if why is None or lasting.spent_budget(claimant.payer):
            return why
        why += " So it would not fit even once all else had ended."
        if self.cohorts.keys() & claimant.payer.groups:
            why += " What waits cannot count on borrowing."
        return why

    def refusal(self, claimant: Claimant, fleet: FleetView) -> str | None:
        """Return why the claimant does not fit, or None if it does."""
        if closed := fleet.spent_budget(claimant.payer) or _drained(claimant.backend, fleet):
            return closed
        at_home = claimant.at_home
        for quota in self.of(claimant.payer.owner, claimant.payer.groups, [claimant.backend]):
            needs = at_home if quota.kind == "backend" else claimant.needs
            if why := quota.refusal(claimant, needs, fleet):
                return why
        return self.place(claimant, fleet)[1]

    def place(self, claimant: Claimant, fleet: FleetView) -> tuple[ByBackend, str | None]:
        """Return what the claimant needs on each backend, and why its guests do not fit, if so.

        Those that do not fit count on their first backend that is not drained.
        """
        taken, refusal = {claimant.backend: claimant.at_home}, None
        for guests in claimant.guests:
            left, reasons = guests.workers, []
            for backend, each in guests.each.items():
                quota = Quota("backend", backend, self.backends.get(backend, {}))
                room = quota.room(each, fleet, taken.get(backend, NOTHING))
                if drained := _drained(backend, fleet):
                    room = Allowance(0, drained)
                placed = int(min(left, room.workers, max(guests.caps[backend], 0)))
                taken[backend] = add_up([taken.get(backend, NOTHING), times(placed, each)])
                left -= placed
                reasons.append(room.why)
            if left:
                first = min(guests.each, key=lambda backend: backend in fleet.drains)
                taken[first] = add_up([taken[first], times(left, guests.each[first])])
                needed = f"{claimant.title} needs {counted(guests.workers, 'worker')} there."
                refusal = refusal or f"{' '.join(filter(None, reasons))} {needed}"
        return taken, refusal

    def allowance(self, cluster: Cluster, part: str, fleet: FleetView) -> Allowance:
        """Return the most workers that `part` may have. It may keep what it claims already."""
        backend, claimed = cluster.backend_of(part), claimed_workers(cluster, part)
        if cluster.is_in_line:
            return Allowance(0, "The cluster waits in line.")
        if cluster.groups[cluster.spec.shown_name(part)].recall == "begun":
            return Allowance(cluster.groups[part].target, "It is giving back borrowed workers.")
        if closed := fleet.spent_budget(payer_of(cluster)) or _drained(backend, fleet):
            dismissed = cluster.members.count(part, [Phase.STOPPING])
            return Allowance(max(claimed - dismissed, cluster.groups[part].target), closed)
        each, tightest = cluster.spec.groups[part].resources, Allowance(math.inf)
        for quota, change in self._changes(cluster, [backend], fleet):
            if (room := quota.room(each, fleet, change)).workers < tightest.workers:
                tightest = room
        return tightest._replace(workers=claimed + tightest.workers)

    def makes_room(
        self, cluster: Cluster, counts: Mapping[str, int], fleet: FleetView
    ) -> Cluster | None:
        """If `cluster` does not fit with these workers, return one whose claim is shrinking."""
        more: dict[str, Amounts] = {}
        for group, count in counts.items():
            claimed = sum(claimed_workers(cluster, part) for part in cluster.spec.chain(group))
            missing = max(0, min(count, cluster.spec.chain_room(group).workers) - claimed)
            backend, each = cluster.backend_of(group), cluster.spec.groups[group].resources
            more[backend] = add_up([more.get(backend, NOTHING), times(missing, each)])
        for quota, change in self._changes(cluster, {cluster.backend, *more}, fleet):
            needed = add_up([quota.use(fleet), change, quota.share(more)])
            if any(getattr(needed, key) > limit for key, limit in quota.limits.items()):
                rivals = (c for c in fleet.clusters() if quota.covers(c) and c.name != cluster.name)
                return next(filter(is_releasing, rivals), None)
        return None

    def _changes(
        self, cluster: Cluster, backends: Iterable[str], fleet: FleetView
    ) -> Iterator[tuple[Quota, Amounts]]:
        """Yield each quota, with what `cluster` now claims of it beyond what `fleet` shows."""
        for quota in self.of(cluster.owner, cluster.owner_groups, backends):
            if quota.limits:
                stored, now = fleet.claims.of(cluster.name), claims_of(cluster)
                yield quota, add_up([minus(quota.share(stored)), quota.share(now)])


def finite(limits: Limits) -> Limits:
    return {key: limit for key, limit in limits.items() if limit < math.inf}


def _drained(backend: str, fleet: FleetView) -> str | None:
    if drain := fleet.drains.get(backend):
        return f"The backend {backend} is being drained. {drain.reason}".strip()
    return None


def _room(limit: float, used: float, each: float) -> int:
    """Return how many more fit. It counts in thousandths, so that tenths of a core add up."""
    return (round(limit * 1000) - round(used * 1000)) // round(each * 1000)


def _in_words(key: str, amount: float) -> str:
    if key == "memory":
        return f"{format_size(int(amount))} of memory"
    noun = "GPU" if key == "gpus" else key.removesuffix("s")
    return counted(int(amount), noun) if amount == int(amount) else f"{amount:g} {noun}s"
