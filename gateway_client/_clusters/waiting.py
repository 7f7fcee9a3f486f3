"""Waits for a cluster or its workers, and says meanwhile what is going on."""

from __future__ import annotations

import asyncio
import re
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
from .._join_tickets import parse_join_ticket
from .._reports import ClusterReport, ClusterStatus, WorkerGroup

_JOINED_GROUP = re.compile(r"joined(-\d+)?")


async def until_running(api: Api, report: ClusterReport) -> ClusterReport:
    """Return the cluster's report once it runs. Raise if it ends or `start_timeout` passes."""

    def is_ready(report: ClusterReport) -> bool:
        return report.status is ClusterStatus.RUNNING

    return await _wait(api, report, is_ready, _describe_start, api.settings.start_timeout)


async def until_workers(
    api: Api,
    name: str,
    count: int,
    timeout: float | None,
    group_name: str | None = None,
    *,
    with_joined: bool = True,
) -> ClusterReport:
    """Return the cluster's report once `count` processes run, in `group_name` or in all groups."""

    def groups(report: ClusterReport) -> list[WorkerGroup]:
        if group_name is None:
            return [group for group in report.groups if with_joined or not group.is_joined]
        found = [group for group in report.groups if group.name == group_name.strip().lower()]
        # A group of joined workers appears only with its first worker.
        if not (found or _JOINED_GROUP.fullmatch(group_name.strip().lower())):
            raise GatewayRequestError(f"The cluster has no group {group_name!r}.")
        return found

    def running(report: ClusterReport) -> int:
        return sum(group.running * group.processes for group in groups(report))

    def is_ready(report: ClusterReport) -> bool:
        if running(report) >= count:
            return True
        limit = sum(group.limit * group.processes for group in groups(report))
        if count > limit and not expects_joined:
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
        wanted = sum((g.target + g.awaited) * g.processes for g in groups(report))
        notes = [
            g.problem.message if g.problem else g.waiting or g.limited or "" for g in report.groups
        ]
        most = sum((g.maximum or g.target + g.awaited) * g.processes for g in groups(report))
        if expects_joined and wanted < count:
            notes.append("More have yet to be joined.")
        elif most < count and any(group.maximum for group in groups(report)):
            notes.append(f"The cluster adapts up to {most}; raise its maximum.")
        elif wanted < count and (most < count or not find_engine(report.engine).grows_on_demand):
            notes.append(f"The cluster is set to {wanted}; scale it up.")
        return " ".join([f"{running(report)} of {count} workers are ready.", *filter(None, notes)])

    first = await api.get(name)
    if group_name is not None:
        expects_joined = all(group.is_joined for group in groups(first))
    else:
        is_short = count > sum(group.target * group.processes for group in first.groups)
        expects_joined = with_joined and is_short and await _expects_joined(api, first)
    return await _wait(api, first, is_ready, describe, timeout)


async def _expects_joined(api: Api, report: ClusterReport) -> bool:
    """Whether workers may join that `report` lacks. The backends' caps do not hold for those."""
    try:
        tickets = list(map(parse_join_ticket, await api.joins.tickets(report.name)))
    except GatewayRequestError:  # The gateway is from before join tickets.
        return False
    if any(ticket.status == "open" for ticket in tickets):
        return True
    # The first machine may have used up its ticket since the report was made.
    return any(t.used for t in tickets) and not any(group.is_joined for group in report.groups)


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
                is_in_line = bool(report._raw.get("place")) or any(g.awaited for g in report.groups)
                progress.show(describe(report), is_in_line=is_in_line)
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
    if report._raw.get("place"):
        return f"Cluster {report.name} waits for room. {report.waiting}"
    return f"Cluster {report.name} is starting. {report.waiting or ''}".strip()
