"""The tickets with which users join workers from their own machines."""

from aiohttp import web

from gateway_agent.join.messages import Invitation

from ..._engines import join_script
from ..._login import is_https
from ..._model import JoinTicket
from ...models import User
from ..context import Context
from ..models import joins as models
from ..models.common import moment
from ..routing import Routes, reply

routes = Routes("/api/v2/clusters/{name}/join-tickets")


@routes.add("POST", "", {201: models.IssuedJoinTicket})
async def make_join_ticket(
    context: Context, request: web.Request, user: User, name: str, body: models.NewJoinTicket
) -> web.Response:
    """Make a ticket, and a script that holds it. Whoever has the script can join workers."""
    cluster, ticket, secret = await context.joins.make_ticket(
        user, name, body.workers, body.expires_in
    )
    own = f"{'https' if is_https(request) else 'http'}://{request.host}{context.prefix}"
    invitation: Invitation = {
        "url": (body.address or context.public_url or own).rstrip("/"),
        "trusted": body.trusted,
        "cluster": cluster.name,
        "ticket": secret,
        "cores": body.cores,
        "memory": body.memory,
        "gpus": body.gpus,
    }
    issued = models.IssuedJoinTicket(**dict(_report(ticket)), script=join_script(invitation))
    return reply(issued, 201)


@routes.add("GET", "")
async def list_join_tickets(context: Context, user: User, name: str) -> models.JoinTicketList:
    """Your tickets for the cluster, oldest first. Its owner and admins see everybody's."""
    return models.JoinTicketList(items=list(map(_report, await context.joins.tickets(user, name))))


@routes.add("DELETE", "/{ticket}")
async def revoke_join_ticket(
    context: Context, user: User, name: str, ticket: str
) -> models.JoinTicketReport:
    """Revoke a ticket. The workers that it admitted are cut off at once, with their results."""
    return _report(await context.joins.revoke(user, name, ticket))


def _report(ticket: JoinTicket) -> models.JoinTicketReport:
    return models.JoinTicketReport(
        id=ticket.id,
        made_by=ticket.maker,
        created_at=moment(ticket.created_at),
        expires_at=moment(ticket.expires_at),
        workers=ticket.workers,
        used=ticket.used,
        revoked=ticket.revoked is not None,
    )
