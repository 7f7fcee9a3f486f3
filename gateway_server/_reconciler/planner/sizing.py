"""How many workers a group should have, and getting it there."""

from ..._model import Allowance, Group, Level, MemberRecord, Phase, Reason
from .members import STABLE_AFTER, stop_unretired
from .turn import Turn

_QUIET_PERIODS_BEFORE_SHRINKING = 3


def size_group(turn: Turn, group: Group) -> None:
    if group.adaptive:
        _follow_demand(turn, group)
    workers = turn.cluster.workers(group.name)
    running = [worker for worker in workers if worker.phase is Phase.RUNNING]
    starting = [worker for worker in workers if worker.is_starting]
    _forgive_failures(turn, group, running)
    wanted_starting = max(group.target - len(running), 0)
    # Those that are still queued have cost nothing yet.
    starting.sort(key=lambda worker: worker.launched_at is None)
    # While the agent is away, one of them may have joined and taken a task.
    if turn.agent_connected or not group.adaptive:
        for worker in starting[wanted_starting:]:
            turn.dismiss(worker, Reason("worker_cancelled", "It was no longer needed."))
    # Only the agent knows which workers can be spared, so adapting leaves the choice to it.
    _await_retirement(turn, group, [] if group.adaptive else running[group.target :])
    _launch(turn, group, wanted_starting - len(starting), starting)


def _follow_demand(turn: Turn, group: Group) -> None:
    demand = group.demand if turn.agent_connected and group.demand is not None else group.target
    needed = min(max(demand, group.minimum), group.maximum)
    needed = _within_limits(turn, group, needed)
    if needed < group.target:
        group.low_demand_since = group.low_demand_since or turn.now
        quiet = _QUIET_PERIODS_BEFORE_SHRINKING * turn.cluster.spec.adaptive_period
        if not turn.timed_out(group.low_demand_since, quiet):
            return
    group.low_demand_since = None
    if needed != group.target:
        group.target = needed
        turn.note("adapted", f"Adapting to the load: {turn.cluster.in_words(group.name, needed)}.")


def _within_limits(turn: Turn, group: Group, needed: int) -> int:
    if needed > group.target and needed > (allowed := _room_to_grow(turn, group)).workers:
        if group.limited is None:
            turn.note(
                "limited", f"The load asks for more workers. {allowed.why}", None, Level.WARNING
            )
        group.limited = allowed.why
        # Nothing wakes this cluster when another one makes room.
        turn.is_over(turn.cluster.spec.adaptive_period)
        return int(allowed.workers)
    group.limited = None
    return needed


def _room_to_grow(turn: Turn, group: Group) -> Allowance:
    room = turn.cluster.room(group.name)
    why = f"With the other groups, the cluster is at its cap of {room.cap}."
    return min(_allowance(turn, group), Allowance(max(room.workers, group.target), why))


def _allowance(turn: Turn, group: Group) -> Allowance:
    return turn.policy.quotas.allowance(turn.cluster, group.name, turn.facts.around)


def _forgive_failures(turn: Turn, group: Group, running: list[MemberRecord]) -> None:
    joins = (worker.joined_at for worker in running if worker.joined_at)
    if group.failures and any(
        turn.is_after(joined_at, group.failed_at) and turn.has_lasted(joined_at, STABLE_AFTER)
        for joined_at in joins
    ):
        group.failures = 0


def _await_retirement(turn: Turn, group: Group, surplus: list[MemberRecord]) -> None:
    """The agent picks the cheapest workers to retire. If it picks none, the newest go."""
    group.surplus_since = (group.surplus_since or turn.now) if surplus else None
    if group.surplus_since and turn.timed_out(
        group.surplus_since, turn.policy.worker_retire_timeout
    ):
        for worker in surplus:
            stop_unretired(turn, worker)
        group.surplus_since = None


def _launch(turn: Turn, group: Group, missing: int, starting: list[MemberRecord]) -> None:
    cluster = turn.cluster
    if missing <= 0 or cluster.running_at is None or not turn.agent_connected:
        return
    if group.failures and not turn.has_lasted(group.failed_at, turn.policy.backoff(group.failures)):
        return
    if group.problem:
        # One trial at a time shows whether the trouble is over.
        is_on_trial = any(turn.is_after(w.created_at, group.failed_at) for w in starting)
        missing = 0 if is_on_trial else 1
    # Workers on their way out still hold resources, so they count against caps and quotas.
    room = cluster.spec.room(group.name, beside=(str(w.group) for w in cluster.workers()))
    if (held := len(cluster.workers(group.name))) + missing > group.target:
        missing = int(min(missing, _allowance(turn, group).workers - held))
    for _ in range(min(missing, room.workers)):
        turn.add_member(group.name)
