from collections.abc import Mapping

from .._model import Hosting, JobLimits
from .._registry import Registry
from .reconciler import Reconciler


class Leadership:
    """Reconciles while this replica leads. Each term begins with no memory, like a new start."""

    def __init__(
        self, registry: Registry, hostings: Mapping[str, Hosting], limits: JobLimits
    ) -> None:
        self._limits = limits
        self._registry = registry
        self._hostings = hostings
        self._reconciler: Reconciler | None = None

    async def run(self) -> None:
        roster = self._registry.roster
        while term := await roster.term_other_than(None):
            self._reconciler = Reconciler(self._registry, self._hostings, self._limits, term)
            async with self._reconciler.running():
                await roster.term_other_than(term)
            self._reconciler = None

    def hint(self, backend: str, member: str) -> None:
        if self._reconciler:
            self._reconciler.hint(backend, member)
