"""When a whole cluster ends, and in what order."""

from ..._model import ARRIVED_PHASES, STARTING_PHASES, MemberRole, Phase, Reason
from ..._units import format_duration
from ...backends import State
from .plan import Plan

ENDED_WORKERS_KEPT = 50
_LOOK_FOR_JOBS_EVERY = 60


def enforce_time_limits(plan: Plan) -> None:
    if reason := _outlived(plan) or _lease_expired(plan) or _idle(plan) or _unresponsive(plan):
        plan.cluster.stop(plan.now, reason)


def _outlived(plan: Plan) -> Reason | None:
    cluster, limit = plan.cluster, plan.cluster.spec.max_lifetime
    # A build's wait in its backend's queue does not count.
    since = cluster.running_at if cluster.builds else cluster.created_at
    if limit and since is not None and plan.timer.has_lasted(since, limit):
        lifetime = format_duration(limit)
        message = f"The {cluster.purpose.noun} reached its maximum lifetime of {lifetime}."
        return Reason("max_lifetime", message)
    return None


def _lease_expired(plan: Plan) -> Reason | None:
    renewed_at, limit = plan.cluster.lease_renewed_at, plan.policy.lease_timeout
    if renewed_at is not None and plan.timer.timed_out(renewed_at, limit):
        message = f"The client that held the cluster was silent for {format_duration(limit)}."
        return Reason("lease_expired", message)
    return None


def _idle(plan: Plan) -> Reason | None:
    idle_since, limit = plan.cluster.idle_since, plan.cluster.spec.idle_timeout
    # Without the agent, the last report of idleness may be out of date.
    if not (limit and idle_since and plan.facts.agent_connected):
        return None
    if not plan.timer.has_lasted(idle_since, limit):
        return None
    if any(other.driver_of == plan.cluster.name for other in plan.facts.fleet.clusters()):
        plan.timer.wake_after(min(limit, _LOOK_FOR_JOBS_EVERY))
        return None
    return Reason("idle_timeout", f"The cluster was idle for {format_duration(limit)}.")


def _unresponsive(plan: Plan) -> Reason | None:
    scheduler, away_for = plan.cluster.primary, plan.facts.agent_away_for
    # Only a scheduler has an agent that holds a link.
    if scheduler is None or scheduler.role is not MemberRole.SCHEDULER or away_for is None:
        return None
    limit, seen = plan.policy.cluster_heartbeat_timeout, plan.facts.observations.get(scheduler.name)
    runs = plan.cluster.running_at is not None and seen is not None and seen.state is State.RUNNING
    if limit and runs and plan.timer.is_over(limit - away_for):
        message = f"The scheduler runs, but has not answered for {format_duration(limit)}."
        return Reason("scheduler_unresponsive", message, True, scheduler.id)
    return None


def wind_down(plan: Plan) -> None:
    """Dismiss every member of a cluster that is to stop, and end it once they all have ended."""
    cluster, reason = plan.cluster, Reason("cluster_stopped", "The cluster was stopped.")
    if cluster.primary and not cluster.primary.is_finishing:
        plan.for_member(cluster.primary).dismiss(reason)
    for worker in cluster.workers(phases=(*STARTING_PHASES, *ARRIVED_PHASES)):
        plan.for_member(worker).dismiss(reason)
    has_primary = cluster.primary and cluster.primary.phase is not Phase.ENDED
    if not (has_primary or any(map(cluster.members.count, cluster.groups))):
        cluster.ended_at = plan.now
        plan.note("cluster_ended", f"The {cluster.purpose.noun} has ended.")


def write_off(plan: Plan) -> None:
    """End a damaged record. It lacks what a backend needs, so the sweeper stops its members."""
    if plan.cluster.stop_reason:
        for member in list(plan.cluster.members.values()):
            if member.phase is not Phase.ENDED:
                plan.for_member(member).move(Phase.ENDED)
        wind_down(plan)


def drop_old_workers(plan: Plan) -> None:
    """Bound the records of workers that have ended."""
    cluster, phases = plan.cluster, [Phase.ENDED]
    if sum(cluster.members.count(group, phases) for group in cluster.groups) > ENDED_WORKERS_KEPT:
        ended = cluster.workers(phases=phases)
        # Failures are what people look for afterwards, so they go last.
        ended.sort(key=lambda one: (bool(one.reason and one.reason.failure), one.phase_since))
        for worker in ended[:-ENDED_WORKERS_KEPT]:
            cluster.members.remove(worker.name)
