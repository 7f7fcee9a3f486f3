"""What clusters and jobs have really used, and the admins' overview."""

from ..._services import Dated, Findings, Waste
from ...models import User
from ..context import Context
from ..models import use as models
from ..models.common import moment
from ..routing import Routes

routes = Routes("/api/v2")


@routes.add("GET", "/clusters/{name}/use")
async def get_cluster_use(context: Context, user: User, name: str) -> models.UseReport:
    """What the cluster's workers have used over time, also after it has ended."""
    return _report(await context.true_use.of_cluster(await context.clusters.get(user, name)))


@routes.add("GET", "/jobs/{job}/use")
async def get_job_use(
    context: Context, user: User, job: str, query: models.JobUseQuery
) -> models.UseReport:
    """What the job's driver, and the workers of its own cluster, have used over time."""
    found = await context.jobs.get(user, job, query.owner)
    return _report(await context.true_use.of_job(found, query.attempt))


@routes.add("GET", "/overview")
async def get_overview(
    context: Context, user: User, query: models.OverviewQuery
) -> models.OverviewReport:
    """For admins: each backend's load, the clusters that waste most, and failures by reason."""
    overview = await context.overview.of_site(user, query.days)
    return models.OverviewReport(
        backends=[
            models.BackendLoadReport(
                name=one.name,
                capacity=dict(one.capacity),
                held=one.held._asdict(),
                cpu=one.cpu,
                memory=one.memory,
                waiting=one.waiting,
                waiting_cores=one.waiting_cores,
            )
            for one in overview.backends
        ],
        wasteful=list(map(_waste_report, overview.wasteful)),
        failures=[
            models.FailureReport(kind=one.kind, code=one.code, count=one.times, example=one.example)
            for one in overview.failures
        ],
    )


def _report(found: Findings) -> models.UseReport:
    workers, driver = _history_report(found.workers), _history_report(found.driver)
    return models.UseReport(workers=workers, driver=driver, advice=found.advice)


def _history_report(history: Dated | None) -> models.HistoryReport | None:
    if history is None:
        return None
    series = {name: list(values) for name, values in history.use.series.items()}
    return models.HistoryReport(began_at=moment(history.began_at), series=series)


def _waste_report(waste: Waste) -> models.WasteReport:
    return models.WasteReport(
        name=waste.cluster.name,
        alias=waste.cluster.alias,
        owner=waste.cluster.owner,
        status=waste.cluster.status,
        unused_core_hours=waste.history.unused_core_seconds / 3600,
        unused_memory_gib_hours=waste.history.unused_byte_seconds / 2**30 / 3600,
        advice=waste.advice,
    )
