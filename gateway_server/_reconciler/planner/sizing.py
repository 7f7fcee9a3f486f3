"""How many workers a group should have, and getting it there."""

from ..._model import STARTING_PHASES, Allowance, Group, Level, Phase, Reason, allowance, set_target
from .early import may_start_early
from .members import STABLE_AFTER, stop_unretired
from .overflow import overflow
from .plan import MemberPlan, Plan

_QUIET_PERIODS_BEFORE_SHRINKING = 3
_RUNNING = (Phase.RUNNING,)


def size_group(plan: Plan, chain: list[Group]) -> None:
    first = chain[0]
    if plan.cluster.spec.groups[first.name].is_joined:
        # Machines come and go as they like, so the target follows the workers.
        first.target = plan.cluster.members.count(first.name, (*STARTING_PHASES, *_RUNNING))
        return
    count = plan.cluster.members.count
    if first.recall == "begun" and all(count(one.name) <= one.target for one in chain):
        first.recall = None
    if first.adaptive and first.recall != "begun":
        _follow_demand(plan, first)
    if len(chain) > 1:
        overflow(plan, chain)
    for part in chain:
        _size_part(plan, part, spares_busy_workers=first.spares_busy_workers)


def _size_part(plan: Plan, group: Group, *, spares_busy_workers: bool) -> None:
    if group.failures and any(_proves_stable(one, group) for one in plan.members.values()):
        group.failures = 0
    running = plan.cluster.members.count(group.name, _RUNNING)
    starting = plan.cluster.members.count(group.name, STARTING_PHASES)
    wanted_starting = max(group.target - running, 0)
    # While the agent is away, a starting worker may have joined and taken a task.
    if starting > wanted_starting and (plan.facts.agent_connected or not group.adaptive):
        _cancel_starts(plan, group, keep=wanted_starting)
    # Only the agent knows which workers can be spared, so adapting leaves the choice to it.
    if running > group.target and not spares_busy_workers:
        _await_retirement(plan, group)
    else:
        group.surplus_since = None
    _launch(plan, group, missing=wanted_starting - starting)


def _follow_demand(plan: Plan, group: Group) -> None:
    demand, target = group.demand, plan.cluster.target(group.name)
    if demand is None or not plan.facts.agent_connected:
        demand = target
    group.requested = min(max(demand, group.minimum), group.maximum)
    granted = _within_limits(plan, group, group.requested)
    if granted < target:
        group.low_demand_since = group.low_demand_since or plan.now
        quiet = _QUIET_PERIODS_BEFORE_SHRINKING * plan.cluster.spec.adaptive_period
        if not plan.timer.timed_out(group.low_demand_since, quiet):
            return
    group.low_demand_since = None
    if granted != target:
        set_target(plan.cluster, group.name, granted, plan.policy.quotas, plan.facts.fleet)
        plan.note("adapted", f"Adapting to the load: {plan.cluster.in_words(group.name, granted)}.")


def _within_limits(plan: Plan, group: Group, needed: int) -> int:
    """A group that was limited is in line, and from then on only the allocator makes it grow."""
    target = plan.cluster.target(group.name)
    if needed <= target:
        group.limited = None
        return needed
    allowed = _room_to_grow(plan, group)
    if group.limited is not None:
        return target
    if needed > allowed.workers:
        plan.note("limited", f"The load asks for more workers. {allowed.why}", Level.WARNING)
        group.limited = allowed.why
    return int(min(needed, allowed.workers))


def _room_to_grow(plan: Plan, group: Group) -> Allowance:
    cluster, room = plan.cluster, plan.cluster.chain_room(group.name)
    why = f"With the other groups, the cluster is at its cap of {room.cap}."
    capped = Allowance(max(room.workers, cluster.target(group.name)), why)
    return min(allowance(cluster, group.name, plan.policy.quotas, plan.facts.fleet), capped)


def _proves_stable(plan: MemberPlan, group: Group) -> bool:
    """Return whether this worker has served the group long enough since its latest failure."""
    worker = plan.member
    if worker.group != group.name or worker.phase is not Phase.RUNNING or not worker.joined_at:
        return False
    is_later = plan.timer.is_after(worker.joined_at, group.failed_at)
    return is_later and plan.timer.has_lasted(worker.joined_at, STABLE_AFTER)


def _cancel_starts(plan: Plan, group: Group, keep: int) -> None:
    starting = plan.cluster.workers(group.name, STARTING_PHASES)
    # Those that are still queued have cost nothing yet, so they go first.
    starting.sort(key=lambda worker: worker.launched_at is None)
    for worker in starting[keep:]:
        plan.for_member(worker).dismiss(Reason("worker_cancelled", "It was no longer needed."))


def _await_retirement(plan: Plan, group: Group) -> None:
    """The agent picks the cheapest workers to retire. If it picks none, the newest go."""
    group.surplus_since = group.surplus_since or plan.now
    if plan.timer.timed_out(group.surplus_since, plan.policy_for(group.name).worker_retire_timeout):
        for worker in plan.cluster.workers(group.name, _RUNNING)[group.target :]:
            stop_unretired(plan.for_member(worker))
        group.surplus_since = None


def _can_take_workers(plan: Plan, group: Group) -> bool:
    if plan.cluster.running_at is None:
        return may_start_early(plan, group)
    return plan.facts.agent_connected


def _launch(plan: Plan, group: Group, missing: int) -> None:
    cluster, timer = plan.cluster, plan.timer
    if missing <= 0 or not _can_take_workers(plan, group):
        return
    is_drained = cluster.backend_of(group.name) in plan.facts.fleet.drains
    if is_drained and cluster.spec.has_several_backends(group.name):
        return  # The missing workers wait for room on the group's other backends.
    if group.failures and not timer.has_lasted(
        group.failed_at, plan.policy_for(group.name).backoff(group.failures)
    ):
        return
    if group.problem:
        # One trial at a time shows whether the problem is over.
        starting = cluster.members.workers(group.name, STARTING_PHASES)
        is_on_trial = any(timer.is_after(one.created_at, group.failed_at) for one in starting)
        missing = 0 if is_on_trial else 1
    # Workers on their way out still hold resources, so they count against caps and quotas.
    held = {name: cluster.members.count(name) for name in cluster.groups}
    room = cluster.spec.room(group.name, beside=held)
    if held[group.name] + missing > group.target:
        allowed = plan.policy.quotas.allowance(cluster, group.name, plan.facts.fleet)
        missing = int(min(missing, allowed.workers - held[group.name]))
    for _ in range(min(missing, room.workers)):
        plan.add_worker(group.name)
