"""Every transition of a job. It waits, has attempts one after another, and ends."""

from dataclasses import replace

from ..._model import (
    DAMAGED_JOB,
    DONE,
    SKIPPED,
    Attempt,
    Claims,
    Cluster,
    FleetView,
    Job,
    JobStatus,
    Level,
    OwnCluster,
    Policy,
    QuotaRules,
    Reason,
    Right,
    SecretValue,
    Status,
    set_target,
    with_heard,
)
from ..._units import format_duration
from ...models import User

# A driver enforces its own time limit. One that has not done so after this many seconds is stopped.
OVERTIME = 30
# Sending outputs comes on top of that.
TIME_FOR_OUTPUTS = 3600
ON_PURPOSE = ("requested", "stopped_by_admin", "gateway_shutdown", "replaced", SKIPPED)
# Another attempt would fail in the same way. Of other failures, only the driver can tell that.
HOPELESS = (
    *("result_too_large", "storage_full", "outputs_lost"),
    *("cluster_ended", "forbidden", DAMAGED_JOB.code),
    *("no_account", "backend_removed", "engine_removed"),
)
_NOT_RETRIED = "It is not retried, since it would fail in the same way."

# Before an attempt


def reason_to_end(job: Job, needed: list[Job], existing: Cluster | None) -> Reason | None:
    """Return why the job must end without another attempt."""
    if job.stop_reason:
        return job.stop_reason
    if job.is_damaged or (existing and existing.is_damaged):
        return DAMAGED_JOB
    if reason := _unmet_condition(job, needed):
        return reason
    if not isinstance(job.spec.cluster, str):
        return None
    if existing is None or existing.stop_reason:
        return _cluster_ended(existing)
    return _forbidden(job, existing)


def _unmet_condition(job: Job, needed: list[Job]) -> Reason | None:
    if job.spec.run_if == "always":
        return None
    if job.spec.run_if == "failed":
        may_yet_run = any(one.ended_at is None or one.status is JobStatus.FAILED for one in needed)
        return None if may_yet_run else Reason(SKIPPED, "It runs only after a failure.")
    for other in needed:
        if other.reason and other.reason.code == SKIPPED:
            return Reason(SKIPPED, f"The job {other.id!r}, which it needs, was skipped.")
        if other.reason and other.status is not JobStatus.DONE:
            verb = "failed" if other.status is JobStatus.FAILED else "was stopped"
            message = f"The job {other.id!r}, which it needs, {verb}. {other.reason.message}"
            return Reason("dependency_failed", message[:2000], True)
    return None


def pause_left(job: Job, now: float) -> float:
    """Return the seconds until the next attempt. Setting the clock back does not add to them."""
    last_end = max(filter(None, (attempt.ended_at for attempt in job.attempts)), default=None)
    return job.retry_at - max(now, last_end) if last_end else 0


def reason_to_wait(job: Job, needed: list[Job], is_pausing: bool) -> str | None:
    """Return what the next attempt waits for, apart from room."""
    if unfinished := [other.id for other in needed if other.ended_at is None]:
        more = f" and {len(unfinished) - 1} more" if len(unfinished) > 1 else ""
        return f"It needs the job {unfinished[0]!r}{more}."
    if is_pausing and (last := job.attempts[-1]).reason and last.ended_at:
        pause = format_duration(job.retry_at - last.ended_at)
        return f"Attempt {len(job.attempts) + 1} follows after {pause}. {last.reason.message}"
    return None


def new_run(
    job: Job, existing: Cluster | None, secrets: tuple[SecretValue, ...], now: float
) -> tuple[Cluster, Cluster | None]:
    """Return the next attempt's run and its cluster, which is `existing` or else a new one."""
    attempt, asked = job.next_attempt(now), job.spec.cluster
    cluster = _new_cluster(job, asked, attempt) if isinstance(asked, OwnCluster) else existing
    credentials = cluster.credentials.for_driver() if cluster else None
    run = job.spec.driver.build(attempt.run, job.owner, job.owner_groups, now, credentials)
    run.job, run.driver_of, run.secrets = job.id, cluster.name if cluster else "", secrets
    run.tags = job.spec.tags
    if cluster is None:
        run.give_software(job.spec.software)
        return run, None
    run.is_held = True
    # One user's build never runs as another, so a job on a shared cluster does not inherit it.
    run.software = job.spec.software or (cluster.software if cluster.owner == job.owner else None)
    if existing:  # Its tasks can return the cluster's secrets, and the program can print them.
        run.secrets = with_heard(secrets, existing.secrets)
    else:
        cluster.secrets = secrets
    return run, cluster


def _new_cluster(job: Job, own: OwnCluster, attempt: Attempt) -> Cluster:
    now = attempt.began_at
    cluster = own.blueprint.build(str(attempt.cluster), job.owner, job.owner_groups, now)
    cluster.job, cluster.tags = job.id, job.spec.tags
    cluster.give_software(job.spec.software)
    message = f"Created for the job {job.id} on the backend {cluster.backend}."
    cluster.note(now, "created", message, Level.INFO, by=job.owner)
    if own.blueprint.warning:
        cluster.note(now, "backend_left_out", own.blueprint.warning, Level.WARNING)
    return cluster


