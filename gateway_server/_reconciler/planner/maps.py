"""The transitions that only a map has. Its attempts are its drivers, and run side by side."""

from dataclasses import replace

from ..._model import (
    DONE,
    Attempt,
    Cluster,
    ItemEnd,
    Items,
    ItemState,
    Job,
    JobStatus,
    Lease,
    Reason,
    items_left,
    why_no_more_drivers,
)
from ..._text import counted
from . import jobs

NOT_NEEDED = Reason("job_ended", "Its job has no items left for it.")


def is_needless(items: Items, run: Cluster) -> bool:
    """Return whether the run has not started, and other drivers have taken all that it could do."""
    return not (run.running_at or items_left(items))


def reason_to_end(job: Job, items: Items) -> Reason | None:
    """For a map that has no driver, return why it gets no more."""
    if items_left(items):
        return why_no_more_drivers(job)
    total, failed = len(items.states or ""), items.count(ItemState.FAILED)
    if not failed:
        return Reason(DONE, "The job is done.")
    message = f"{failed} of {counted(total, 'item')} failed. {items.first_failure}"
    return Reason("items_failed", message, True)


def sync_with_run(job: Job, run: Cluster, cluster: Cluster | None, now: float) -> list[ItemEnd]:
    """Bring the map in line with one of its runs. Return the items that have failed with it."""
    number, ends = job.number_of(run.name), []
    known = job.attempts[number - 1 : number]
    if (attempt := known[0] if known else job.next_attempt(now)).ended_at is not None:
        return []
    # A driver that fails before it asks for items has no item to blame, and has not started.
    if job.items and run.name in job.items.leases:
        attempt = replace(attempt, started_at=run.running_at)
    if run.ended_at is not None and run.stop_reason:
        reason = jobs.outcome(job, run.stop_reason, cluster)
        if reason.code == DONE:
            reason = replace(reason, message="The driver found no more items to run.")
        attempt = replace(attempt, ended_at=run.ended_at, reason=reason)
        ends = _settle(job, attempt, number, reason)
    job.attempts = (*job.attempts[: number - 1], attempt, *job.attempts[number:])
    if any(one.started_at for one in job.counted_attempts):
        job.status, job.waiting = JobStatus.RUNNING, None
    elif number == len(job.attempts):
        job.waiting = jobs.progress(run, cluster)
    return ends


def _settle(job: Job, attempt: Attempt, number: int, reason: Reason) -> list[ItemEnd]:
    """Deal with the end of a driver, and with the items that it held."""
    assert job.items is not None
    assert attempt.ended_at is not None
    held, items = job.items.leases.get(attempt.run, Lease()).items, job.items.released(attempt.run)
    if reason.code in (*jobs.HOPELESS, *jobs.ON_PURPOSE):
        job.stop_reason = job.stop_reason or reason
    if reason.failure and not attempt.started_at:
        job.retry_at = attempt.ended_at + job.spec.failed_submissions.interval
    ends = []
    if not job.stop_reason:
        # Of several items, none is blamed yet. Each then goes to a driver alone.
        losses = {index: items.losses.get(index, 0) + (len(held) == 1) for index in held}
        failure = f"Its driver was lost. {reason.message}"
        retries = job.spec.failed_runs.count
        ends = [ItemEnd(index, number, failure) for index in held if losses[index] > retries]
        items = replace(items, losses={**items.losses, **losses}).finished(ends)
    job.items = items
    return ends
