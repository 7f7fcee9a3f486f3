"""Creating, changing, sharing and connecting to clusters."""

import re
from typing import Literal

from aiohttp import web

from ..._errors import Conflict, Invalid
from ..._model import Cluster, Right, Status, statuses_in
from ..._services import Changed, Size
from ..._text import normal_name
from ..._tls import SERVER_NAME_PREFIX
from ...models import User
from .. import paging
from ..context import Context
from ..models import clusters as models
from ..report_cache import ReportCache
from ..reports import cluster_report
from ..routing import Routes, json_reply, reply

routes = Routes("/api/v2")
_reports = ReportCache()


@routes.add("GET", "/options")
async def get_options(
    context: Context, user: User, query: models.OptionsQuery
) -> models.OptionFields:
    """What you may choose when you create a cluster."""
    return models.OptionFields(fields=await context.admission.describe(user, query.backend))


@routes.add("GET", "/clusters")
async def list_clusters(
    context: Context, user: User, query: models.ListQuery
) -> models.ClusterPage:
    """Clusters, newest first."""
    statuses, before = statuses_in(query.status, Status), paging.position(query.cursor)
    found = await _listed(context, user, query, statuses, before)
    page = found[: query.limit]
    return models.ClusterPage(
        items=[cluster_report(context, cluster, user) for cluster in page],
        next=paging.cursor(page[-1].created_at, page[-1].name) if len(found) > len(page) else None,
    )


@routes.add(
    "POST",
    "/clusters",
    {201: models.ChangeReport, 200: models.ChangeReport},
    {"Idempotency-Key": "Repeating a request with the same key returns the same cluster."},
)
async def create_cluster(
    context: Context, request: web.Request, user: User, body: models.Create
) -> web.Response:
    """Create a cluster, without waiting for it to start.

    The status is 200 if the key or the alias led to a cluster that exists.
    """
    key = request.headers.get("Idempotency-Key")
    if key is not None and not re.fullmatch(r"[ -~]{1,200}", key):
        raise Invalid("Idempotency-Key takes 1 to 200 printable ASCII characters.")
    changed = await context.clusters.create(user, body.request(), key)
    return reply(_change_report(context, user, changed), 201 if changed.is_new else 200)


@routes.add("GET", "/clusters/{name}", {200: models.ClusterReport})
async def get_cluster(
    context: Context, user: User, name: str, query: models.WatchQuery
) -> web.Response:
    """One cluster, now or after its next change."""
    cluster = await context.clusters.get(user, name)
    if (after := query.after) is not None:
        async with context.sharing.while_permitted(user, cluster, Right.VIEW):
            cluster = await context.registry.clusters.wait_for(
                cluster.name, lambda seen: seen.revision > after, query.wait
            )
    # Logs, places in line and costs change while the record does not.
    varies = (one.problem or one.is_in_line or one.limited for one in cluster.groups.values())
    if not (cluster.stop_reason or cluster.is_in_line or any(varies) or context.costs.are_known):
        body = _reports.body(
            cluster, user, lambda: cluster_report(context, cluster, user).model_dump_json()
        )
        return json_reply(body)
    report = cluster_report(context, cluster, user)
    if report.reason:
        report.reason.log_tail = await context.logs.evidence(
            user.name, cluster, cluster.stop_reason
        )
    for group in report.groups:
        if group.problem:
            problem = cluster.troubled_part(group.name).problem
            group.problem.log_tail = await context.logs.evidence(user.name, cluster, problem)
    return reply(report)


@routes.add("DELETE", "/clusters/{name}")
async def stop_cluster(
    context: Context, user: User, name: str, query: models.StopQuery
) -> models.ClusterReport:
    """Stop a cluster, without waiting for it to end. Its record stays."""
    return cluster_report(context, await context.clusters.stop(user, name, query.reason), user)


@routes.add("POST", "/clusters/{name}/scale")
async def scale_cluster(
    context: Context, user: User, name: str, body: models.Scale
) -> models.ChangeReport:
    """Ask for a fixed number of workers. A count above the caps is lowered, with a warning."""
    size = Size(body.count, body.cores, body.memory)
    changed = await context.clusters.scale(
        user, name, size, body.group, wait_in_line=body.wait_in_line
    )
    return _change_report(context, user, changed)