def ask_for_workers(
    run: Cluster, cluster: Cluster, own: OwnCluster, quotas: QuotaRules, fleet: FleetView
) -> None:
    # The run is not stored yet, but its driver takes room on the cluster's own backend.
    fleet = replace(fleet, claims=Claims(fleet.claims))
    fleet.claims.note(run)
    for name in own.in_order_of_choice:
        cluster.groups[name].requested = own.counts[name]
        set_target(cluster, name, own.counts[name], quotas, fleet)
    if own.max_workers is not None:
        first = next(iter(cluster.groups.values()))
        first.minimum, first.maximum = first.requested, own.max_workers
        cluster.set_adaptive(first.name, True)


# During an attempt


def reason_to_stop(
    job: Job, run: Cluster, cluster: Cluster | None, policy: Policy
) -> Reason | None:
    """Return why the run must be stopped."""
    if job.stop_reason:
        return job.stop_reason
    if job.is_damaged or run.is_damaged or (cluster and cluster.is_damaged):
        return DAMAGED_JOB
    if job.spec.cluster is None:
        return None
    is_own = isinstance(job.spec.cluster, OwnCluster)
    if cluster and not cluster.stop_reason:
        return _without_workers(cluster, policy) if is_own else _forbidden(job, cluster)
    if cluster and (reason := cluster.stop_reason):
        if reason.code == "scheduler_closed" and run.running_at:
            return None  # The program has shut its cluster down, and may have more to do.
        if is_own:
            return _own_cluster_ended(reason)
    return _cluster_ended(cluster)


def is_made_for(job: Job, cluster: Cluster) -> bool:
    """The cluster's record is asked, since the job's spec may be damaged."""
    return (cluster.owner, cluster.job) == (job.owner, job.id)


def reason_to_release(run_reason: Reason) -> Reason:
    """Return why the job's own cluster stops. Its events are the only ones that a job has."""
    if not run_reason.failure:
        return Reason("job_ended", "Its job has no more use for it.")
    return Reason("job_ended", f"Its job's attempt failed. {run_reason.message}")


def sync_with_run(job: Job, run: Cluster, cluster: Cluster | None, now: float) -> None:
    """Bring the job in line with its run."""
    attempt = replace(job.under_way or job.next_attempt(run.created_at), started_at=run.running_at)
    if attempt.run != run.name:
        return  # The job has already recorded the end of this run.
    earlier = job.attempts[:-1] if job.under_way else job.attempts
    if run.ended_at is None or run.stop_reason is None:
        job.attempts = (*earlier, attempt)
        job.status = JobStatus.RUNNING if run.running_at else JobStatus.WAITING
        job.waiting = progress(run, cluster)
        return
    reason = outcome(job, run.stop_reason, cluster)
    job.attempts = (*earlier, replace(attempt, ended_at=run.ended_at, reason=reason))
    alike = [
        one for one in job.counted_attempts if bool(one.started_at) == bool(attempt.started_at)
    ]
    retries = job.spec.failed_runs if attempt.started_at else job.spec.failed_submissions
    if reason.code in (DONE, *ON_PURPOSE) or len(alike) > retries.count:
        end(job, reason, now)
    elif reason.code in HOPELESS or (job.stop_reason and job.stop_reason.code == reason.code):
        end(job, replace(reason, message=f"{reason.message} {_NOT_RETRIED}"), now)
    else:
        job.status, job.waiting = JobStatus.WAITING, None
        job.retry_at = run.ended_at + retries.interval


def end(job: Job, reason: Reason, now: float) -> None:
    job.reason, job.ended_at, job.waiting = reason, now, None
    if reason.code == DONE:
        job.status = JobStatus.DONE
    else:
        job.status = JobStatus.STOPPED if reason.code in ON_PURPOSE else JobStatus.FAILED
        job.result_format = job.result_size = None


def outcome(job: Job, reason: Reason, cluster: Cluster | None) -> Reason:
    """A program may fail because its cluster was stopped on purpose, and must not be retried."""
    if reason.code in (DONE, *ON_PURPOSE):
        return reason
    stop = cluster.stop_reason if cluster and isinstance(job.spec.cluster, OwnCluster) else None
    return _own_cluster_ended(stop) if stop and stop.code in ON_PURPOSE else reason


def progress(run: Cluster, cluster: Cluster | None) -> str | None:
    if run.running_at or run.stop_reason:
        return None
    starting = cluster if cluster and cluster.status is Status.PENDING else run
    why = starting.primary.waiting if starting.primary else starting.software_status.waiting
    return f"Its {'driver' if starting is run else 'cluster'} is starting. {why or ''}".strip()


def _without_workers(cluster: Cluster, policy: Policy) -> Reason | None:
    """Return a failure if a group can get no worker, since its tasks would wait for ever."""
    for name, chain in cluster.spec.chains.items():
        group = cluster.troubled_part(name)
        is_failing = group.failures >= policy.worker_start_failure_limit
        has_none = not any(map(cluster.members.count_serving, chain))
        if group.problem and is_failing and has_none:
            message = f"Its workers keep failing. {group.problem.message}"
            return replace(group.problem, code="workers_failed", message=message)
    return None


def _forbidden(job: Job, cluster: Cluster) -> Reason | None:
    if Right.USE in cluster.rights(User(job.owner, job.owner_groups)):
        return None
    return Reason("forbidden", f"{cluster.owner} no longer lets you use the cluster.", True)


def _own_cluster_ended(reason: Reason) -> Reason:
    failure = reason.code not in ON_PURPOSE
    return replace(reason, message=f"Its cluster ended. {reason.message}", failure=failure)


def _cluster_ended(cluster: Cluster | None) -> Reason:
    why = cluster.stop_reason.message if cluster and cluster.stop_reason else ""
    return Reason("cluster_ended", f"Its cluster ended. {why}".strip(), True)
