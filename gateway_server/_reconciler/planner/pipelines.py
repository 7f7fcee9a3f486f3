"""A pipeline follows its steps, and ends after the last of them."""

from ..._model import DONE, SKIPPED, Job, JobStatus, Reason
from . import jobs


def sync_with_steps(pipeline: Job, steps: list[Job], now: float) -> None:
    pipeline.steps = {step.id: step.status for step in steps}
    pipeline.spent = sum(step.spent for step in steps)
    if all(step.ended_at is not None for step in steps):
        jobs.end(pipeline, pipeline.stop_reason or _outcome(steps), now)
    elif any(attempt.started_at for step in steps for attempt in step.attempts):
        pipeline.status, pipeline.waiting = JobStatus.RUNNING, None
    else:
        pipeline.waiting = "No step has started yet."


def _outcome(steps: list[Job]) -> Reason:
    """Steps come after those that they need, so the first that is not done is the cause."""
    for step in steps:
        if step.reason and step.reason.code not in (DONE, SKIPPED):
            verb = "failed" if step.status is JobStatus.FAILED else "was stopped"
            message = f"The step {step.id!r} {verb}. {step.reason.message}"
            return Reason("step_failed", message, True, step.reason.member)
    return Reason(DONE, "The pipeline is done.")
