"""What `/api/v2` shows of a job."""

from datetime import datetime

from .._model import Attempt, Items, ItemState, Job, JobStatus
from .context import Context
from .models.common import moment
from .models.costs import CostReport
from .models.jobs import AttemptReport, ItemCounts, JobReport, ResultReport, StepReport
from .reports import reason_report


def job_report(context: Context, job: Job) -> JobReport:
    wait = context.waiters.of_job(job)
    last, result = job.attempts[-1] if job.attempts else None, None
    if job.status is JobStatus.DONE and job.result_format:
        result = ResultReport(format=job.result_format, size=job.result_size or 0)
    return JobReport(
        id=job.id,
        owner=job.owner,
        title=job.title,
        backend=job.spec.driver.backend,
        engine=job.engine,
        status=job.status,
        revision=job.revision,
        after=list(job.after),
        created_at=moment(job.created_at),
        ended_at=moment(job.ended_at) if job.ended_at else None,
        waiting=wait.why if wait else job.waiting,
        place=wait.place if wait else None,
        priority=job.spec.priority,
        tags=job.spec.tags,
        cost=CostReport.of(context.costs.of_job(job)),
        cluster=last.cluster if last else None,
        exit_code=last.exit_code if last and job.ended_at and not job.items else None,
        reason=reason_report(job.reason),
        result=result,
        attempts=[_attempt_report(attempt) for attempt in job.attempts],
        secrets=[str(use.secret) for use in job.spec.secrets],
        outputs=list(job.spec.outputs),
        output_warning=job.output_warning,
        items=_item_counts(job.items) if job.items else None,
        steps=[
            StepReport(
                name=name,
                job=step.job,
                status=(job.steps or {})[step.job],
                after=list(step.after),
                run_if=step.run_if,
            )
            for name, step in job.spec.steps.items()
        ],
        pipeline=job.pipeline,
        schedule=job.schedule,
        tick=datetime.fromisoformat(job.tick) if job.tick else None,
    )


def _attempt_report(attempt: Attempt) -> AttemptReport:
    return AttemptReport(
        cluster=attempt.cluster,
        created_at=moment(attempt.began_at),
        started_at=moment(attempt.started_at) if attempt.started_at else None,
        ended_at=moment(attempt.ended_at) if attempt.ended_at else None,
        exit_code=attempt.exit_code,
        reason=reason_report(attempt.reason),
    )


def _item_counts(items: Items) -> ItemCounts:
    counts = {state.name.lower(): items.count(state) for state in ItemState}
    return ItemCounts(total=None if items.states is None else len(items.states), **counts)
