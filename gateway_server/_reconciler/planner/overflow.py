"""Moves the missing workers of a group to another of its backends when one cannot start them."""

from ..._model import STARTING_PHASES, Group, Level, Phase, Reason, grow
from ..._text import counted
from ..._units import format_duration
from .early import not_before_scheduler
from .plan import Plan

_LOOK_FOR_ROOM_EVERY = 5


def overflow(plan: Plan, chain: list[Group]) -> None:
    _keep_what_runs(plan, chain)
    if not any(_missing(plan, part) > 0 for part in chain):
        return
    faults = {part.name: _fault(plan, part) for part in chain}
    troubles = {part.name: faults[part.name] or _long_queue(plan, part) for part in chain}
    for position, part in enumerate(chain):
        if (missing := _missing(plan, part)) > 0 and (trouble := troubles[part.name]):
            # A queue is left only for a later backend, or workers would go round in circles.
            others = chain[position + 1 :] + (chain[:position] if faults[part.name] else [])
            _move(plan, part, missing, [o.name for o in others if not troubles[o.name]], trouble)


def _keep_what_runs(plan: Plan, chain: list[Group]) -> None:
    """Start no worker on one backend while one that would do is surplus on another.

    That comes about when a group shrinks while workers start, or the last backend's are busy.
    """
    count = plan.cluster.members.count
    for full in chain:
        for short in chain:
            surplus = count(full.name, [Phase.RUNNING]) - full.target
            if (moved := min(surplus, short.target - count(short.name, [Phase.RUNNING]))) > 0:
                full.target, short.target = full.target + moved, short.target - moved


def _missing(plan: Plan, part: Group) -> int:
    """Return how many of the part's workers its backend does not run."""
    members = plan.cluster.members
    launched = [one for one in members.workers(part.name, STARTING_PHASES) if one.launched_at]
    return part.target - members.count(part.name, [Phase.RUNNING]) - len(launched)


def _fault(plan: Plan, part: Group) -> str | None:
    """Say why the part's backend can start no worker, if that is so."""
    policy = plan.policy_for(part.name)
    if plan.cluster.backend_of(part.name) in plan.facts.fleet.drains:
        return "is being drained."
    # A backend that has failed gets another chance after the longest back-off.
    if part.problem and not plan.timer.has_lasted(part.failed_at, policy.backoff_max_delay):
        return f"fails. {part.problem.message}"
    # Workers that cannot be stopped may fill the part's room, so that no start is even tried.
    for worker in plan.cluster.members.workers(part.name, [Phase.STOPPING]):
        if worker.stop_sent or not worker.attempts:
            continue
        is_lost = worker.reason is not None and worker.reason.code == "backend_lost"
        if is_lost or plan.timer.timed_out(worker.phase_since, policy.overflow_timeout):
            return f"does not answer. {worker.waiting or ''}".strip()
    return None


def _long_queue(plan: Plan, part: Group) -> str | None:
    limit = plan.policy_for(part.name).overflow_timeout
    for worker in plan.cluster.members.workers(part.name, STARTING_PHASES):
        if worker.launched_at or (since := not_before_scheduler(plan, worker.asked_at)) is None:
            continue
        if plan.timer.timed_out(since, limit):
            waited = f"has not started a worker within {format_duration(limit)}."
            return f"{waited} {worker.waiting or ''}".strip()
    return None


def _move(plan: Plan, part: Group, missing: int, others: list[str], trouble: str) -> None:
    """Workers that never ran or are lost do not count, or a full quota would block their move."""
    cluster, trial = plan.cluster, plan.cluster.draft()
    trial.groups[part.name].target -= missing
    for worker in cluster.members.workers(part.name, (*STARTING_PHASES, Phase.STOPPING)):
        if worker.is_finishing or not worker.launched_at:
            trial.members.remove(worker.name)
    grow(trial, others, missing, plan.policy.quotas, plan.facts.fleet)
    gains = {name: trial.groups[name].target - cluster.groups[name].target for name in others}
    if (moved := sum(gains.values())) < missing:
        plan.timer.wake_after(_LOOK_FOR_ROOM_EVERY)  # Nothing says when another cluster makes room.
    if not moved:
        return
    part.target -= moved
    for name, gain in gains.items():
        cluster.groups[name].target += gain
    queued = [one for one in cluster.workers(part.name, STARTING_PHASES) if not one.launched_at]
    for worker in queued[missing - moved :]:
        plan.for_member(worker).dismiss(Reason("worker_cancelled", "It moved to another backend."))
    takers = " and ".join(cluster.backend_of(name) for name, gain in gains.items() if gain)
    message = (
        f"Asking {takers} for {counted(moved, 'worker')} of {cluster.spec.shown_name(part.name)}, "
        f"since {cluster.backend_of(part.name)} {trouble}"
    )
    plan.note("overflow", message, Level.WARNING)
