"""What waits in line for room, as the records of clusters and jobs show it."""

from dataclasses import replace

from .blueprint import Blueprint
from .claims import firm_part, needs
from .jobs import WAITS_FOR_ROOM, Job, OwnCluster
from .map_drivers import drivers_wanted
from .overflow import allowance, set_target
from .quotas import Claimant, FleetView, QuotaRules, payer_of
from .records import Cluster


def claimant_of(cluster: Cluster) -> Claimant:
    """For a cluster that has yet to be given room: its primary member and all that it requests."""
    spec, whose = cluster.spec, (payer_of(cluster), cluster.backend)
    title, primary = f"The {cluster.purpose.noun}", needs([(spec.scheduler.resources, 1)])
    if not cluster.purpose.is_listed:
        return Claimant(title, *whose, primary, firm=primary)
    counts = {name: cluster.groups[name].requested for name in spec.chains}
    own = OwnCluster(Blueprint(cluster.backend, cluster.engine, {}, spec), counts, None)
    return Claimant(title, *whose, own.needs, own.guests, firm_part(spec))


def waits_for_room(job: Job) -> bool:
    """A map that is under way may still wait for room for more drivers."""
    if job.items and job.all_under_way:
        return drivers_wanted(job, job.items) > 0
    return job.waiting == WAITS_FOR_ROOM


def missing_workers(cluster: Cluster, name: str) -> int:
    """Return how many more workers the group waits for, of those that its caps allow."""
    group = cluster.groups[name]
    if cluster.stop_reason or cluster.is_in_line or not (group.adaptive or group.is_in_line):
        return 0
    if group.requested <= (target := cluster.target(name)) or group.recall:
        return 0
    return max(min(group.requested, cluster.chain_room(name).workers) - target, 0)


def grant_workers(
    cluster: Cluster, name: str, most: int, quotas: QuotaRules, fleet: FleetView
) -> int:
    """Raise the group's target by up to `most` toward its request, and return by how much."""
    target, group = cluster.target(name), cluster.groups[name]
    room = allowance(cluster, name, quotas, fleet).workers - target
    if (more := int(min(most, missing_workers(cluster, name), room))) <= 0:
        return 0
    set_target(cluster, name, target + more, quotas, fleet)
    if target + more >= group.requested:
        group.is_in_line, group.limited = False, None
    return more


def without_holds(fleet: FleetView) -> FleetView:
    """For checking what the allocator has granted, since it heeds wants' holds more exactly."""
    return replace(fleet, holds={key: one for key, one in fleet.holds.items() if not one.want})
