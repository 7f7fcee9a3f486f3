"""How the whole site is doing, for admins."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from .._model import Amounts, Cluster, Limits, QuotaRules, advice_for_workers, finite
from .._registry import DAY, FailureCount, Registry, StoredHistory
from ..models import User
from .line import Waiters
from .permissions import require_admin
from .true_use import dated

_MOST_WASTEFUL = 10
_OLDEST_READING = 180


@dataclass(frozen=True, slots=True)
class BackendLoad:
    name: str
    capacity: Limits
    held: Amounts
    cpu: float
    memory: float
    waiting: int
    waiting_cores: float


@dataclass(frozen=True, slots=True)
class Waste:
    cluster: Cluster
    history: StoredHistory
    advice: list[str]


@dataclass(frozen=True, slots=True)
class SiteOverview:
    backends: list[BackendLoad]
    wasteful: list[Waste]
    failures: list[FailureCount]


class Overview:
    def __init__(
        self, registry: Registry, backends: Iterable[str], quotas: QuotaRules, waiters: Waiters
    ) -> None:
        self._registry, self._backends = registry, list(backends)
        self._quotas, self._waiters = quotas, waiters

    async def of_site(self, user: User, days: int) -> SiteOverview:
        require_admin(user, "see the overview")
        registry, since, wasteful = self._registry, time.time() - days * DAY, []
        await registry.refresh()
        for history in await registry.use_histories.most_wasteful(since, _MOST_WASTEFUL):
            if cluster := await registry.clusters.find(history.cluster):
                advice = advice_for_workers(dated(history).use, cluster)
                wasteful.append(Waste(cluster, history, advice))
        return SiteOverview(await self._loads(), wasteful, await registry.failures(since))

    async def _loads(self) -> list[BackendLoad]:
        readings = await self._registry.use_histories.latest(time.time() - _OLDEST_READING)
        claims, waiters = self._registry.clusters.fleet().claims, self._waiters.of(None)
        waiting = Counter(waiter.claimant.backend for waiter in waiters)
        loads = []
        for name in self._backends:
            own = [reading[name] for reading in readings if name in reading]
            wanted = (
                w.claimant.needs.cores * w.units for w in waiters if w.claimant.backend == name
            )
            loads.append(
                BackendLoad(
                    name,
                    finite(self._quotas.backends.get(name, {})),
                    claims.total("backend", name),
                    cpu=sum(cpu for cpu, _ in own),
                    memory=sum(memory for _, memory in own),
                    waiting=waiting[name],
                    waiting_cores=sum(wanted),
                )
            )
        return loads
