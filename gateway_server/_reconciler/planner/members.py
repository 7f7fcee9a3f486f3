"""The life of one member: new, starting, running, perhaps retiring, stopping, ended."""

from ..._model import Level, MemberRecord, Phase, Presence, Reason
from ..._text import how_it_exited, storable
from ..._units import format_duration
from ...backends import BackendError, Observation, PermanentError, Role, State
from .turn import Action, Outcome, Step, Turn

STABLE_AFTER = 30
"""Seconds of service after which a worker's end says nothing about the next one's chances."""

_REPEAT_STOP_AFTER = 30
_ABANDON_AFTER = 3600
_NEVER = 1e11
_LONGEST_SCHEDULER_RETRY = 5
_GONE = (State.EXITED, State.ABSENT)


def follow_member(turn: Turn, member: MemberRecord) -> None:
    """Take in all that was learned about the member."""
    if outcome := turn.facts.outcomes.get(member.name):
        _take_outcome(turn, member, outcome)
    if member.asked_at is None and member.is_starting and member.name not in turn.facts.queued:
        member.asked_at = turn.now
    if member.role is Role.WORKER and not member.is_finishing:
        _take_presence(turn, member)
    if seen := turn.facts.observations.get(member.name):
        _take_observation(turn, member, seen)
    if not member.is_finishing and turn.cluster.stop_reason is None:
        _retire_in_time(turn, member)
        _enforce_timeouts(turn, member, seen)


def drive_member(turn: Turn, member: MemberRecord) -> None:
    """Ask for the member's next action, if it needs one."""
    if member.name in turn.facts.busy:
        return
    if (step := _next_step(turn, member)) and _may_try(turn, member):
        turn.actions.append(Action(step, member.name))
        if step is Step.START and not member.attempts:
            member.asked_at = None  # It joins the queue, perhaps again after a crash.


def _may_try(turn: Turn, member: MemberRecord) -> bool:
    if turn.is_over(member.retry_at - turn.now):
        return True
    # The clock may have been set back since the retry was planned.
    longest = max(turn.policy.backoff(member.attempts), _REPEAT_STOP_AFTER)
    return turn.has_lasted(member.retry_at, longest)


def _next_step(turn: Turn, member: MemberRecord) -> Step | None:
    cluster, is_scheduler = turn.cluster, member.role is Role.SCHEDULER
    if member.phase is Phase.NEW:
        # An earlier attempt may have launched it, so look before launching again.
        seen = turn.facts.observations.get(member.name)
        if member.name in turn.just_named or (seen and seen.state is State.ABSENT):
            return Step.START
    elif member.phase is Phase.STARTING:
        if is_scheduler and member.host and cluster.scheduler_port:
            return Step.PROBE
    # Stopping the scheduler releases the whole cluster, and the workers' logs with it.
    elif member.phase is Phase.STOPPING and (
        not is_scheduler or all(worker.stop_sent or worker.attempts for worker in cluster.workers())
    ):
        return Step.STOP
    return None


def _take_outcome(turn: Turn, member: MemberRecord, outcome: Outcome) -> None:
    if outcome.error:
        _take_error(turn, member, outcome.step, outcome.error)
    elif outcome.step is Step.START:
        member.handle = outcome.handle
        if member.phase is Phase.NEW:
            turn.move(member, Phase.STARTING)
    elif outcome.step is Step.STOP:
        member.stop_sent, member.retry_at = True, turn.now + _REPEAT_STOP_AFTER
        if outcome.lost_log:
            message = f"{_title(member)} was stopped, and its log is lost: {outcome.lost_log}"
            turn.note("log_lost", storable(message), member, Level.WARNING)
    elif member.phase is Phase.STARTING and turn.cluster.stop_reason is None:
        turn.move(member, Phase.RUNNING)
        member.joined_at = turn.cluster.running_at = turn.now
        turn.note("cluster_running", "The scheduler is ready.", member)


