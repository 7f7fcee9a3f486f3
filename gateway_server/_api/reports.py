"""What `/api/v2` shows of the registry's records."""

from typing import Any

from .._model import (
    DAMAGED_CLUSTER,
    STARTING_PHASES,
    Cluster,
    Event,
    MemberRecord,
    Policy,
    Reason,
    Right,
    current_notices,
    missing_workers,
    oldest_first,
)
from .._services import Wait
from ..models import User
from .context import Context
from .models.clusters import (
    Bounds,
    ClusterReport,
    EventReport,
    GroupReport,
    MemberReport,
    NoticeReport,
    PartReport,
    ReasonReport,
    ShareReport,
)
from .models.common import moment
from .models.costs import CostReport
from .models.software import SoftwareReport

_RIGHTS = list(Right)


def cluster_report(context: Context, cluster: Cluster, user: User) -> ClusterReport:
    engine, waits = context.engines[cluster.engine], context.waiters.waits_of(cluster)
    policy, wait = context.configured_backends[cluster.backend].policy, waits.get(None)
    rights, notice = cluster.rights(user), next(iter(current_notices(cluster)), None)
    return ClusterReport(
        name=cluster.name,
        alias=cluster.alias,
        owner=cluster.owner,
        backend=cluster.backend,
        engine=cluster.engine,
        job=cluster.job,
        status=cluster.status,
        revision=cluster.revision,
        options=visible_options(cluster, user),
        rights=[right for right in _RIGHTS if right in rights],
        shares=[
            ShareReport(kind=share.kind, name=share.name, access=share.access)
            for share in cluster.shares
        ],
        created_at=moment(cluster.created_at),
        running_at=moment(cluster.running_at) if cluster.running_at else None,
        ended_at=moment(cluster.ended_at) if cluster.ended_at else None,
        waiting=wait.why if wait else _waiting(cluster),
        place=wait.place if wait else None,
        reason=reason_report(cluster.stop_reason),
        notice=NoticeReport(code=notice.code, message=notice.message) if notice else None,
        dashboard_route=cluster.dashboard_route(user, engine.dashboard_page),
        versions=cluster.versions,
        lease_timeout=None if cluster.lease_renewed_at is None else policy.lease_timeout,
        groups=[_group_report(cluster, g, policy, waits.get(g)) for g in cluster.spec.chains],
        software=_software_report(cluster),
        secrets=[str(one.use.secret) for one in cluster.secrets if one.use],
        tags=cluster.tags,
        cost=CostReport.of(context.costs.of_cluster(cluster)),
    )


def _software_report(cluster: Cluster) -> SoftwareReport | None:
    status = cluster.software_status
    if cluster.software is None:
        return None
    return SoftwareReport(
        build=status.build,
        exact=bool(cluster.packages and cluster.packages.is_exact),
        revision=cluster.software.revision,
        applied=status.applied or 0,
        waiting=status.waiting,
        warning=status.warning,
        problem=status.problem,
    )


def _waiting(cluster: Cluster) -> str | None:
    if cluster.is_damaged and not cluster.stop_reason:
        return DAMAGED_CLUSTER
    if cluster.primary:
        return cluster.primary.waiting
    return None if cluster.stop_reason else cluster.software_status.waiting


def visible_options(cluster: Cluster, user: User) -> dict[str, Any]:
    return cluster.options if user.admin or Right.USE in cluster.rights(user) else {}


def member_report(cluster: Cluster, member: MemberRecord) -> MemberReport:
    return MemberReport(
        name=member.short_name,
        id=member.name,
        group=member.group and cluster.spec.shown_name(member.group),
        backend=member.backend,
        host=member.host,
        phase=member.phase,
        created_at=moment(member.created_at),
        waiting=member.waiting,
        reason=reason_report(member.reason),
    )


def event_report(event: Event) -> EventReport:
    return EventReport(
        sequence=event.sequence,
        time=moment(event.time),
        level=event.level,
        code=event.code,
        message=event.message,
        member=event.member.short_name if event.member else None,
        actor=event.actor or None,
    )


def _group_report(cluster: Cluster, name: str, policy: Policy, wait: Wait | None) -> GroupReport:
    spec, members, chain = cluster.spec.groups[name], cluster.members, cluster.spec.chain(name)
    group, troubled = cluster.groups[name], cluster.troubled_part(name)
    starting = [worker for part in chain for worker in members.workers(part, STARTING_PHASES)]
    waiting = oldest_first(worker for worker in starting if worker.waiting)
    parts = [
        PartReport(
            backend=cluster.backend_of(part),
            target=cluster.groups[part].target,
            running=members.count_serving(part),
        )
        for part in chain
    ]
    awaited = group.requested if cluster.is_in_line else missing_workers(cluster, name)
    in_line = wait.why if wait else None
    return GroupReport(
        name=name,
        backends=parts,
        cores=spec.resources.cores,
        memory=spec.resources.memory,
        gpus=spec.resources.gpus,
        processes=spec.processes,
        threads=spec.threads,
        resources=spec.task_resources,
        target=sum(part.target for part in parts),
        awaited=awaited if group.is_in_line and not cluster.stop_reason else 0,
        place=wait.place if wait else None,
        limit=cluster.spec.chain_room(name).workers,
        adaptive=Bounds(minimum=group.minimum, maximum=group.maximum) if group.adaptive else None,
        running=sum(part.running for part in parts),
        starting=len(starting),
        waiting=waiting[0].waiting if waiting else (in_line if group.is_in_line else None),
        problem=reason_report(troubled.problem),
        failing=bool(troubled.problem) and troubled.failures >= policy.worker_start_failure_limit,
        limited=group.limited and (in_line or group.limited),
    )


def reason_report(reason: Reason | None) -> ReasonReport | None:
    if reason is None:
        return None
    return ReasonReport(
        code=reason.code,
        message=reason.message,
        failure=reason.failure,
        member=reason.member.short_name if reason.member else None,
        exit_status=reason.exit_status,
        log_tail=None,
    )
