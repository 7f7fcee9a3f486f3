"""Backends, quotas, usage and the audit trail."""

import csv
import io
import time
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime

from aiohttp import web

from ..._model import ConfiguredBackend, present_price
from ..._registry import AuditFilter
from ..._services import Usage
from ...models import User
from ..context import Context
from ..models import site as models
from ..routing import Routes, reply

routes = Routes("/api/v2")

_FORMULA_STARTS = ("=", "+", "-", "@")


@routes.add("GET", "/quotas")
async def list_quotas(context: Context, user: User) -> models.QuotaList:
    """The limits that bind you, each with its present use. Your own comes first."""
    return models.QuotaList(
        items=[
            models.QuotaReport(kind=q.kind, name=q.name, limits=dict(q.limits), used=use._asdict())
            for q, use in await context.backends.quotas(user)
        ]
    )


@routes.add("GET", "/backends")
async def list_backends(context: Context, user: User) -> models.BackendList:
    """Those that you may use or, for an admin, all."""
    known = await context.backends.known_to(user)
    return models.BackendList(items=[_backend_report(context, configured) for configured in known])


@routes.add("PUT", "/backends/{backend}/drain")
async def drain_backend(
    context: Context, user: User, backend: str, body: models.Drain
) -> models.BackendReport:
    """For admins: the backend takes no new clusters, and those on it cannot grow."""
    configured = await context.backends.drain(user, backend, body.reason, stop=body.stop)
    return _backend_report(context, configured)


@routes.add("DELETE", "/backends/{backend}/drain")
async def undrain_backend(context: Context, user: User, backend: str) -> models.BackendReport:
    """For admins: the backend takes work again."""
    return _backend_report(context, await context.backends.resume(user, backend))


@routes.add("GET", "/usage", {200: models.UsageReport})
async def get_usage(context: Context, user: User, query: models.UsageQuery) -> web.Response:
    """Hours of cores, memory and GPUs that schedulers and workers have held."""
    usage = await context.accounting.usage(user, query.user, query.by, query.since, query.until)
    if query.format == "csv":
        saved = f'attachment; filename="usage-{usage.since}-{usage.until}.csv"'
        return web.Response(
            text=_csv(usage), content_type="text/csv", headers={"Content-Disposition": saved}
        )
    items = [dict(zip(usage.columns, row, strict=True)) for row in usage.rows]
    return reply(
        models.UsageReport(
            since=usage.since, until=usage.until, items=items, currency=usage.currency
        )
    )


@routes.add("GET", "/audit")
async def list_audit(context: Context, user: User, query: models.AuditQuery) -> models.AuditPage:
    """Who changed what, newest first."""
    times = _seconds(query.since), _seconds(query.before)
    asked = AuditFilter(query.user, query.user_contains, query.cluster, *times)
    found = await context.accounting.audit(user, asked, query.cursor, query.limit + 1)
    items = [
        models.AuditReport(id=one.id, cluster_exists=one.cluster_exists, **asdict(one.entry))
        for one in found[: query.limit]
    ]
    return models.AuditPage(items=items, next=items[-1].id if len(found) > len(items) else None)


def _seconds(moment: datetime | None) -> float | None:
    if moment is None:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _backend_report(context: Context, configured: ConfiguredBackend) -> models.BackendReport:
    drain = context.registry.drains.get(configured.name)
    price = present_price(context.registry.store.site.prices, configured.name)
    ready = Counter((spare.backend, spare.pool) for spare in context.registry.ready_spares())
    return models.BackendReport(
        name=configured.name,
        kind=configured.backend.kind,
        allowed_groups=configured.latest.allowed_groups,
        clusters=sum(
            configured.name in cluster.backends for cluster in context.registry.clusters.live()
        ),
        drain=models.DrainReport(**asdict(drain)) if drain else None,
        price=price._asdict() if any(price) else None,
        warm_pools=[
            models.WarmPoolReport(
                name=pool.name,
                size=sum(pool.size(role, time.time()) for role in pool.sizes),
                ready=ready[configured.name, pool.name],
            )
            for pool in configured.pools
        ],
    )


def _csv(usage: Usage) -> str:
    def inert(cell: str | float) -> str:
        """A spreadsheet would run a name such as `=cmd()`."""
        if isinstance(cell, str):
            return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
        return f"{cell:.6f}"

    text = io.StringIO()
    csv.writer(text).writerows([usage.columns, *(map(inert, row) for row in usage.rows)])
    return text.getvalue()
