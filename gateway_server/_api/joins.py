"""The requests of a machine that joins workers: first with its join ticket, then with theirs."""

from aiohttp import web

from gateway_agent.join.messages import Admission, Dismissal

from .._errors import Forbidden
from .._model import JOINED, Cluster
from .._proxy import connection_of
from .._services import Admitted, Machine
from ..backends import Resources
from .charging import charge_agent
from .context import Context
from .members import calling_member, ticket_in
from .models import joins as models
from .parsing import read_body
from .routing import Routes

routes = Routes("/api/v2")


@routes.add("GET", "/joins/{name}/agent")
async def get_agent(context: Context, request: web.Request, name: str) -> web.Response:
    cluster = await _invited_to(context, request, name)
    return web.Response(body=context.joins.agent(cluster, ticket_in(request)))


@routes.add("POST", "/joins/{name}")
async def join(context: Context, request: web.Request, name: str) -> web.Response:
    cluster = await _invited_to(context, request, name)
    offer = await read_body(request, models.Offer, context.body_timeout)
    each = Resources(offer.cores, offer.memory, offer.gpus)
    machine = Machine(offer.attempt, offer.host, offer.workers, each)
    return _admission(context, await context.joins.admit(cluster, ticket_in(request), machine))


@routes.add("POST", "/members/{name}/{member}/successor")
async def join_again(context: Context, request: web.Request, member: str) -> web.Response:
    cluster = await _joined_to(context, request)
    return _admission(context, await context.joins.admit_successor(cluster, member))


def _admission(context: Context, admitted: Admitted) -> web.Response:
    admission: Admission = {
        "files": {file: content.decode() for file, content in admitted.files.items()},
        "orphan_timeout": context.streams.resume_timeout,
        "workers": [
            {"name": worker, "ticket": ticket, "environment": admitted.environments[worker]}
            for worker, ticket in admitted.tickets.items()
        ],
    }
    return web.json_response(admission)


@routes.add("GET", "/members/{name}/{member}/dismissal")
async def await_dismissal(context: Context, request: web.Request, member: str) -> web.Response:
    cluster = await _joined_to(context, request)
    connection_of(request).cancel_on_hang_up()
    dismissal: Dismissal | None = None
    if reason := await context.joins.await_dismissal(cluster, member):
        dismissal = {"message": reason.message, "is_failure": reason.failure, "code": reason.code}
    return web.json_response(dismissal)


@routes.add("PUT", "/members/{name}/{member}/retirement")
async def retire(context: Context, request: web.Request, member: str) -> web.Response:
    await context.joins.retire(await _joined_to(context, request), member)
    return web.json_response({})


@routes.add("PUT", "/members/{name}/{member}/exit")
async def note_exit(context: Context, request: web.Request, member: str) -> web.Response:
    cluster = await _joined_to(context, request)
    ended = await read_body(request, models.Exit, context.body_timeout)
    await context.joins.note_exit(cluster, member, ended.status)
    return web.json_response({})


async def _invited_to(context: Context, request: web.Request, name: str) -> Cluster:
    cluster = await context.joins.identify(name, ticket_in(request))
    charge_agent(request, cluster)
    return cluster


async def _joined_to(context: Context, request: web.Request) -> Cluster:
    cluster, member = await calling_member(context, request)
    if member.backend != JOINED:
        raise Forbidden("This route is for joined workers.")
    charge_agent(request, cluster)
    return cluster
