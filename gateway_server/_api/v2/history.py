"""A cluster's members, events and logs."""

import re
from collections.abc import AsyncIterator

from aiohttp import web

from ..._errors import Invalid
from ..._model import Cluster, Right
from ...models import User
from ..context import Context
from ..models import clusters as models
from ..reports import event_report, member_report
from ..routing import Routes, stream

routes = Routes("/api/v2")

_KEEP_ALIVE_PERIOD = 15


@routes.add("GET", "/clusters/{name}/members")
async def list_members(context: Context, user: User, name: str) -> models.MemberList:
    """The scheduler, the workers, and the last workers that ended."""
    cluster = await context.clusters.get(user, name)
    return models.MemberList(items=[member_report(cluster, m) for m in cluster.members.values()])


@routes.add("GET", "/clusters/{name}/events")
async def list_events(
    context: Context, user: User, name: str, query: models.EventsQuery
) -> models.EventPage:
    """The cluster's history, oldest first."""
    cluster = await context.clusters.get(user, name)
    events = await context.registry.clusters.events(cluster.name, query.after, query.limit)
    has_more = events and events[-1].sequence < cluster.events_noted
    return models.EventPage(
        items=[event_report(event) for event in events],
        next=events[-1].sequence if has_more else None,
    )


@routes.add(
    "GET",
    "/clusters/{name}/events/stream",
    {200: "text/event-stream"},
    {"Last-Event-ID": "Resume after this `sequence`."},
)
async def stream_events(
    context: Context, request: web.Request, user: User, name: str, query: models.StreamQuery
) -> web.StreamResponse:
    """The history and what follows, as server-sent events, until the cluster has ended."""
    cluster = await context.clusters.get(user, name)
    resumed = request.headers.get("Last-Event-ID", str(query.after))
    if not re.fullmatch(r"[0-9]{1,18}", resumed):
        raise Invalid("Last-Event-ID takes an event's sequence number.")
    events = _events(context, cluster.name, int(resumed))
    async with context.sharing.while_permitted(user, cluster, Right.VIEW):
        return await stream(request, "text/event-stream", events)


@routes.add("GET", "/clusters/{name}/logs", {200: "text/plain"})
async def get_log(
    context: Context, request: web.Request, user: User, name: str, query: models.LogQuery
) -> web.StreamResponse:
    """A member's output: up to its last MiB while it runs, and a saved tail afterwards."""
    cluster = await context.clusters.get(user, name)
    member = context.logs.member(cluster, query.member)
    chunks = context.logs.read(user.name, cluster, member, query.tail, follow=query.follow)
    async with context.sharing.while_permitted(user, cluster, Right.VIEW):
        return await stream(request, "text/plain; charset=utf-8", chunks)


async def _events(context: Context, name: str, after: int) -> AsyncIterator[bytes]:
    def has_news(cluster: Cluster) -> bool:
        return cluster.events_noted > after

    clusters = context.registry.clusters
    yield b": connected\n\n"
    while True:
        cluster = await clusters.wait_for(name, has_news, _KEEP_ALIVE_PERIOD)
        for event in await clusters.events(name, after, 1000) if has_news(cluster) else ():
            after = event.sequence
            yield f"id: {after}\ndata: {event_report(event).model_dump_json()}\n\n".encode()
        if cluster.ended_at is not None:
            return
        yield b": waiting\n\n"
