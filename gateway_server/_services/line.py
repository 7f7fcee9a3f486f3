"""Joining the line for room, and telling those in it their place."""

import time
from dataclasses import dataclass
from typing import Literal

from .._allocator import Line, Standing, is_owed, job_key, want_key, worker_claimant
from .._errors import OlderReplica, OverQuota
from .._model import (
    WAITS_FOR_ROOM,
    Claimant,
    Cluster,
    FleetView,
    Job,
    QuotaRules,
    claimant_of,
    missing_workers,
    waits_for_room,
    without_holds,
)
from .._registry import Registry

_MOST_IN_LINE = 20


@dataclass(frozen=True, slots=True)
class Waiter:
    kind: Literal["job", "cluster", "workers", "build"]
    name: str
    """A job's id, or the name of a cluster or build."""
    claimant: Claimant
    key: str
    group: str | None = None
    units: int = 1
    """How many times it needs what `claimant` does."""


@dataclass(frozen=True, slots=True)
class Wait:
    place: int | None
    why: str


class Waiters:
    def __init__(self, registry: Registry, quotas: QuotaRules, most_running: int) -> None:
        self._registry, self._quotas = registry, quotas
        self._line = Line(registry, quotas, most_running)

    async def refresh(self) -> None:
        """Places follow from recent usage. That is read here, so that reports need not wait."""
        if self._line.is_shared and self.of(None):
            await self._line.read_usage()

    async def standing(self) -> Standing:
        await self._registry.refresh()
        await self._line.read_usage()
        return self._line.standing()

    def of(self, owner: str | None) -> list[Waiter]:
        jobs, clusters = (
            self._registry.jobs.cached.values(),
            self._registry.clusters.cached.values(),
        )
        found = [_of_job(j) for j in jobs if owner in (None, j.owner) and waits_for_room(j)]
        for cluster in (one for one in clusters if owner in (None, one.owner)):
            found += self.in_cluster(cluster)
        return found

    def in_cluster(self, cluster: Cluster) -> list[Waiter]:
        name = cluster.name
        if cluster.is_in_line and not cluster.stop_reason:
            kind: Literal["build", "cluster"] = "build" if cluster.builds else "cluster"
            return [Waiter(kind, name, claimant_of(cluster), want_key(name))]
        found = []
        for group in cluster.spec.chains:
            if missing := missing_workers(cluster, group):
                fleet, key = self._registry.clusters.fleet(), want_key(name, group)
                claimant = worker_claimant(cluster, group, self._quotas, fleet)
                found.append(Waiter("workers", name, claimant, key, group, missing))
        return found

    def waits_of(self, cluster: Cluster) -> dict[str | None, Wait]:
        """By group, with None for the whole cluster."""
        return {waiter.group: self.wait(waiter) for waiter in self.in_cluster(cluster)}

    def of_job(self, job: Job) -> Wait | None:
        return self.wait(_of_job(job)) if job.waiting == WAITS_FOR_ROOM else None

    def place_of(self, waiter: Waiter) -> int | None:
        return place.number if (place := self._line.place_of(waiter.key)) else None

    def wait(self, waiter: Waiter) -> Wait:
        if lasting := self._quotas.lasting_refusal(waiter.claimant, FleetView()):
            return Wait(None, f"{lasting} It can start only if an admin raises that quota.")
        fleet, place = self._registry.clusters.fleet(), self._line.place_of(waiter.key)
        is_holder = place is not None and place.is_held_for
        why = self._quotas.refusal(waiter.claimant, without_holds(fleet) if is_holder else fleet)
        if place is None:
            return Wait(None, why or "It waits for its turn.")
        if place.is_for_slot:
            why = f"A user may have {self._line.most_running} jobs under way at once."
        where = (
            "Room is being held back for it."
            if is_holder
            else f"It is number {place.number} in line."
        )
        return Wait(place.number, f"{why or ''} {where}".strip())


def _of_job(job: Job) -> Waiter:
    return Waiter("job", job.id, job.claimant, job_key(job.key))


def require_line(registry: Registry) -> None:
    if registry.replicas.has_older:
        raise OlderReplica("Waiting in line needs all of the gateway's replicas upgraded.")


def waits_for_borrowers(registry: Registry, quotas: QuotaRules, claimant: Claimant) -> bool:
    """A lender can count on its pool, so it waits for a recall even if it did not ask to wait."""
    return not registry.replicas.has_older and is_owed(quotas, registry.clusters.fleet(), claimant)


def require_fit(cluster: Cluster, quotas: QuotaRules, fleet: FleetView) -> None:
    """Raise if waiting would not help the cluster or build."""
    if refusal := quotas.lasting_refusal(claimant_of(cluster), FleetView(alerts=fleet.alerts)):
        raise OverQuota(refusal)


def join_line_if_need_be(new: Cluster, quotas: QuotaRules, fleet: FleetView) -> None:
    """Put a new cluster or build in line unless all of it fits now. Raise if it never could."""
    if not (why := quotas.refusal(claimant_of(new), fleet)):
        return
    require_fit(new, quotas, fleet)
    own = (one for one in fleet.clusters() if one.owner == new.owner and not one.stop_reason)
    if sum(one.is_in_line for one in own) >= _MOST_IN_LINE:
        raise OverQuota(f"{why} A user may have {_MOST_IN_LINE} clusters and builds in line.")
    new.is_in_line = True
    new.note(time.time(), "in_line", f"Waiting in line. {why}")
