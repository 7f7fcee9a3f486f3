"""Serves the agents of schedulers. Users run code in schedulers, so no agent is trusted."""

import asyncio
import contextlib
import functools
import hmac
import itertools
import operator
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import replace

from gateway_agent.messages import GroupOrders, Orders

from .._engines import is_ticket_of
from .._errors import Conflict, Unauthenticated, Unavailable
from .._model import (
    STARTING_PHASES,
    Cluster,
    ConfiguredBackend,
    MemberRecord,
    MemberRole,
    SoftwareStatus,
)
from .._registry import Registry
from .._tasks import Tasks
from .._text import storable
from .agent_reports import AgentReport, SoftwareProgress
from .work_reports import enter_work, news_for_clients
from .worker_presence import JoinedWorkers, Presences

# Reports take time to arrive, so the same idle spell is dated a little differently each time.
_SAME_IDLE_SPELL = 0.5


class Agents:
    def __init__(self, registry: Registry, backends: Mapping[str, ConfiguredBackend]) -> None:
        self._registry, self._backends = registry, backends
        self._numbers = itertools.count(1)
        self._tasks = Tasks()

    async def identify(
        self, name: str, token: str, role: MemberRole = MemberRole.SCHEDULER
    ) -> Cluster:
        """Return the live record whose primary member has this role and this token."""

        def is_its_token(cluster: Cluster) -> bool:
            is_same = token.isascii() and hmac.compare_digest(
                token, cluster.credentials.agent_token
            )
            return is_same and not cluster.is_damaged and cluster.purpose.primary_role is role

        if (known := self._registry.clusters.get_live(name)) and known.is_damaged:
            # An agent that is turned away closes its scheduler, with all that it computes.
            raise Unavailable("The gateway cannot read its record of this cluster.")
        if not (cluster := await self._registry.clusters.find_live(name, is_its_token)):
            raise Unauthenticated("This token speaks for no live cluster of that name.")
        return cluster

    async def identify_member(
        self, name: str, member: str, ticket: str
    ) -> tuple[Cluster, MemberRecord]:
        """Return the live record and the member of it that has this ticket, in whatever phase."""

        def is_valid(cluster: Cluster) -> bool:
            is_usable = member in cluster.members and not (cluster.is_damaged or cluster.builds)
            return is_usable and is_ticket_of(cluster, member, ticket)

        if not (cluster := await self._registry.clusters.find_live(name, is_valid)):
            raise Unauthenticated("This ticket speaks for no live member of that name.")
        return cluster, cluster.members[member]

    @contextlib.asynccontextmanager
    async def linked(self, name: str, first: AgentReport) -> AsyncIterator["AgentLink"]:
        """Record a new connection with its first report, so that no stale state counts."""
        key = f"{self._registry.replicas.own_name}/{next(self._numbers)}"
        link = AgentLink(self._registry, self._backends, name, key)
        try:
            await link.take(first, is_first=True)
            del first  # The link may last for days, beside thousands of others.
            yield link
        finally:
            self._tasks.spawn(f"note that the agent of {name} has gone", link.release())

    async def close(self) -> None:
        await self._tasks.close()


