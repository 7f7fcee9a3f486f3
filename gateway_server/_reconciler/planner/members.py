"""The life of one member: new, starting, running, perhaps retiring, stopping, ended."""

from dataclasses import replace

from ..._model import (
    JOINED,
    Group,
    Level,
    Loss,
    MemberRecord,
    MemberRole,
    Phase,
    Presence,
    Reason,
    memory_advice,
)
from ..._text import how_it_exited, storable
from ..._units import format_duration, format_size
from ...backends import BackendError, Observation, PermanentError, State
from .actions import REPEAT_STOP_AFTER
from .early import is_too_far_ahead, lacks_route, not_before_scheduler
from .facts import ExplainedExit, LongSilence, Outcome, Step
from .plan import MemberPlan

STABLE_AFTER = 30
"""Seconds of service after which a worker's end says nothing about the next one's chances."""

WARNED_OF_TIME_LIMIT = 1e11
"""The `retire_at` of a primary member whose time limit is near. It cannot retire."""

_ABANDON_AFTER = 3600
_LONGEST_PRIMARY_RETRY = 5
_GONE = (State.EXITED, State.ABSENT)


def follow_member(plan: MemberPlan) -> None:
    """Bring the member's record in line with all that was learned about it."""
    name, facts = plan.member.name, plan.facts
    if outcome := facts.outcomes.get(name):
        _apply_outcome(plan, outcome)
    if plan.member.asked_at is None and plan.member.is_starting and name not in facts.queued:
        plan.update(asked_at=plan.now)
    if plan.member.role is MemberRole.WORKER and not plan.member.is_finishing:
        _apply_presence(plan)
    if seen := facts.observations.get(name):
        _apply_observation(plan, seen)
    if not plan.member.is_finishing and plan.cluster.stop_reason is None:
        if name in plan.cluster.work.hopeless:
            _fail_hopeless(plan)
        else:
            _retire_in_time(plan)
            _enforce_timeouts(plan, seen)


def _apply_outcome(plan: MemberPlan, outcome: Outcome) -> None:
    if outcome.error:
        _apply_error(plan, outcome.step, outcome.error)
    elif outcome.step is Step.START:
        asked_at = plan.member.asked_at or plan.now
        if plan.member.phase is Phase.NEW:
            plan.move(Phase.STARTING, handle=outcome.handle, asked_at=asked_at)
        else:
            plan.update(handle=outcome.handle)
    elif outcome.step is Step.STOP:
        plan.update(stop_sent=True, retry_at=plan.now + REPEAT_STOP_AFTER)
        if outcome.lost_log:
            message = f"{plan.title} was stopped, and its log is lost: {outcome.lost_log}"
            plan.note("log_lost", storable(message), Level.WARNING)
    elif plan.member.phase is Phase.STARTING and plan.cluster.stop_reason is None:
        plan.move(Phase.RUNNING, joined_at=plan.now)
        plan.cluster.running_at = plan.now
        plan.note("cluster_running", "The scheduler is ready.")


def _apply_error(plan: MemberPlan, step: Step, error: BackendError) -> None:
    member = plan.member
    if step is not Step.STOP and not member.is_starting:
        return  # The member has joined or been dismissed since.
    if step is Step.START and isinstance(error, PermanentError):
        _fail(plan, error.code, f"could not be started: {error}", is_permanent=True)
        return
    is_refused = step is Step.STOP and isinstance(error, PermanentError)
    if is_refused and plan.timer.since(member.phase_since) >= _ABANDON_AFTER:
        # Should the backend ever relent, the sweeper finds what is left.
        message = f"{plan.title} could not be stopped and may still be running: {error}"
        plan.note("abandoned", storable(message), Level.ERROR)
        plan.move(Phase.ENDED)
        return
    delay = plan.policy.backoff(member.attempts + 1)
    if member.is_primary and step is not Step.STOP:
        delay = min(delay, _LONGEST_PRIMARY_RETRY)  # Its user is waiting.
    elif step is Step.STOP and member.backend != plan.cluster.backend:
        delay = min(delay, REPEAT_STOP_AFTER)  # Its backend is missed by a cluster that goes on.
    plan.update(attempts=member.attempts + 1, retry_at=plan.now + delay)
    _explain_wait(plan, str(error), Level.WARNING)


def _apply_presence(plan: MemberPlan) -> None:
    presence = plan.member.presence
    if presence is not Presence.AWAY and plan.member.is_starting:
        plan.move(Phase.RUNNING, joined_at=plan.now)
        _group(plan).problem = None
        plan.note("worker_joined", f"{plan.title} joined.")
    if presence is Presence.RETIRING and plan.member.phase is Phase.RUNNING:
        _retire_in_time(plan)  # This notes the cause, if that is a time limit.
        plan.move(Phase.RETIRING)
    elif presence is Presence.RETIRED:
        _release(plan, "worker_retired", "was retired.")


