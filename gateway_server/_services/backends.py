"""Backends and quotas, as users see them and as admins drain them."""

import time
from collections.abc import Mapping

from .._errors import NotFound
from .._model import (
    ARRIVED_PHASES,
    STARTING_PHASES,
    Amounts,
    Cluster,
    ConfiguredBackend,
    Drain,
    Level,
    Quota,
    QuotaRules,
    Reason,
)
from .._registry import AuditEntry, Registry
from .._text import counted, shown, storable, suggestion
from ..models import User
from .clusters import Clusters
from .permissions import LONGEST_REMARK, remark, require_admin

_CONFIG = "(config)"


class Backends:
    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        quotas: QuotaRules,
        clusters: Clusters,
    ) -> None:
        self._registry = registry
        self._backends = backends
        self._quotas = quotas
        self._clusters = clusters

    async def known_to(self, user: User) -> list[ConfiguredBackend]:
        await self._registry.refresh()
        return [one for one in self._backends.values() if user.admin or one.is_open_to(user)]

    async def quotas(self, user: User) -> list[tuple[Quota, Amounts]]:
        """Return the quotas that bind the user, each with its present use."""
        backends = [configured.name for configured in await self.known_to(user)]
        quotas = self._quotas.of(user.name, user.groups, backends)
        return [(quota, quota.use(self._registry.clusters.fleet())) for quota in quotas]

    async def drain(self, user: User, name: str, reason: str, *, stop: bool) -> ConfiguredBackend:
        configured, reason = self._for_admin(user, name), remark("reason", reason)
        message = f"Draining the backend {configured.name}. {reason}".strip()
        drain = Drain(reason, user.name, time.time())
        await self._registry.set_drain(
            configured.name, drain, AuditEntry(user.name, "drain", message)
        )
        for cluster in self._registry.clusters.live() if stop else ():
            if cluster.backend == configured.name:
                await self._clusters.stop(user, cluster.name, message[:LONGEST_REMARK])
            elif configured.name in cluster.backends:
                await self._evict_guests(cluster, configured.name, message, user)
        return configured

    async def resume(self, user: User, name: str) -> ConfiguredBackend:
        configured = self._for_admin(user, name)
        entry = AuditEntry(user.name, "undrain", f"The backend {configured.name} takes work again.")
        await self._registry.set_drain(configured.name, None, entry)
        return configured

    async def apply_configured_drains(self) -> None:
        """A drain that an admin has asked for stays, whatever the config says."""
        for name, configured in self._backends.items():
            wanted, drain = configured.latest.drained, self._registry.drains.get(name)
            reason = storable(wanted.strip()) if isinstance(wanted, str) else ""
            if wanted and (drain is None or (drain.by == _CONFIG and drain.reason != reason)):
                entry = AuditEntry(None, "drain", f"The config drains the backend {name}. {reason}")
                await self._registry.set_drain(name, Drain(reason, _CONFIG, time.time()), entry)
            elif drain and drain.by == _CONFIG and not wanted:
                entry = AuditEntry(None, "undrain", f"The backend {name} takes work again.")
                await self._registry.set_drain(name, None, entry)

    async def _evict_guests(self, cluster: Cluster, backend: str, why: str, user: User) -> None:
        """Stop the cluster's workers on a drained backend. Their groups turn to their others."""

        def edit(draft: Cluster) -> None:
            for name, part in draft.groups.items():
                if draft.backend_of(name) != backend or draft.stop_reason:
                    continue
                if workers := draft.workers(name, (*STARTING_PHASES, *ARRIVED_PHASES)):
                    message = f"Stopping its {counted(len(workers), 'worker')} on {backend}. {why}"
                    draft.note(time.time(), "guests_stopped", message, Level.WARNING, by=user.name)
                for worker in workers:
                    draft.dismiss(worker, time.time(), Reason("stopped_by_admin", why))
                if not draft.spec.has_several_backends(name):
                    part.target = 0

        await self._registry.clusters.update(cluster.name, edit)

    def _for_admin(self, user: User, name: str) -> ConfiguredBackend:
        require_admin(user, "drain a backend")
        if configured := self._backends.get(name.strip().lower()):
            return configured
        raise NotFound(f"There is no backend {shown(name)}.{suggestion(name, self._backends)}")
