"""When a whole cluster ends, and in what order."""

from ..._model import Phase, Reason
from ..._units import format_duration
from ...backends import State
from .turn import Turn

_LOOK_FOR_JOBS_EVERY = 60


def enforce_time_limits(turn: Turn) -> None:
    if reason := _outlived(turn) or _abandoned(turn) or _idle(turn) or _out_of_touch(turn):
        turn.cluster.stop(turn.now, reason)


def _outlived(turn: Turn) -> Reason | None:
    limit = turn.cluster.spec.max_lifetime
    if limit and turn.has_lasted(turn.cluster.created_at, limit):
        subject = "driver" if turn.cluster.drives else "cluster"
        message = f"The {subject} reached its maximum lifetime of {format_duration(limit)}."
        return Reason("max_lifetime", message)
    return None


def _abandoned(turn: Turn) -> Reason | None:
    renewed_at, limit = turn.cluster.lease_renewed_at, turn.policy.lease_timeout
    if renewed_at is not None and turn.timed_out(renewed_at, limit):
        message = f"The client that held the cluster was silent for {format_duration(limit)}."
        return Reason("lease_expired", message)
    return None


def _idle(turn: Turn) -> Reason | None:
    idle_since, limit = turn.cluster.idle_since, turn.cluster.spec.idle_timeout
    # Without the agent, the last word on idleness may be out of date.
    if not (limit and idle_since and turn.agent_connected and turn.has_lasted(idle_since, limit)):
        return None
    if any(other.drives == turn.cluster.name for other in turn.facts.around.clusters()):
        turn.is_over(min(limit, _LOOK_FOR_JOBS_EVERY))
        return None
    return Reason("idle_timeout", f"The cluster was idle for {format_duration(limit)}.")


def _out_of_touch(turn: Turn) -> Reason | None:
    cluster, away_for = turn.cluster, turn.facts.agent_away_for
    limit = 0 if cluster.drives else turn.policy.cluster_heartbeat_timeout  # A driver has no link.
    seen = turn.facts.observations.get(cluster.scheduler_name)
    runs = cluster.running_at is not None and seen is not None and seen.state is State.RUNNING
    if limit and runs and away_for is not None and turn.is_over(limit - away_for):
        message = f"The scheduler runs, but has not answered for {format_duration(limit)}."
        return Reason("scheduler_unresponsive", message, True, cluster.scheduler_name)
    return None


def wind_down(turn: Turn) -> None:
    cluster = turn.cluster
    for member in cluster.members.values():
        if not member.is_finishing:
            turn.dismiss(member, Reason("cluster_stopped", "The cluster was stopped."))
    if all(member.phase is Phase.ENDED for member in cluster.members.values()):
        cluster.ended_at = turn.now
        turn.note("cluster_ended", f"The {'driver' if cluster.drives else 'cluster'} has ended.")


def write_off(turn: Turn) -> None:
    """A damaged record lacks what a backend needs, so the sweeper must stop its members."""
    if turn.cluster.stop_reason:
        for member in turn.cluster.members.values():
            if member.phase is not Phase.ENDED:
                turn.move(member, Phase.ENDED)
        wind_down(turn)
