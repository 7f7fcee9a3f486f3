"""dask-gateway's protocol. It is frozen: its client fails on any key that it does not know."""

import asyncio
import contextlib
import json
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web
from pydantic import BaseModel

from .._errors import Conflict, NotFound
from .._model import Cluster, Right, Status, statuses_in
from .._services import Changed, CreateRequest, Size
from ..models import User
from .context import Context
from .models.common import Count
from .report_cache import ReportCache
from .reports import visible_options
from .routing import Routes, json_reply

routes = Routes("/api/v1", with_cookie=True)
_reports = ReportCache()
_listings = WeakValueDictionary[str, asyncio.Lock]()
"""One at a time for each user, which bounds the memory that they take."""

_LONGEST_WAIT = 20
_PAGE = 100
_WORDS_FOR_FALSE = "false", "0"


class _Create(BaseModel):
    cluster_options: dict[str, Any] | None = None


class _Scale(BaseModel):
    count: Count


class _Adapt(BaseModel):
    minimum: Count | None = None
    maximum: Count | None = None
    active: bool = True


@routes.add("GET", "/options")
async def get_options(context: Context, user: User) -> web.Response:
    return web.json_response({"cluster_options": await context.admission.describe(user)})


@routes.add("GET", "/clusters/")
async def list_clusters(context: Context, request: web.Request, user: User) -> web.Response:
    statuses = statuses_in(request.query.get("status") or "pending,running", Status)
    entries, before = list[str](), None
    # The protocol has no pages, so a long history is read in small ones, among others' work.
    async with _listings.setdefault(user.name, asyncio.Lock()):
        while True:
            page = await context.registry.clusters.page(user.name, statuses, before, _PAGE)
            entries += (
                f'"{one.name}": {json.dumps(_report(context, one, user))}'
                for one in page
                if context.engines[one.engine].serves_v1
            )
            if len(page) < _PAGE:
                return json_reply(f"{{{', '.join(reversed(entries))}}}".encode())
            before = page[-1].created_at, page[-1].name


@routes.add("POST", "/clusters/")
async def create_cluster(context: Context, user: User, body: _Create) -> web.Response:
    options = await context.admission.without_untouched(user, body.cluster_options or {})
    created = await context.clusters.create(user, CreateRequest(options))
    return web.json_response({"name": created.cluster.name}, status=201)


@routes.add("GET", "/clusters/{name}")
async def get_cluster(
    context: Context, request: web.Request, user: User, name: str
) -> web.Response:
    cluster = await context.clusters.get(user, name)
    has_query = request.rel_url.raw_query_string  # Parsing an empty one would slow each read.
    if has_query and request.query.get("wait", "0").lower() not in _WORDS_FOR_FALSE:
        cluster = await context.clusters.get(user, name, Right.USE)  # Its client is connecting.
        if not context.engines[cluster.engine].serves_v1:
            raise Conflict(f"Cluster {cluster.name!r} runs {cluster.engine}, not Dask.")
        async with context.sharing.while_permitted(user, cluster, Right.USE):
            cluster = await context.registry.clusters.wait_for(
                cluster.name, lambda seen: seen.status is not Status.PENDING, _LONGEST_WAIT
            )
        # The client shows a 409's own message, but only fixed text for a FAILED report.
        if reason := cluster.stop_reason:
            output = await context.logs.evidence(user.name, cluster, reason)
            verb = "failed" if reason.failure else "was stopped"
            raise Conflict(
                f"Cluster {cluster.name!r} {verb}. {reason.message}"
                + (f"\nIts last output:\n{output}" if output else "")
            )
    if not (cluster.status is Status.RUNNING and Right.USE in cluster.rights(user)):
        return web.json_response(_report(context, cluster, user))
    credentials = await context.clusters.credentials(user, cluster)

    def render() -> str:
        # The client uses this one text both as its certificate chain and as its trust store.
        chain, key = credentials.client.certificate + credentials.ca, credentials.client.key
        return json.dumps(_report(context, cluster, user) | {"tls_cert": chain, "tls_key": key})

    return json_reply(_reports.body(cluster, user, render))


@routes.add("DELETE", "/clusters/{name}")
async def stop_cluster(context: Context, user: User, name: str) -> web.Response:
    with contextlib.suppress(NotFound):
        await context.clusters.stop(user, name, is_expected=True)
    return web.Response(status=204)


@routes.add("POST", "/clusters/{name}/scale")
async def scale_cluster(context: Context, user: User, name: str, body: _Scale) -> web.Response:
    return _verdict(await context.clusters.scale(user, name, Size(body.count)))


@routes.add("POST", "/clusters/{name}/adapt")
async def adapt_cluster(context: Context, user: User, name: str, body: _Adapt) -> web.Response:
    return _verdict(
        await context.clusters.adapt(user, name, body.minimum, body.maximum, body.active)
    )


def _verdict(changed: Changed) -> web.Response:
    return web.json_response({"ok": changed.warning is None, "msg": changed.warning})


def _report(context: Context, cluster: Cluster, user: User) -> dict[str, Any]:
    return {
        "name": cluster.name,
        "status": cluster.status.name,
        "options": visible_options(cluster, user),
        "start_time": int(cluster.created_at * 1000),
        "stop_time": int(cluster.ended_at * 1000) if cluster.ended_at else None,
        "dashboard_route": cluster.dashboard_route(
            user, context.engines[cluster.engine].dashboard_page
        ),
    }
