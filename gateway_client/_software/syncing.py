"""Changes the software of a running cluster, and waits until all of it has the change."""

from __future__ import annotations

import asyncio
import warnings

from .._api import Api
from .._api.progress import Progress
from .._engines import find_engine
from .._errors import (
    GatewayClusterError,
    GatewayRequestError,
    GatewayTimeoutError,
    GatewayWarning,
    WorkerStartError,
)
from .._reason import Reason
from .._reports import ClusterReport
from .choice import SoftwareChoice
from .sending import send_software


async def sync_cluster(
    api: Api,
    report: ClusterReport,
    choice: SoftwareChoice,
    timeout: float | None,
    wait_in_line: bool,
) -> ClusterReport:
    """An empty choice means "sync", unless the cluster was given something else."""
    progress, present = Progress(api.settings.progress), report._raw.get("software")
    if not choice and present and not (present["exact"] or present["problem"]):
        raise GatewayRequestError(
            "The cluster's software came from another program, which this one cannot read again. "
            'Say what to send, such as "sync" for all that is here.'
        )
    choice, engine = choice or SoftwareChoice("sync"), find_engine(report.engine)
    try:
        async with asyncio.timeout(timeout):
            if not (request := await send_software(api, choice, engine, replaces=bool(present))):
                return report
            report = await api.change_software(report.name, request, wait_in_line=wait_in_line)
            while build := report._raw["awaited_build"]:
                await _until_built(api, build, report.name, progress)
                report = await api.change_software(report.name, request, wait_in_line=wait_in_line)
            return await _until_applied(api, report, progress)
    except TimeoutError:
        raise GatewayTimeoutError(
            f"Gave up after {timeout:g} seconds. Call sync again to go on waiting."
        ) from None


async def _until_built(api: Api, build_id: str, cluster: str, progress: Progress) -> None:
    build = await api.software.build(build_id)
    while build["status"] == "building":
        progress.show(f"Cluster {cluster}: {build['waiting']}")
        build = await api.software.next_build_report(build, progress.hold)
    if build["status"] != "ready":
        message = (
            f"The software could not be built, and the cluster is as it was. {build['failure']}"
        )
        log_tail = await api.software.build_log(build_id, tail=30)
        reason = Reason(
            code="build_failed",
            message=message,
            failure=True,
            member="builder",
            exit_status=None,
            log_tail=log_tail,
        )
        raise GatewayClusterError(message, cluster, reason)


async def _until_applied(api: Api, report: ClusterReport, progress: Progress) -> ClusterReport:
    revision, name = report._raw["software"]["revision"], report.name
    while (software := report._raw["software"])["applied"] < revision:
        if report.reason:
            raise GatewayClusterError(f"Cluster {name} ended. {report.reason}", name, report.reason)
        for group in report.groups:
            if group.failing:
                message = f"The workers of cluster {name} keep failing. {group.problem}"
                raise WorkerStartError(message, name, group.problem)
        progress.show(
            f"Cluster {name} is taking on the software. {software['waiting'] or ''}".strip()
        )
        report = await api.next_report(report, progress.hold)
    if software["problem"]:
        raise GatewayClusterError(software["problem"], name)
    if software["warning"]:
        warnings.warn(software["warning"], GatewayWarning, stacklevel=1)
    progress.finish(f"Cluster {name} has the software.")
    return report
