"""When workers may start beside their scheduler, and not only after it."""

from gateway_agent.early import NO_ROUTE_STATUS

from ..._model import Group, Phase
from ...backends import Observation, State
from .plan import MemberPlan, Plan

# Workers that run while their scheduler waits cost money, and may hold the room that it needs.
LONGEST_LEAD = 30

_FINISHING = (Phase.STOPPING, Phase.ENDED)


def may_start_early(plan: Plan, group: Group) -> bool:
    cluster, scheduler, needed = plan.cluster, plan.cluster.primary, plan.policy.starts_workers_from
    if needed is None or plan.facts.has_older_replica:
        return False
    if cluster.backend_of(group.name) != cluster.backend:
        return False
    if scheduler is None or scheduler.phase is not Phase.STARTING:
        return False
    if needed is State.RUNNING and scheduler.launched_at is None:
        return False
    # Whatever has ended one early worker may end the next, so those wait for the scheduler.
    return not any(cluster.members.count(name, _FINISHING) for name in cluster.groups)


def is_too_far_ahead(plan: MemberPlan) -> bool:
    """Return whether this worker has run for long, while its scheduler waits for its backend."""
    scheduler, launched_at = plan.cluster.primary, plan.member.launched_at
    if scheduler is None or scheduler.launched_at is not None or launched_at is None:
        return False
    return not plan.facts.agent_connected and plan.timer.timed_out(launched_at, LONGEST_LEAD)


def lacks_route(plan: MemberPlan, seen: Observation) -> bool:
    """Return whether this is an early worker that could not ask for its scheduler's address."""
    worker, ready_at = plan.member, plan.cluster.running_at
    if worker.is_primary or not worker.is_starting or seen.exit_status != NO_ROUTE_STATUS:
        return False
    return ready_at is None or plan.timer.is_after(ready_at, worker.created_at)


def not_before_scheduler(plan: Plan | MemberPlan, moment: float | None) -> float | None:
    """Return from when a worker's wait counts. The time before its scheduler runs does not."""
    if moment is None or (ready_at := plan.cluster.running_at) is None:
        return None
    return ready_at if plan.timer.is_after(ready_at, moment) else moment