@routes.add("POST", "/clusters/{name}/adapt")
async def adapt_cluster(
    context: Context, user: User, name: str, body: models.Adapt
) -> models.ChangeReport:
    """Let the number of workers follow the load, or stop doing so."""
    changed = await context.clusters.adapt(
        user, name, body.minimum, body.maximum, body.active, body.group
    )
    return _change_report(context, user, changed)


@routes.add("PUT", "/clusters/{name}/lease")
async def renew_lease(context: Context, user: User, name: str) -> models.ChangeReport:
    """Take or renew the lease. The cluster stops `lease_timeout` after the last renewal."""
    return _change_report(context, user, await context.clusters.set_lease(user, name, True))


@routes.add("DELETE", "/clusters/{name}/lease")
async def release_lease(context: Context, user: User, name: str) -> models.ChangeReport:
    """Let the cluster live without a lease."""
    return _change_report(context, user, await context.clusters.set_lease(user, name, False))


@routes.add("POST", "/clusters/{name}/dashboard-link")
async def reset_dashboard_link(context: Context, user: User, name: str) -> models.ChangeReport:
    """Revoke the dashboard's link and make a new one."""
    return _change_report(context, user, await context.clusters.reset_dashboard_link(user, name))


@routes.add("GET", "/clusters/{name}/credentials")
async def get_credentials(context: Context, user: User, name: str) -> models.TlsCredentials:
    """What a client needs for mutual TLS with the scheduler."""
    cluster = await context.clusters.get(user, name, Right.USE)
    if cluster.stop_reason:
        raise Conflict(f"The cluster is no longer running. {cluster.stop_reason.message}")
    credentials = await context.clusters.credentials(user, cluster)
    return models.TlsCredentials(
        ca=credentials.ca,
        certificate=credentials.client.certificate,
        key=credentials.client.key,
        server_name=SERVER_NAME_PREFIX + cluster.name,
        resume_timeout=context.streams.resume_timeout,
    )


@routes.add("GET", "/clusters/{name}/streams/{stream}", {101: "application/octet-stream"})
async def carry_stream(
    context: Context,
    request: web.Request,
    user: User,
    name: str,
    stream: str,
    query: models.ResumeQuery,
) -> web.StreamResponse:
    """Open or resume a connection to the scheduler, as a WebSocket."""
    cluster = await context.clusters.get_running(user, name)
    async with context.sharing.while_permitted(user, cluster, Right.USE):
        return await context.streams.carry(request, cluster, user, stream, query.resume)


@routes.add("PUT", "/clusters/{name}/shares")
async def share_cluster(
    context: Context, user: User, name: str, body: models.NewShare
) -> models.ChangeReport:
    """Share a cluster with a user or a group, or change their access.

    Whoever may use it can run code as you, and only stopping it revokes their TLS credentials.
    """
    changed = await context.sharing.share(user, name, *_grantee(body), body.access)
    return _change_report(context, user, changed)


@routes.add("DELETE", "/clusters/{name}/shares")
async def unshare_cluster(
    context: Context, user: User, name: str, query: models.Grantee
) -> models.ChangeReport:
    """Take a share back. Their requests, dashboard link and WebSockets end at once."""
    return _change_report(
        context, user, await context.sharing.unshare(user, name, *_grantee(query))
    )


def _grantee(given: models.Grantee) -> tuple[Literal["user", "group"], str]:
    if (given.user is None) == (given.group is None):
        raise Invalid("Give either user or group.")
    return ("user", given.user) if given.user is not None else ("group", str(given.group))


async def _listed(
    context: Context,
    user: User,
    query: models.ListQuery,
    statuses: list[Status],
    before: tuple[float, str] | None,
) -> list[Cluster]:
    """Return a page of clusters, and one more if another page follows."""
    owner = paging.whose(user, query.owner, query.scope, "clusters")
    clusters, part = context.registry.clusters, normal_name(query.owner_contains)
    wanted = owner, statuses, before, query.limit + 1
    if query.scope == "shared":
        return await clusters.shared_with(user, *wanted, owner_contains=part)
    return await clusters.page(*wanted, owner_contains=part)


def _change_report(context: Context, user: User, changed: Changed) -> models.ChangeReport:
    return models.ChangeReport(
        **dict(cluster_report(context, changed.cluster, user)), warning=changed.warning
    )