def _take_error(turn: Turn, member: MemberRecord, step: Step, error: BackendError) -> None:
    if step is not Step.STOP and not member.is_starting:
        return  # It has joined or been dismissed since.
    if step is Step.START and isinstance(error, PermanentError):
        _fail(turn, member, error.code, f"could not be started: {error}", is_hopeless=True)
        return
    is_refused = step is Step.STOP and isinstance(error, PermanentError)
    if is_refused and turn.since(member.phase_since) >= _ABANDON_AFTER:
        # Should the backend ever relent, the sweeper finds what is left.
        message = f"{_title(member)} could not be stopped and may still be running: {error}"
        turn.note("abandoned", storable(message), member, Level.ERROR)
        turn.move(member, Phase.ENDED)
        return
    member.attempts += 1
    delay = turn.policy.backoff(member.attempts)
    if member.role is Role.SCHEDULER and step is not Step.STOP:
        delay = min(delay, _LONGEST_SCHEDULER_RETRY)  # Its user is waiting.
    member.retry_at = turn.now + delay
    _explain_wait(turn, member, str(error), Level.WARNING)


def _take_presence(turn: Turn, worker: MemberRecord) -> None:
    if worker.presence is not Presence.AWAY and worker.is_starting:
        turn.move(worker, Phase.RUNNING)
        worker.joined_at = turn.now
        turn.cluster.groups[str(worker.group)].problem = None
        turn.note("worker_joined", f"{_title(worker)} joined.", worker)
    if worker.presence is Presence.RETIRING and worker.phase is Phase.RUNNING:
        _retire_in_time(turn, worker)  # It notes the cause, if that is a time limit.
        turn.move(worker, Phase.RETIRING)
    elif worker.presence is Presence.RETIRED:
        _release(turn, worker, "worker_retired", "was retired.")


def _take_observation(turn: Turn, member: MemberRecord, seen: Observation) -> None:
    if member.is_finishing:
        if member.phase is Phase.STOPPING and member.stop_sent and seen.state in _GONE:
            turn.move(member, Phase.ENDED)
    elif seen.state in _GONE:
        if seen.state is State.EXITED or member.phase is not Phase.NEW:
            _take_exit(turn, member, seen)
    else:
        if member.phase is Phase.NEW and seen.state is not State.UNKNOWN:
            turn.move(member, Phase.STARTING)
        if seen.state is State.RUNNING:
            member.host = seen.host or member.host
            member.retire_at = member.retire_at or seen.retire_at
            if member.launched_at is None:
                member.launched_at, member.waiting = turn.now, None
        elif member.is_starting and seen.message:
            _explain_wait(turn, member, seen.message, Level.INFO)


def _take_exit(turn: Turn, member: MemberRecord, seen: Observation) -> None:
    if member.kind == "driver" and turn.cluster.stop_reason:
        return  # It exits once it has reported, which may be before it is dismissed.
    is_clean = seen.exit_status == 0 and seen.code is None and not member.is_starting
    if member.phase is Phase.RETIRING and (is_clean or seen.state is State.ABSENT):
        _release(turn, member, "worker_retired", "was retired.")
    elif is_clean and member.kind == "scheduler":
        reason = Reason("scheduler_closed", "The scheduler was shut down.", member=member.name)
        turn.cluster.stop(turn.now, reason)
        turn.dismiss(member, reason)
    elif is_clean and member.kind == "worker" and not turn.agent_connected:
        _release(turn, member, "worker_closed", "closed.")  # As its scheduler did, most likely.
    else:
        sentence = f"{_how_it_ended(member, seen)}. {seen.message or ''}".strip()
        _fail(turn, member, seen.code or f"{member.kind}_exited", sentence, seen.exit_status)


def _how_it_ended(member: MemberRecord, seen: Observation) -> str:
    if seen.exit_status is None:
        if not seen.message:
            return "has vanished from its backend"
        return "could not start" if member.is_starting else "was lost"
    return how_it_exited(seen.exit_status)


def _retire_in_time(turn: Turn, member: MemberRecord) -> None:
    """From here on it no longer counts, so its replacement starts while it hands over."""
    if member.phase is not Phase.RUNNING or not member.retire_at:
        return
    # The backend names a time of day, so here alone the wall clock decides.
    if not turn.is_over(member.retire_at - turn.now):
        return
    if member.role is Role.WORKER:
        turn.move(member, Phase.RETIRING)
        member.retire_at = turn.now
        turn.note("time_limit", f"{_title(member)} is near its time limit, and retires.", member)
    else:
        member.retire_at = _NEVER
        message = "The scheduler is near its time limit. The cluster will end with it."
        turn.note("time_limit", message, member, Level.WARNING)


