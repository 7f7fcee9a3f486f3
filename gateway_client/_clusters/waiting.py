"""Waits for a cluster or its workers, and says meanwhile what is going on."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from .._api import Api
from .._api.progress import Progress
from .._engines import find_engine
from .._errors import (
    GatewayClusterError,
    GatewayRequestError,
    GatewayTimeoutError,
    WorkerStartError,
)
from .._reports import ClusterReport, ClusterStatus, WorkerGroup


async def until_running(api: Api, report: ClusterReport) -> ClusterReport:
    """Return the cluster's report once it runs. Raise if it ends or `start_timeout` passes."""

    def is_ready(report: ClusterReport) -> bool:
        return report.status is ClusterStatus.RUNNING

    return await _wait(api, report, is_ready, _describe_start, api.settings.start_timeout)


async def until_workers(
    api: Api, name: str, count: int, timeout: float | None, group_name: str | None = None
) -> ClusterReport:
    """Return the cluster's report once `count` processes run, in `group_name` or in all groups."""

    def groups(report: ClusterReport) -> list[WorkerGroup]:
        found = [
            g for g in report.groups if group_name is None or g.name == group_name.strip().lower()
        ]
        if not found:
            raise GatewayRequestError(f"The cluster has no group {group_name!r}.")
        return found

    def running(report: ClusterReport) -> int:
        return sum(group.running * group.processes for group in groups(report))

    def is_ready(report: ClusterReport) -> bool:
        if running(report) >= count:
            return True
        if count > (limit := sum(group.limit * group.processes for group in groups(report))):
            raise GatewayRequestError(f"This cluster is capped at {limit} workers, not {count}.")
        under_way = sum((g.running + g.starting) * g.processes for g in groups(report))
        for group in groups(report):
            if group.failing and under_way < count:
                message = f"The workers of cluster {report.name} keep failing. {group.problem}"
                raise WorkerStartError(message, report.name, group.problem)
        return False

    def describe(report: ClusterReport) -> str:
        if report.status is ClusterStatus.PENDING:
            return _describe_start(report)
        wanted = sum(group.target * group.processes for group in groups(report))
        notes = [
            g.problem.message if g.problem else g.waiting or g.limited or "" for g in report.groups
        ]
        most = sum((g.maximum or g.target) * g.processes for g in groups(report))
        if most < count and any(group.maximum for group in groups(report)):
            notes.append(f"The cluster adapts up to {most}; raise its maximum.")
        elif wanted < count and (most < count or not find_engine(report.engine).grows_on_demand):
            notes.append(f"The cluster is set to {wanted}; scale it up.")
        return " ".join([f"{running(report)} of {count} workers are ready.", *filter(None, notes)])

    return await _wait(api, await api.get(name), is_ready, describe, timeout)


async def _wait(
    api: Api,
    report: ClusterReport,
    is_ready: Callable[[ClusterReport], bool],
    describe: Callable[[ClusterReport], str],
    timeout: float | None,
) -> ClusterReport:
    progress = Progress(api.settings.progress)
    try:
        async with asyncio.timeout(timeout):
            while report.reason is None and not is_ready(report):
                progress.show(describe(report))
                report = await api.next_report(report, progress.hold)
    except TimeoutError:
        log_tails = [
            f"\n{g.problem.log_tail}" for g in report.groups if g.problem and g.problem.log_tail
        ]
        message = f"Gave up after {timeout:g} seconds. {describe(report)}{''.join(log_tails)}"
        raise GatewayTimeoutError(message) from None
    if reason := report.reason:
        verb = "failed" if reason.failure else "was stopped"
        raise GatewayClusterError(f"Cluster {report.name} {verb}. {reason}", report.name, reason)
    progress.finish(describe(report))
    return report


def _describe_start(report: ClusterReport) -> str:
    if report.status is ClusterStatus.RUNNING:
        return f"Cluster {report.name} is running."
    return f"Cluster {report.name} is starting. {report.waiting or ''}".strip()
