"""What clusters count against quotas, and the running totals of that.

A cluster claims its scheduler and, of each group, the workers that it wants or still has, whichever
are more. Joined workers run on users' own machines, and claim nothing.
"""

from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple, TypeAlias, TypeVar

from ..backends import Resources
from .members import Phase
from .records import Cluster
from .spec import ClusterSpec

_Key = TypeVar("_Key")


class Amounts(NamedTuple):
    clusters: int = 0
    workers: int = 0
    cores: float = 0
    memory: int = 0
    gpus: int = 0


ByBackend: TypeAlias = Mapping[str, Amounts]

NOTHING = Amounts()


class Claims:
    """Running totals of clusters' claims, by owner, group and backend.

    The totals of the kind `firm` are by group too, and have what `firm_part` gives.

    With a `base`, it stores only what differs from that, as a transaction does until its commit.
    """

    def __init__(self, base: "Claims | None" = None) -> None:
        self._base = base
        self._each: dict[str, ByBackend] = {}
        self._totals: dict[tuple[str, str], Amounts] = {}
        self._by_groups: dict[tuple[str, ...], Amounts] = {}

    def of(self, cluster: str) -> ByBackend:
        if cluster in self._each or self._base is None:
            return self._each.get(cluster, {})
        return self._base.of(cluster)

    def total(self, kind: str, name: str) -> Amounts:
        own = self._totals.get((kind, name), NOTHING)
        return add_up([own, self._base.total(kind, name)]) if self._base else own

    def total_of_groups(self, groups: Set[str]) -> Amounts:
        """A cluster counts once, in however many of these groups its owner is."""
        own = [one for key, one in self._by_groups.items() if not groups.isdisjoint(key)]
        return add_up([*own, self._base.total_of_groups(groups)] if self._base else own)

    def note(self, cluster: Cluster, *, is_gone: bool = False) -> None:
        before = self.of(cluster.name)
        after = {} if is_gone or cluster.ended_at is not None else claims_of(cluster)
        if after == before:
            return
        self._each[cluster.name] = after
        if not (after or self._base):
            del self._each[cluster.name]
        groups = [("group", group) for group in cluster.owner_groups]
        for backend in before.keys() | after.keys():
            change = after.get(backend, NOTHING), minus(before.get(backend, NOTHING))
            for key in (("user", cluster.owner), ("backend", backend), *groups):
                _add(self._totals, key, *change)
            if groups:
                _add(self._by_groups, cluster.owner_groups, *change)
        if groups and bool(after) != bool(before):
            firm = firm_part(cluster.spec)
            for group in cluster.owner_groups:
                _add(self._totals, ("firm", group), firm if after else minus(firm))


def _add(totals: dict[_Key, Amounts], key: _Key, *changes: Amounts) -> None:
    totals[key] = add_up([totals.get(key, NOTHING), *changes])


def firm_part(spec: ClusterSpec) -> Amounts:
    """Return what is never borrowed: the primary member, and one worker to go on with."""
    first = [times(1, one.resources) for one in spec.groups.values()][:1]
    return add_up([needs([(spec.scheduler.resources, 1)]), *first])


def claim(cluster: Cluster) -> Amounts:
    """Return what the cluster counts against its owner's quotas."""
    return add_up(claims_of(cluster).values())


def claims_of(cluster: Cluster) -> ByBackend:
    if cluster.is_in_line:
        return {}
    parts: dict[str, list[Amounts]] = {}
    for name, spec in cluster.spec.groups.items():
        if (count := claimed_workers(cluster, name)) and not spec.is_joined:
            backend = spec.backend or cluster.backend
            parts.setdefault(backend, []).append(times(count, spec.resources))
    primary = cluster.primary
    if not cluster.stop_reason or (primary and primary.phase is not Phase.ENDED):
        held = cluster.spec.scheduler.resources
        own = Amounts(int(cluster.purpose.is_listed), 0, held.cores, held.memory, held.gpus)
        parts.setdefault(cluster.backend, []).append(own)
    return {backend: add_up(amounts) for backend, amounts in parts.items()}


def needs(members: Iterable[tuple[Resources, int]]) -> Amounts:
    """Add up the cores, memory and GPUs of pairs of a member's resources and a count."""
    return add_up(times(count, each) for each, count in members)._replace(workers=0)


def is_releasing(cluster: Cluster) -> bool:
    """Return whether the cluster's claim is about to shrink."""
    is_shrinking = any(cluster.members.count(n) > g.target for n, g in cluster.groups.items())
    return bool(cluster.stop_reason) or is_shrinking


def claimed_workers(cluster: Cluster, group: str) -> int:
    wanted = 0 if cluster.stop_reason else cluster.groups[group].target
    return max(wanted, cluster.members.count(group))


def times(count: int, each: Resources) -> Amounts:
    return Amounts(0, count, count * each.cores, count * each.memory, count * each.gpus)


def minus(amounts: Amounts) -> Amounts:
    return Amounts._make(-amount for amount in amounts)


def add_up(parts: Iterable[Amounts]) -> Amounts:
    clusters, workers, cores, memory, gpus = map(sum, zip(NOTHING, *parts, strict=True))
    return Amounts(clusters, workers, round(cores, 3), memory, gpus)
