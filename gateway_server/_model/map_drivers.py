"""How many more drivers a map could use."""

from .events import Reason
from .jobs import MOST_ATTEMPTS, Job
from .maps import Items, ItemState


def drivers_wanted(job: Job, items: Items) -> int:
    under_way = job.all_under_way
    if job.stop_reason or why_no_more_drivers(job):
        return 0
    on_their_way = sum(attempt.run not in items.leases for attempt in under_way)
    return max(min(items.max_running - len(under_way), items_left(items) - on_their_way), 0)


def items_left(items: Items) -> int:
    """Items that are not counted yet need one driver, to count them."""
    return 1 if items.states is None else items.count(ItemState.WAITING)


def why_no_more_drivers(job: Job) -> Reason | None:
    unstarted = []
    for attempt in job.counted_attempts:
        if attempt.reason and attempt.reason.failure and not attempt.started_at:
            unstarted.append(attempt.reason)
        elif attempt.started_at:
            unstarted.clear()
    if len(unstarted) > job.spec.failed_submissions.count:
        return unstarted[-1]
    if len(job.attempts) >= MOST_ATTEMPTS:
        last = job.attempts[-1].reason
        message = f"A map may use {MOST_ATTEMPTS} drivers. {last.message if last else ''}"
        return Reason("too_many_drivers", message.strip(), True)
    return None
