"""The edits that make, check and revoke a cluster's join tickets."""

import hashlib
import hmac
import secrets
import time
from dataclasses import replace

from .._errors import Conflict
from .._model import JOINED, Cluster, JoinedHandle, JoinTicket, Level, MemberRecord, Reason, Right
from .._text import counted
from ..models import User

MOST_TICKETS = 100


def issue(cluster: Cluster, user: User, workers: int, lifetime: float) -> tuple[JoinTicket, str]:
    """Return the new ticket and its secret, of which only a hash is stored."""
    now, secret = time.time(), f"join-{secrets.token_urlsafe(32)}"
    kept = list(cluster.join_tickets)
    if len(kept) >= MOST_TICKETS:
        in_use = {ticket_id_of(worker) for worker in joined_workers(cluster)}
        spent = [one for one in kept if not (one.is_open(now) or one.id in in_use)]
        if not spent:
            raise Conflict(f"A cluster can have {MOST_TICKETS} join tickets in use. Revoke one.")
        kept.remove(spent[0])
    groups = tuple(sorted(user.groups))
    ticket = JoinTicket(
        secrets.token_hex(4), _hash(secret), user.name, groups, now, now + lifetime, workers
    )
    cluster.join_tickets = (*kept, ticket)
    message = f"Made the join ticket {ticket.id}, for {counted(workers, 'worker')}."
    cluster.note(now, "join_ticket", message, by=user.name)
    return ticket, secret


def find(cluster: Cluster, secret: str) -> JoinTicket | None:
    given = _hash(secret)
    return next(
        (t for t in cluster.join_tickets if hmac.compare_digest(t.secret_hash, given)), None
    )


def require_room(ticket: JoinTicket, workers: int) -> None:
    """Raise `Conflict` unless the ticket still admits so many workers."""
    left = ticket.workers - ticket.used
    if ticket.revoked:
        raise Conflict(f"The join ticket was revoked. {ticket.revoked}")
    if time.time() >= ticket.expires_at:
        raise Conflict("The join ticket has expired. Make a new one.")
    if not left:
        admitted = counted(ticket.workers, "worker")
        raise Conflict(f"The join ticket is used up: it has admitted its {admitted}.")
    if left < workers:
        raise Conflict(f"The join ticket admits {counted(left, 'more worker')}, not {workers}.")


def update(cluster: Cluster, changed: JoinTicket) -> None:
    cluster.join_tickets = tuple(changed if t.id == changed.id else t for t in cluster.join_tickets)


def revoke(cluster: Cluster, ticket: JoinTicket, why: str, by: str) -> None:
    """Its workers are dismissed in the same commit, which cuts their connections."""
    if ticket.revoked:
        return
    now = time.time()
    update(cluster, replace(ticket, revoked=why))
    message = f"The join ticket {ticket.id} was revoked. {why}"
    workers = [one for one in joined_workers(cluster) if ticket_id_of(one) == ticket.id]
    cluster.note(now, "ticket_revoked", message, Level.WARNING if workers else Level.INFO, by=by)
    for worker in workers:
        cluster.dismiss(worker, now, Reason("ticket_revoked", message, True, worker.id))


def revoke_unshared(cluster: Cluster, by: str) -> None:
    """Revoke the tickets of those who may no longer use the cluster."""
    for ticket in cluster.join_tickets:
        if Right.USE not in cluster.rights(ticket.made_by):
            revoke(cluster, ticket, f"{ticket.maker} may no longer use the cluster.", by)


def joined_workers(cluster: Cluster) -> list[MemberRecord]:
    """Return those that have not been dismissed."""
    groups = [name for name in cluster.groups if cluster.backend_of(name) == JOINED]
    return [one for name in groups for one in cluster.workers(name) if not one.is_finishing]


def ticket_id_of(worker: MemberRecord) -> str:
    return JoinedHandle.of(worker).ticket


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