class AgentLink:
    """Only a cluster's latest link counts: an older one may still hold reports that are stale."""

    def __init__(
        self, registry: Registry, backends: Mapping[str, ConfiguredBackend], name: str, key: str
    ) -> None:
        self._registry, self._backends, self._name, self._key = registry, backends, name, key
        self._presences, self._joined = Presences(), JoinedWorkers()

    async def take(self, report: AgentReport, *, is_first: bool = False) -> None:
        def edit(draft: Cluster) -> None:
            if is_first or draft.agent_link == self._key:
                now = time.time()
                _enter(draft, report, now)
                self._presences.enter(draft.members, report.workers, report.expiring, now)
                draft.agent_link = self._key
                enter_work(draft, report, now)

        await self._registry.clusters.update(self._name, edit)

    async def next_orders(self, sent: Orders | None) -> Orders | None:
        """Wait for orders that differ from those sent. Return None once the link has ended."""

        def orders(cluster: Cluster) -> Orders | None:
            if cluster.ended_at is not None or cluster.agent_link != self._key:
                return None
            return {
                "groups": _group_orders(cluster, self._joined, self._full_groups(cluster)),
                "adaptive_period": cluster.spec.adaptive_period,
                "urls": self._registry.replicas.urls(cluster.backend),
                "retire_timeout": self._backends[cluster.backend].policy.worker_retire_timeout,
                "software": cluster.software.revision if cluster.software else 0,
                "news": news_for_clients(cluster),
                "dials_out": cluster.spec.dials_out,
                "spans_networks": any(one.network for one in cluster.spec.groups.values()),
                "wants_use": True,
            }

        def has_news(cluster: Cluster) -> bool:
            return orders(cluster) != sent or cluster.agent_link != self._key

        return orders(await self._registry.clusters.wait_for(self._name, has_news))

    def _full_groups(self, cluster: Cluster) -> list[str]:
        """The agent needs these only to replace workers, once the software has been changed."""
        if cluster.software is None:
            return []
        quotas, fleet = (
            self._backends[cluster.backend].policy.quotas,
            self._registry.clusters.fleet(),
        )
        return [
            name
            for name, group in cluster.groups.items()
            if cluster.spec.groups[name].is_joined
            or min(cluster.room(name).workers, quotas.allowance(cluster, name, fleet).workers)
            <= group.target
        ]

    async def release(self) -> None:
        def edit(draft: Cluster) -> None:
            if draft.agent_link == self._key:
                draft.agent_link = None

        while self._registry.clusters.get_live(self._name):
            with contextlib.suppress(Unavailable):
                return await self._registry.clusters.update(self._name, edit)
            await asyncio.sleep(1)
        return None


def _enter(cluster: Cluster, report: AgentReport, now: float) -> None:
    if cluster.agent_instance is None:
        # Only the first report may name ports, so those that were probed stay the ones in use.
        cluster.agent_instance = report.instance
        cluster.endpoints = report.endpoints
        cluster.versions = report.versions
    elif cluster.agent_instance != report.instance:
        raise Conflict("Another scheduler checked in for this cluster first.")
    for group in cluster.groups.values():
        group.demand = report.demand.get(group.name)
    if report.software:
        _enter_software(cluster, report.software)
    idle_since = None if report.idle_for is None else now - report.idle_for
    if abs((idle_since or 0) - (cluster.idle_since or 0)) > _SAME_IDLE_SPELL:
        cluster.idle_since = idle_since


def _enter_software(cluster: Cluster, progress: SoftwareProgress) -> None:
    said = progress.waiting, progress.warning, progress.problem
    waiting, warning, problem = (text and storable(text) for text in said)
    build, software = cluster.software_status.build, cluster.software
    cluster.software_status = SoftwareStatus(build, waiting, progress.applied, warning, problem)
    if software and software.is_on_trial and progress.applied >= software.revision:
        kept = replace(software, packages=None, code=None) if problem else software
        cluster.software = replace(kept, is_on_trial=False)


def _group_orders(
    cluster: Cluster, joined: JoinedWorkers, full: Collection[str]
) -> dict[str, GroupOrders]:
    groups: dict[str, GroupOrders] = {}
    for name, chain in cluster.spec.chains.items():
        group, spec = cluster.groups[name], cluster.spec.groups[name]
        members, retiring = zip(*(joined.of(cluster.members, part) for part in chain), strict=True)
        groups[name] = {
            "target": cluster.target(name),
            "adaptive": group.spares_busy_workers,
            "minimum": group.minimum,
            "maximum": group.maximum,
            "starting": any(cluster.members.count(part, STARTING_PHASES) for part in chain),
            "has_room": any(part not in full for part in chain),
            "members": _together(members),
            "retire": _together(retiring),
            "overflow": list(members[1:]),
            "cores": spec.resources.cores,
            "gpus": spec.resources.gpus,
            "processes": spec.processes,
            "threads": spec.threads,
            "memory": spec.resources.memory // spec.processes,
            "resources": spec.task_resources,
        }
    return groups


def _together(lists: Sequence[list[str]]) -> list[str]:
    """A single list is not copied, since orders are made at every change of a cluster."""
    return functools.reduce(operator.add, lists)