def _enforce_timeouts(turn: Turn, member: MemberRecord, seen: Observation | None) -> None:
    policy = turn.policy

    def give_up(since: float | None, timeout: float, code: str, failed_to: str) -> None:
        if since is not None and turn.timed_out(since, timeout):
            sentence = f"did not {failed_to} within {format_duration(timeout)}."
            _fail(turn, member, code, f"{sentence} {member.waiting or ''}".strip())

    if member.role is Role.SCHEDULER:
        if member.is_starting:
            give_up(member.asked_at, policy.cluster_start_timeout, "start_timeout", "start")
    # A worker is judged only while both its backend and its scheduler can speak for it.
    elif seen is None or seen.state is State.UNKNOWN or not turn.agent_connected:
        return
    elif member.phase is Phase.NEW:
        give_up(member.asked_at, policy.worker_start_timeout, "start_timeout", "start")
    elif member.phase is Phase.STARTING:
        give_up(
            member.launched_at, policy.worker_start_timeout, "start_timeout", "join its scheduler"
        )
    elif member.phase is Phase.RUNNING and member.presence is Presence.AWAY:
        give_up(member.presence_since, policy.worker_start_timeout, "worker_lost", "reconnect")
    elif (
        member.phase is Phase.RETIRING
        and _must_leave(turn, member)
        and turn.timed_out(member.phase_since, policy.worker_retire_timeout)
    ):
        stop_unretired(turn, member)


def _must_leave(turn: Turn, worker: MemberRecord) -> bool:
    """Adapting waits for a worker's tasks however long they take. A time limit does not."""
    is_at_limit = worker.retire_at is not None and worker.retire_at <= worker.phase_since
    return is_at_limit or not turn.cluster.groups[str(worker.group)].adaptive


def stop_unretired(turn: Turn, worker: MemberRecord) -> None:
    limit = format_duration(turn.policy.worker_retire_timeout)
    sentence = f"did not hand over its work within {limit}, and is being stopped regardless."
    _release(turn, worker, "retire_timeout", sentence, Level.WARNING)


def _release(
    turn: Turn, worker: MemberRecord, code: str, sentence: str, level: Level = Level.INFO
) -> None:
    reason = Reason(code, f"{_title(worker)} {sentence}", member=worker.name)
    turn.note(code, reason.message, worker, level)
    turn.dismiss(worker, reason)


def _fail(
    turn: Turn,
    member: MemberRecord,
    code: str,
    sentence: str,
    exit_status: int | None = None,
    *,
    is_hopeless: bool = False,
) -> None:
    reason = Reason(code, storable(f"{_title(member)} {sentence}"), True, member.name, exit_status)
    if member.role is Role.SCHEDULER:
        turn.cluster.stop(turn.now, reason)
    elif turn.cluster.stop_reason is None:
        turn.note(code, reason.message, member, Level.WARNING)
        _count_failure(turn, member, reason, is_hopeless)
    turn.dismiss(member, reason)


def _count_failure(turn: Turn, worker: MemberRecord, reason: Reason, is_hopeless: bool) -> None:
    group = turn.cluster.groups[str(worker.group)]
    if worker.joined_at is None:
        group.problem = reason
    elif turn.since(worker.joined_at) >= STABLE_AFTER:
        return
    # Workers that were launched together and fail together are one attempt.
    if turn.is_after(worker.created_at, group.failed_at):
        group.failures += 1
        group.failed_at = turn.now
    if is_hopeless:
        group.failures = max(group.failures, turn.policy.worker_start_failure_limit)


def _explain_wait(turn: Turn, member: MemberRecord, why: str, level: Level) -> None:
    if (why := storable(why)) != member.waiting:
        member.waiting = why
        turn.note("waiting", f"{_title(member)} is waiting: {why}", member, level)


def _title(member: MemberRecord) -> str:
    return f"The {member.kind}" if member.role is Role.SCHEDULER else member.short_name.capitalize()
