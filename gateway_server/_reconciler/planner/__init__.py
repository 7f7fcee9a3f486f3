"""Every transition of a cluster and its members. No I/O and no clock: only the facts given."""

from ..._model import Cluster, Policy
from .lifecycle import enforce_time_limits, wind_down, write_off
from .members import drive_member, follow_member
from .sizing import size_group
from .turn import Action, Age, Facts, Outcome, Step, Turn

__all__ = ["Action", "Age", "Facts", "Outcome", "Step", "Turn", "plan"]


def plan(draft: Cluster, facts: Facts, policy: Policy) -> Turn:
    """Advance `draft`. The turn's actions may be taken once `draft` is committed."""
    turn = Turn(draft, facts, policy)
    if draft.ended_at is not None:
        return turn
    if draft.is_damaged:
        write_off(turn)
        return turn
    for member in draft.members.values():
        follow_member(turn, member)
    if draft.stop_reason is None:
        enforce_time_limits(turn)
    if draft.stop_reason is not None:
        wind_down(turn)
    elif draft.scheduler is None and not draft.is_held:
        turn.add_member(group=None)
    else:
        for group in draft.groups.values():
            size_group(turn, group)
    for member in draft.members.values():
        drive_member(turn, member)
    turn.forget_old_workers()
    return turn
