"""Joining workers from any machine: users make tickets, and machines exchange them for workers."""

import time
from dataclasses import dataclass, replace

from .._engines import Engines, member_environment, ticket_for
from .._errors import Conflict, Forbidden, Invalid, NotFound, OlderReplica, Unauthenticated
from .._model import (
    Cluster,
    Endpoint,
    JoinedHandle,
    JoinTicket,
    MemberRecord,
    Phase,
    Reason,
    Right,
    Status,
)
from .._registry import Registry
from .._text import shown
from ..models import User
from . import join_tickets
from .clusters import Clusters
from .joined_members import Machine, add_successor, add_workers

_LONGEST_HOLD = 20


@dataclass(frozen=True, slots=True)
class Admitted:
    """All that a machine needs to run its workers."""

    files: dict[str, bytes]
    tickets: dict[str, str]
    """By the workers' names."""
    environments: dict[str, dict[str, str]]


class Joins:
    def __init__(
        self,
        registry: Registry,
        engines: Engines,
        clusters: Clusters,
        is_allowed: bool,
        worker_limit: int,
    ) -> None:
        self._registry, self._engines, self._clusters = registry, engines, clusters
        self._is_allowed, self._worker_limit = is_allowed, worker_limit

    # For users

    async def make_ticket(
        self, user: User, name: str, workers: int, lifetime: float
    ) -> tuple[Cluster, JoinTicket, str]:
        """Return the cluster, the ticket and its secret."""
        made: list[tuple[JoinTicket, str]] = []

        def edit(draft: Cluster, _: object) -> None:
            self._require_joinable(draft)
            made.append(join_tickets.issue(draft, user, workers, lifetime))

        changed = await self._clusters.change(user, name, Right.USE, edit)
        return changed.cluster, *made[-1]

    async def tickets(self, user: User, name: str) -> list[JoinTicket]:
        """The owner and admins see all, and others their own."""
        cluster = await self._clusters.get(user, name)
        return [one for one in cluster.join_tickets if _may_revoke(user, cluster, one)]

    async def revoke(self, user: User, name: str, ticket_id: str) -> JoinTicket:
        def own(cluster: Cluster) -> JoinTicket:
            for ticket in cluster.join_tickets:
                if ticket.id == ticket_id.strip().lower() and _may_revoke(user, cluster, ticket):
                    return ticket
            raise NotFound(f"The cluster has no join ticket {shown(ticket_id)} of yours.")

        def edit(draft: Cluster, _: object) -> None:
            join_tickets.revoke(draft, own(draft), f"{user.name} did so.", user.name)

        return own((await self._clusters.change(user, name, Right.VIEW, edit)).cluster)

    # For machines

    async def identify(self, name: str, secret: str) -> Cluster:
        def is_valid(cluster: Cluster) -> bool:
            return not cluster.is_damaged and join_tickets.find(cluster, secret) is not None

        if not (cluster := await self._registry.clusters.find_live(name, is_valid)):
            raise Unauthenticated("This is no join ticket of a running cluster. It may have ended.")
        return cluster

    def agent(self, cluster: Cluster, secret: str) -> bytes:
        """Return the archive of the code that runs on the machine."""
        self._require_joinable(cluster)
        join_tickets.require_room(_ticket(cluster, secret), 1)
        return self._engines[cluster.engine].agent.archive

    async def admit(self, cluster: Cluster, secret: str, machine: Machine) -> Admitted:
        def edit(draft: Cluster) -> tuple[Cluster, list[MemberRecord]]:
            self._require_joinable(draft)
            ticket = _ticket(draft, secret)
            handle = JoinedHandle(ticket.id, machine.attempt)
            present = join_tickets.joined_workers(draft)
            if earlier := [one for one in present if JoinedHandle.of(one) == handle]:
                return draft, earlier
            join_tickets.require_room(ticket, machine.workers)
            join_tickets.update(draft, replace(ticket, used=ticket.used + machine.workers))
            added = add_workers(draft, ticket, machine, self._worker_limit)
            engine.require_room_for_itself(draft.spec.groups[str(added[0].group)])
            return draft, added

        engine = self._engines[cluster.engine]
        cluster, workers = await self._registry.clusters.update(cluster.name, edit)
        return self._admitted(cluster, workers)

    async def admit_successor(self, cluster: Cluster, member: str) -> Admitted:
        def edit(draft: Cluster) -> tuple[Cluster, list[MemberRecord]]:
            self._require_joinable(draft)
            worker = draft.members.get(member)
            if not (worker and worker.reason and worker.reason.code == "worker_retired"):
                raise Conflict("Only a worker that was retired gets a successor.")
            valid = {ticket.id for ticket in draft.join_tickets if not ticket.revoked}
            if join_tickets.ticket_id_of(worker) not in valid:
                raise Conflict("The worker's join ticket was revoked.")
            return draft, [add_successor(draft, worker)]

        return self._admitted(*await self._registry.clusters.update(cluster.name, edit))

    def _admitted(self, cluster: Cluster, workers: list[MemberRecord]) -> Admitted:
        return Admitted(
            dict(self._engines[cluster.engine].worker_shape(cluster, str(workers[0].group)).files),
            {worker.name: ticket_for(cluster, worker.name) for worker in workers},
            {worker.name: member_environment(cluster, worker) for worker in workers},
        )

    async def await_dismissal(self, cluster: Cluster, member: str) -> Reason | None:
        """Return why the worker must stop or, after a while, None."""

        def reason(seen: Cluster) -> Reason | None:
            worker = seen.members.get(member)
            if worker and not worker.is_finishing:
                return None
            gone = Reason("worker_lost", "The cluster no longer has this worker.")
            return seen.stop_reason or (worker and worker.reason) or gone

        return reason(await self._registry.clusters.wait_for(cluster.name, reason, _LONGEST_HOLD))

    async def retire(self, cluster: Cluster, member: str) -> None:
        """Have the worker hand over its results, because its machine wants to leave."""

        def edit(draft: Cluster) -> None:
            worker, now = draft.members.get(member), time.time()
            if worker and worker.is_starting:
                draft.dismiss(worker, now, Reason("worker_cancelled", "Its machine left."))
            elif worker and worker.phase is Phase.RUNNING:
                draft.members.put(
                    replace(worker, phase=Phase.RETIRING, phase_since=now, retire_at=now)
                )
                message = f"{worker.short_name.capitalize()} retires, since {worker.host} leaves."
                draft.note(now, "machine_leaving", message, member=worker.id)

        await self._registry.clusters.update(cluster.name, edit)

    async def note_exit(self, cluster: Cluster, member: str, status: int) -> None:
        def edit(draft: Cluster) -> None:
            if (worker := draft.members.get(member)) and worker.phase is not Phase.ENDED:
                draft.members.put(replace(JoinedHandle.of(worker), exit_status=status).on(worker))

        await self._registry.clusters.update(cluster.name, edit)

    def _require_joinable(self, cluster: Cluster) -> None:
        if not self._is_allowed:
            raise Forbidden("This gateway's admin has turned off the joining of workers.")
        if self._registry.replicas.has_older:
            raise OlderReplica("Joining needs all of the gateway's replicas upgraded.")
        if not (engine := self._engines[cluster.engine]).spans_backends:
            raise Invalid(f"Workers cannot be joined to a {engine.title} cluster.")
        if cluster.status is not Status.RUNNING:
            why = cluster.stop_reason.message if cluster.stop_reason else "It is still starting."
            raise Conflict(f"The cluster {cluster.name} is not running. {why}")
        if Endpoint.RELAY not in cluster.endpoints:
            raise Conflict("The cluster is from before an upgrade, and cannot take joined workers.")


def _ticket(cluster: Cluster, secret: str) -> JoinTicket:
    if (ticket := join_tickets.find(cluster, secret)) is None:
        raise Unauthenticated("This is no join ticket of the cluster any more.")
    return ticket


def _may_revoke(user: User, cluster: Cluster, ticket: JoinTicket) -> bool:
    return user.admin or user.name in (cluster.owner, ticket.maker)