def _apply_observation(plan: MemberPlan, seen: Observation) -> None:
    member = plan.member
    if member.is_finishing:
        if member.phase is Phase.STOPPING and member.stop_sent and seen.state in _GONE:
            plan.move(Phase.ENDED)
    elif seen.state in _GONE:
        if seen.state is State.EXITED or member.phase is not Phase.NEW:
            _apply_exit(plan, seen)
    else:
        if member.phase is Phase.NEW and seen.state is not State.UNKNOWN:
            plan.move(Phase.STARTING)
        if seen.state is State.RUNNING:
            host, retire_at = seen.host or member.host, member.retire_at or seen.retire_at
            if member.launched_at is None:
                plan.update(host=host, retire_at=retire_at, launched_at=plan.now, waiting=None)
            elif (host, retire_at) != (member.host, member.retire_at):
                plan.update(host=host, retire_at=retire_at)
        elif member.is_starting and seen.message:
            _explain_wait(plan, seen.message, Level.INFO)


def _apply_exit(plan: MemberPlan, seen: Observation) -> None:
    member = plan.member
    if member.role.reports_its_end and plan.cluster.stop_reason:
        return  # It exits once it has reported, which may be before it is dismissed.
    is_clean = seen.exit_status == 0 and seen.code is None and not member.is_starting
    if member.phase is Phase.RETIRING and (is_clean or seen.state is State.ABSENT):
        _release(plan, "worker_retired", "was retired.")
    elif is_clean and member.role is MemberRole.SCHEDULER:
        reason = Reason("scheduler_closed", "The scheduler was shut down.", member=member.id)
        plan.cluster.stop(plan.now, reason)
        plan.dismiss(reason)
    elif is_clean and member.role is MemberRole.WORKER and not plan.facts.agent_connected:
        _release(plan, "worker_closed", "closed.")  # Most likely its scheduler closed first.
    elif lacks_route(plan, seen):
        sentence = (
            "cannot reach the gateway, and is replaced by one that need not. "
            "If a firewall is in between, an admin can turn parallel_start off."
        )
        _release(plan, "worker_cancelled", sentence, Level.WARNING)
    else:
        cause = seen.cause if isinstance(seen, ExplainedExit) else None
        code = seen.code or f"{member.role}_exited"
        _fail(plan, code, _exit_in_words(plan, seen), seen.exit_status, cause=cause)


def _exit_in_words(plan: MemberPlan, seen: Observation) -> str:
    cluster, member = plan.cluster, plan.member
    tasks = cluster.work.interrupted.get(member.name)
    doing = f" while it ran {tasks}" if tasks else ""
    if seen.code != "out_of_memory":
        return f"{_how_it_ended(member, seen)}{doing}. {seen.message or ''}".strip()
    limit = format_size(cluster.spec.member(member.group).resources.memory)
    if member.role is MemberRole.WORKER:
        advice = memory_advice(cluster)
    else:
        setting = "driver" if member.role is MemberRole.DRIVER else "scheduler"
        advice = f"It needs a larger {setting}_memory."
    words = [f"ran out of its {limit} of memory{doing}.", seen.message, advice]
    return " ".join(filter(None, words))


def _how_it_ended(member: MemberRecord, seen: Observation) -> str:
    if seen.exit_status is None:
        if not seen.message:
            return "has vanished from its backend"
        return "could not start" if member.is_starting else "was lost"
    return how_it_exited(seen.exit_status)


def _retire_in_time(plan: MemberPlan) -> None:
    """A retiring worker no longer counts, so its replacement starts while it hands over."""
    member = plan.member
    if member.phase is not Phase.RUNNING or not member.retire_at:
        return
    # The backend names a time of day, so here alone the wall clock decides.
    if not plan.timer.is_over(member.retire_at - plan.now):
        return
    if member.role is MemberRole.WORKER:
        plan.move(Phase.RETIRING, retire_at=plan.now)
        plan.note("time_limit", f"{plan.title} is near its time limit, and retires.")
    else:
        plan.update(retire_at=WARNED_OF_TIME_LIMIT)
        message = "The scheduler is near its time limit. The cluster will end with it."
        plan.note("time_limit", message, Level.WARNING)


