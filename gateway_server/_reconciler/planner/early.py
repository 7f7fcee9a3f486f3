"""When workers may start beside their scheduler, and not only after it."""

from ..._model import Group, Phase
from ...backends import State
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
