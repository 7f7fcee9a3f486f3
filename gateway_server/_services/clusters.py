"""What users do with their clusters. A change records what is wanted, and the reconciler acts."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from cachetools import LRUCache

from .._errors import Conflict, Damaged, Invalid, NotFound, OverQuota, Unavailable
from .._model import (
    DAMAGED_CLUSTER,
    THE_GATEWAY,
    Blueprint,
    Claimant,
    Cluster,
    Endpoint,
    FleetView,
    Level,
    QuotaRules,
    Reason,
    Right,
    Status,
    claim,
    claimant_of,
    firm_part,
    is_releasing,
    new_dashboard_secret,
    payer_of,
    times,
)
from .._registry import AuditEntry, Registry, RequestKey
from .._text import counted, is_one_line, shown
from .._tls import Credentials
from ..models import User
from .admission import Admission
from .cluster_requests import GENERATED_NAME, CreateRequest, folded
from .costs import Cost, Costs
from .line import join_line_if_need_be, require_fit, require_line, waits_for_borrowers
from .permissions import remark, require_right
from .sizing import Size, Sizing, group_named, workers_for
from .software_requests import SoftwareAdmission
from .user_secrets import secret_values

_LONGEST_WAIT_FOR_ROOM = 10


@dataclass(frozen=True, slots=True)
class Changed:
    cluster: Cluster
    warning: str | None = None
    """How the result differs from what was asked for."""
    is_new: bool = False


class Clusters:
    def __init__(
        self,
        registry: Registry,
        admission: Admission,
        software: SoftwareAdmission,
        quotas: QuotaRules,
        costs: Costs,
    ) -> None:
        self._costs = costs
        self._registry = registry
        self._admission = admission
        self._software = software
        self._quotas = quotas
        self._is_closing = False
        self._fetches = LRUCache[tuple[str, str], bool](10_000)

    async def get(self, user: User, name: str, right: Right = Right.VIEW) -> Cluster:
        """A cluster by its name, or one of the user's own by its alias."""
        key = folded(name)
        await self._registry.refresh()
        if GENERATED_NAME.fullmatch(key):
            cluster: Cluster | None = await self._registry.clusters.get(key)
        else:
            cluster = (
                await self._registry.clusters.by_alias(user.name, key) if is_one_line(key) else None
            )
        if cluster is None or not cluster.purpose.is_listed:
            raise NotFound(f"There is no cluster {shown(name)}.")
        require_right(user, cluster, right)
        return cluster

    async def get_running(self, user: User, name: str) -> Cluster:
        """For traffic to the scheduler, which goes on while the database is away."""
        cluster = self._registry.clusters.get_live(name)
        if not (
            cluster
            and Endpoint.STREAM in cluster.endpoints
            and cluster.status is Status.RUNNING
            and Right.USE in cluster.rights(user)
        ):
            cluster = await self.get(user, name, Right.USE)
        if cluster.status is not Status.RUNNING:
            why = cluster.stop_reason.message if cluster.stop_reason else "It is still starting."
            raise Conflict(f"The cluster {cluster.name} is not running. {why}")
        return cluster

    async def credentials(self, user: User, cluster: Cluster) -> Credentials:
        """Return the TLS credentials. They cannot be revoked, so others' fetches are audited."""
        require_right(user, cluster, Right.USE)
        _require_whole(cluster)
        if user.name != cluster.owner and (fetch := (user.name, cluster.name)) not in self._fetches:
            message = "Fetched the cluster's TLS credentials."
            entry = AuditEntry(
                user.name, "credentials", message, cluster.owner, cluster.name, cluster.alias
            )
            await self._registry.audit.add(entry)
            self._fetches[fetch] = True
        return cluster.credentials

    async def create(self, user: User, request: CreateRequest, key: str | None = None) -> Changed:
        """A new cluster, unless the request's key or alias already stands for one."""
        alias, groups = request.checked_alias(), request.checked_groups()
        request_key = RequestKey(key, request.digest()) if key else None
        if request_key and (
            repeated := await self._registry.clusters.by_request(user.name, request_key)
        ):
            return Changed(repeated)
        await self._registry.refresh()
        admitted = await self._admit(user, request)
        software = await self._software.admit(user.name, request.software, admitted.engine)
        values = await secret_values(self._registry, user, request.secrets)
        if alias and (held := await self._holder(user, alias)):
            differing = [
                n for n in request.options if held.options.get(n) != admitted.options.get(n)
            ]
            if groups and _own_groups(held) != groups.keys():
                differing.append("groups")
            if held.engine != admitted.engine:
                differing.append("engine")
            if software and not software.is_like(held.software):
                differing.append("software")
            if values and set(values) != {one for one in held.secrets if one.use}:
                differing.append("secrets")
            if request.tags and request.tags != held.tags:
                differing.append("tags")
            warning = f"{alias!r} already exists and keeps its own {', '.join(differing)}."
            return Changed(held, warning if differing else None)
        try:
            cluster = admitted.build(secrets.token_hex(8), user.name, user.groups, time.time())
            cluster.alias, cluster.secrets, cluster.tags = alias, values, request.tags
            cluster.give_software(software)
            cluster.lease_renewed_at = cluster.created_at if request.lease else None
            if created := await self._add(cluster, request, request_key, admitted.warning):
                warnings = created.warning, self._costs.warning(user, request.tags)
                return replace(created, warning=" ".join(filter(None, warnings)) or None)
        except OverQuota:
            repeats = request_key and await self._registry.clusters.by_request(
                user.name, request_key
            )
            if not (repeats or (alias and await self._holder(user, alias))):
                raise
        return await self.create(user, request, key)  # A twin request won the race; return its.

    async def price(self, user: User, request: CreateRequest) -> tuple[Cost | None, str | None]:
        """Return what such a cluster would cost an hour, and a warning if its caps allow less."""
        await self._registry.refresh()
        admitted = await self._admit(user, request)
        room = {name: admitted.spec.chain_room(name).workers for name in admitted.spec.chains}
        counts = {name: min(count, room[name]) for name, count in request.counts().items()}
        workers = counted(sum(counts.values()), "worker")
        warning = f"That is the price of {workers}, since the cluster's caps allow no more."
        cost = self._costs.hourly_price(admitted, counts)
        return cost, warning if cost and counts != request.counts() else None

    async def scale(
        self,
        user: User,
        name: str,
        size: Size,
        group: str | None = None,
        *,
        wait_in_line: bool = False,
    ) -> Changed:
        cluster = await self.get(user, name, Right.USE)
        group = group_named(cluster, group)
        count = workers_for(cluster.spec.groups[group].resources, size)
        if (more := min(count, cluster.chain_room(group).workers) - cluster.target(group)) > 0:
            needs = times(more, cluster.spec.groups[group].resources)
            claimant = Claimant("Its workers", payer_of(cluster), cluster.backend_of(group), needs)
            wait_in_line |= waits_for_borrowers(self._registry, self._quotas, claimant)
        await self._await_room(cluster, {group: count}, in_line=wait_in_line)
        return await self._resize(
            user, cluster.name, group, lambda sizing: sizing.scale(count, wait_in_line=wait_in_line)
        )

    async def adapt(
        self,
        user: User,
        name: str,
        minimum: int | None,
        maximum: int | None,
        active: bool,
        group: str | None = None,
    ) -> Changed:
        if minimum is not None and maximum is not None and minimum > maximum:
            raise Invalid(f"minimum ({minimum}) must not be more than maximum ({maximum}).")
        if not active:
            return await self._resize(user, name, group, Sizing.stop_adapting)
        return await self._resize(user, name, group, lambda s: s.adapt(minimum or 0, maximum))

    async def set_lease(self, user: User, name: str, is_held: bool) -> Changed:
        def edit(draft: Cluster, _: FleetView) -> None:
            if is_held != (draft.lease_renewed_at is not None):
                message = f"The cluster {'now' if is_held else 'no longer'} stops with its client."
                draft.note(time.time(), "lease", message, by=user.name)
            draft.lease_renewed_at = time.time() if is_held else None

        return await self.change(user, name, Right.MANAGE, edit)

    async def reset_dashboard_link(self, user: User, name: str) -> Changed:
        def edit(draft: Cluster, _: FleetView) -> None:
            draft.dashboard_secret = new_dashboard_secret()
            message = "The old dashboard link was revoked."
            draft.note(time.time(), "link_reset", message, by=user.name)

        return await self.change(user, name, Right.MANAGE, edit)

    async def stop(
        self, user: User, name: str, why: str | None = None, *, is_expected: bool = False
    ) -> Cluster:
        """`is_expected` says that the owner's connected clients need no warning."""
        cluster = await self.get(user, name, Right.STOP)
        reason = stop_reason(user, cluster.owner, why)
        is_expected = is_expected and user.name == cluster.owner
        return await self._stop(cluster.name, reason, user.name, is_expected=is_expected)

    async def stop_all(self, reason: Reason) -> None:
        """Refuse new clusters, stop the others, and wait until all have ended."""
        self._is_closing = True
        await self._registry.refresh()
        while live := self._live_with_builds():
            for cluster in live:
                await self._stop(cluster.name, reason, THE_GATEWAY)
            for cluster in live:
                await self._registry.clusters.wait_for(cluster.name, lambda seen: seen.ended_at)

    async def change(
        self, user: User, name: str, right: Right, edit: Callable[[Cluster, FleetView], str | None]
    ) -> Changed:
        """`edit` returns a warning, if it has one."""

        def guarded(draft: Cluster, fleet: FleetView) -> Changed:
            require_right(user, draft, right)
            _require_whole(draft)
            if draft.stop_reason:
                raise Conflict(
                    f"The cluster {draft.name} is no longer running. {draft.stop_reason.message}"
                )
            return Changed(draft, edit(draft, fleet))

        return await self._registry.clusters.update_among(
            (await self.get(user, name, right)).name, guarded
        )

    async def _admit(self, user: User, request: CreateRequest) -> Blueprint:
        await self._costs.check_payer(user, request.tags)
        own = {name: group.options for name, group in request.checked_groups().items()}
        return await self._admission.admit(
            user, request.options, own, request.engine, request.engine_arguments
        )

    def _live_with_builds(self) -> list[Cluster]:
        """Jobs' runs are left out, since they stop with their jobs."""
        live = self._registry.clusters.live(with_runs=True)
        return [one for one in live if one.purpose.is_listed or one.builds]

    async def _holder(self, user: User, alias: str) -> Cluster | None:
        cluster = await self._registry.clusters.by_alias(user.name, alias)
        return cluster if cluster and not cluster.stop_reason else None

    async def _add(
        self, cluster: Cluster, request: CreateRequest, key: RequestKey | None, warning: str | None
    ) -> Changed | None:
        counts, whole = request.counts(), cluster.draft()
        _request_workers(whole, counts)
        in_line = request.wait_in_line or waits_for_borrowers(
            self._registry, self._quotas, claimant_of(whole)
        )

        def admit(draft: Cluster, fleet: FleetView) -> Changed:
            if self._is_closing:
                raise Unavailable("The gateway is shutting down.")
            whose, firm = (payer_of(draft), draft.backend), firm_part(draft.spec)
            if in_line:
                _request_workers(draft, counts)
                join_line_if_need_be(draft, self._quotas, fleet)
            elif refusal := self._quotas.refusal(
                Claimant("Its scheduler", *whose, claim(draft), firm=firm), fleet
            ):
                raise OverQuota(refusal)
            message = f"Created by {draft.owner} on the backend {draft.backend}."
            draft.note(draft.created_at, "created", message, by=draft.owner)
            if warning:
                draft.note(draft.created_at, "backend_left_out", warning, Level.WARNING)
            warnings = [warning] + [
                Sizing(draft, group, draft.owner, self._quotas, fleet).scale(count)
                for group, count in counts.items()
                if count
            ]
            return Changed(draft, " ".join(filter(None, warnings)) or None, is_new=True)

        await self._registry.require_room()
        await self._await_room(cluster, counts, in_line=in_line)
        return await self._registry.clusters.add(cluster, key, admit)

    async def _resize(
        self, user: User, name: str, group: str | None, edit: Callable[[Sizing], str | None]
    ) -> Changed:
        def resize(draft: Cluster, fleet: FleetView) -> str | None:
            warning = edit(Sizing(draft, group_named(draft, group), user.name, self._quotas, fleet))
            if draft.is_in_line:
                require_fit(draft, self._quotas, fleet)
            return warning

        return await self.change(user, name, Right.USE, resize)

    async def _await_room(self, cluster: Cluster, counts: dict[str, int], *, in_line: bool) -> None:
        """People stop one cluster and ask for the next before the first has quite gone."""
        if in_line:
            require_line(self._registry)
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_WAIT_FOR_ROOM):
                while leaving := self._quotas.makes_room(
                    cluster, counts, self._registry.clusters.fleet()
                ):
                    await self._registry.clusters.wait_for(
                        leaving.name, lambda seen: not is_releasing(seen)
                    )

    async def _stop(
        self, name: str, reason: Reason, by: str, *, is_expected: bool = False
    ) -> Cluster:
        def edit(draft: Cluster) -> None:
            if is_expected and draft.stop_reason is None:
                draft.work = replace(draft.work, is_stop_expected=True)
            draft.stop(time.time(), reason, by=by)

        await self._registry.clusters.update(name, edit)
        return await self._registry.clusters.get(name)


def _request_workers(new: Cluster, counts: dict[str, int]) -> None:
    for group, count in counts.items():
        new.groups[group].requested = min(count, new.chain_room(group).workers)


def _own_groups(cluster: Cluster) -> set[str]:
    """Return the groups that the cluster was created with."""
    return {name for name in cluster.spec.chains if not cluster.spec.groups[name].is_joined}


def _require_whole(cluster: Cluster) -> None:
    if cluster.is_damaged:
        raise Damaged(DAMAGED_CLUSTER)


def stop_reason(user: User, owner: str, why: str | None) -> Reason:
    why, is_own = remark("reason", why), user.name == owner
    message = f"Stopped by {'' if is_own else 'the admin '}{user.name}{': ' if why else '.'}{why}"
    return Reason("requested" if is_own else "stopped_by_admin", message)