def _enforce_timeouts(plan: MemberPlan, seen: Observation | None) -> None:
    member, policy = plan.member, plan.policy

    def give_up(since: float | None, timeout: float, code: str, failed_to: str) -> None:
        if code == "start_timeout":
            timeout += max(plan.cluster.time_for_software, policy.time_for_software)
        if since is not None and plan.timer.timed_out(since, timeout):
            sentence = f"did not {failed_to} within {format_duration(timeout)}."
            crash = plan.cluster.work.last_crash(member.name)
            cause = crash.message if crash and code == "worker_lost" else None
            _fail(plan, code, f"{sentence} {member.waiting or ''}", cause=cause)

    if member.is_primary:
        if member.is_starting:
            give_up(member.asked_at, policy.cluster_start_timeout, "start_timeout", "start")
    elif plan.cluster.running_at is None:
        if is_too_far_ahead(plan):
            _release(plan, "worker_cancelled", "makes way for the scheduler, and follows it later.")
    # A worker is judged only while both its backend and its scheduler can speak for it.
    elif seen is None or not plan.facts.agent_connected:
        return
    elif seen.state is State.UNKNOWN:
        if isinstance(seen, LongSilence) and member.backend != plan.cluster.backend:
            _give_up_with_backend(plan, seen)
    elif member.phase is Phase.NEW:
        since = not_before_scheduler(plan, member.asked_at)
        give_up(since, policy.worker_start_timeout, "start_timeout", "start")
    elif member.phase is Phase.STARTING:
        since = not_before_scheduler(plan, member.launched_at)
        give_up(since, policy.worker_start_timeout, "start_timeout", "join its scheduler")
    elif member.phase is Phase.RUNNING and member.presence is Presence.AWAY:
        give_up(member.presence_since, policy.worker_start_timeout, "worker_lost", "reconnect")
    elif (
        member.phase is Phase.RETIRING
        and _must_leave(plan)
        and plan.timer.timed_out(member.phase_since, policy.worker_retire_timeout)
    ):
        stop_unretired(plan)


def _give_up_with_backend(plan: MemberPlan, seen: Observation) -> None:
    """A guest that neither its scheduler nor its backend can see is of no use, dead or not.

    It is dismissed, so that its group can turn elsewhere. It ends only once its backend says so.
    """
    member = plan.member
    if member.launched_at is None or member.presence is not Presence.AWAY:
        return
    since = member.launched_at if member.is_starting else member.presence_since
    if plan.timer.timed_out(since, plan.policy.overflow_timeout):
        sentence = f"is out of reach, and its backend {member.backend} does not answer."
        _fail(plan, "backend_lost", f"{sentence} {seen.message or ''}")


def _must_leave(plan: MemberPlan) -> bool:
    """Return whether the retire timeout applies. Adapting waits for tasks however long."""
    worker = plan.member
    is_at_limit = worker.retire_at is not None and worker.retire_at <= worker.phase_since
    return is_at_limit or not _group(plan).adaptive


def stop_unretired(plan: MemberPlan) -> None:
    limit = format_duration(plan.policy.worker_retire_timeout)
    sentence = f"did not hand over its work within {limit}, and is being stopped regardless."
    _release(plan, "retire_timeout", sentence, Level.WARNING)


def _release(plan: MemberPlan, code: str, sentence: str, level: Level = Level.INFO) -> None:
    """Dismiss a worker that has not failed."""
    reason = Reason(code, f"{plan.title} {sentence}", member=plan.member.id)
    plan.note(code, reason.message, level)
    plan.dismiss(reason)


def _fail(
    plan: MemberPlan,
    code: str,
    sentence: str,
    exit_status: int | None = None,
    *,
    cause: str | None = None,
    is_permanent: bool = False,
) -> None:
    message = storable(f"{cause or ''} {plan.title} {sentence}".strip())
    reason = Reason(code, message, True, plan.member.id, exit_status)
    cluster, member = plan.cluster, plan.member
    if member.is_primary:
        cluster.stop(plan.now, reason)
    elif cluster.stop_reason is None:
        plan.note(code, message, Level.WARNING)
        if member.backend != JOINED:  # One machine's failure says nothing of the next one.
            _count_failure(plan, reason, is_permanent)
        # A worker that a client retires or closes exits with 0, which is no news to that client.
        if member.joined_at is not None and exit_status != 0:
            cluster.work = replace(cluster.work, loss=Loss(member.name, code, message))
    plan.dismiss(reason)


def _fail_hopeless(plan: MemberPlan) -> None:
    """Its nanny would restart its process for ever, and it would look like a worker that runs."""
    name = plan.member.name
    crash = next(one for one in plan.cluster.work.crashes if one.is_hopeless and one.member == name)
    _fail(plan, crash.code, "is given up.", cause=crash.message)


def _count_failure(plan: MemberPlan, reason: Reason, is_permanent: bool) -> None:
    worker, group = plan.member, _group(plan)
    if worker.joined_at is None or worker.name in plan.cluster.work.hopeless:
        group.problem = reason
    elif plan.timer.since(worker.joined_at) >= STABLE_AFTER:
        return
    # Workers that were launched together and fail together are one attempt.
    if plan.timer.is_after(worker.created_at, group.failed_at):
        group.failures += 1
        group.failed_at = plan.now
    if is_permanent:
        group.failures = max(group.failures, plan.policy.worker_start_failure_limit)


def _explain_wait(plan: MemberPlan, why: str, level: Level) -> None:
    if (why := storable(why)) != plan.member.waiting:
        plan.update(waiting=why)
        plan.note("waiting", f"{plan.title} is waiting: {why}", level)


def _group(plan: MemberPlan) -> Group:
    return plan.cluster.groups[str(plan.member.group)]
