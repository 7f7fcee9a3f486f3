from collections.abc import Mapping

from .._engines import Engines
from .._model import Cluster, ConfiguredBackend, JobLimits, Locate, SoftwareRules
from .._registry import LONGEST_VACANCY, Registry
from .pools import Admit
from .reconciler import Reconciler
from .stopwatches import Stopwatches


class Leadership:
    """Reconciles while this replica leads. Only the stopwatches outlast a term."""

    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        engines: Engines,
        limits: JobLimits,
        software: SoftwareRules,
        admit: Admit,
        locate: Locate = Cluster.address_of,
    ) -> None:
        self._limits, self._software, self._locate = limits, software, locate
        self._registry, self._admit = registry, admit
        self._backends = backends
        self._engines = engines
        self._reconciler: Reconciler | None = None

    async def run(self) -> None:
        registry, replicas = self._registry, self._registry.replicas
        stopwatches, first_term = Stopwatches(registry), replicas.term
        with stopwatches.running():
            while term := await replicas.term_other_than(None):
                if term != first_term:
                    # Clients and agents may have been trying the replica that has died.
                    registry.uptime.discount(LONGEST_VACANCY)
                self._reconciler = Reconciler(
                    registry,
                    self._backends,
                    self._engines,
                    self._limits,
                    self._software,
                    stopwatches,
                    self._locate,
                    self._admit,
                    term,
                )
                async with self._reconciler.running():
                    await replicas.term_other_than(term)
                self._reconciler = None

    def change_rules(self, limits: JobLimits) -> None:
        self._limits = limits
        if self._reconciler:
            self._reconciler.change_rules(limits)

    async def empty_pools(self) -> None:
        """Stop all spares for good, if this replica leads, and wait until they have ended."""
        if self._reconciler:
            self._reconciler.close_pools()
            while spares := list(self._registry.spares.cached):
                await self._registry.spares.wait_for(spares[0], lambda spare: spare.ended_at)

    def hint(self, backend: str, member: str) -> None:
        if self._reconciler:
            self._reconciler.hint(backend, member)
