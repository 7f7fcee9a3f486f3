"""Every transition of a cluster and its members. No I/O and no clock: only the facts given."""

from collections.abc import Callable

from ..._model import Cluster, Policy, oldest_first
from .actions import next_action
from .agenda import Agenda
from .coming_stop import warn_of_stop
from .facts import Action, Age, ExplainedExit, Facts, LongSilence, Outcome, Step
from .lifecycle import drop_old_workers, enforce_time_limits, wind_down, write_off
from .members import follow_member
from .plan import Plan
from .sizing import size_group

__all__ = [
    "Action",
    "Age",
    "Agenda",
    "ExplainedExit",
    "Facts",
    "LongSilence",
    "Outcome",
    "Plan",
    "Step",
    "make_plan",
]


def make_plan(draft: Cluster, facts: Facts, policy_of: Callable[[str], Policy]) -> Plan:
    """Advance `draft`. The plan's actions may be taken once `draft` is committed.

    `policy_of` takes the name of a backend.
    """
    plan = Plan(draft, facts, policy_of)
    if draft.ended_at is not None:
        return plan
    if draft.is_damaged:
        write_off(plan)
        return plan
    for member in oldest_first(filter(None, map(draft.members.get, facts.due))):
        follow_member(plan.for_member(member))
    if draft.stop_reason is None:
        enforce_time_limits(plan)
    if draft.stop_reason is not None:
        wind_down(plan)
    elif draft.is_in_line:
        return plan
    elif draft.primary is None and not draft.is_held:
        plan.add_primary()
    else:
        warn_of_stop(plan)
        for chain in draft.spec.chains.values():
            size_group(plan, [draft.groups[part] for part in chain])
    plan.actions = list(filter(None, map(next_action, plan.members.values())))
    drop_old_workers(plan)
    return plan
