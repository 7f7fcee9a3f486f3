import contextlib
import functools
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

from .._engines import Engines
from .._model import ConfiguredBackend, JobLimits, Locate, Policy, SoftwareRules
from .._registry import Registry
from .._tasks import Tasks, notify
from ..backends import Member
from .build_dispatcher import BuildDispatcher
from .cluster_loop import BackendAccess, ClusterLoop
from .dispatcher import Dispatcher
from .executor import Executor
from .log_saver import LogSaver
from .observer import Observer
from .pools import Admit, Pools
from .starter import Starter
from .stopwatches import Stopwatches
from .sweeper import Sweeper


class Reconciler:
    """Runs one loop for each cluster that has not ended, during one term of the lead."""

    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        engines: Engines,
        limits: JobLimits,
        software: SoftwareRules,
        stopwatches: Stopwatches,
        locate: Locate,
        admit: Admit,
        term: int,
    ) -> None:
        self._registry = registry
        self._backends = backends
        self._engines = engines
        self._limits = limits
        self._locate, self._admit, self._term = locate, admit, term
        self._stopwatches = stopwatches
        self._dispatcher = Dispatcher(registry, backends, limits, stopwatches, term)
        self._build_dispatcher = BuildDispatcher(registry, software.max_running, term)
        self._policies = functools.cache(self._policy)
        self._accesses: dict[str, BackendAccess] = {}
        self._pools: dict[str, Pools] = {}
        self._loops: dict[str, ClusterLoop] = {}
        self._tasks = Tasks()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            self._tasks.guard("dispatch jobs", self._dispatcher.run)
            self._tasks.guard("dispatch builds", self._build_dispatcher.run)
            # The spares of a backend that has left the config must be dismissed too.
            of_spares = [spare.backend for spare in self._registry.spares.cached.values()]
            for name in [*self._backends, *of_spares]:
                self._access(name)
            with self._registry.clusters.listening(self._wake):
                for cluster in self._registry.clusters.live(with_runs=True):
                    notify(self._wake, cluster.name)
                yield
        finally:
            await self._tasks.close()

    def change_rules(self, limits: JobLimits) -> None:
        """Follow a reload, which has changed the mapping of backends."""
        self._policies.cache_clear()
        self._dispatcher.change_rules(limits)
        for name, configured in list(self._backends.items()):
            access = self._accesses.get(name)
            if access and access.backend is not configured.backend:  # It was a stand-in.
                del self._accesses[name]
            self._access(name)
        for loop in self._loops.values():
            loop.wake_all()
        for pools in self._pools.values():
            pools.wake()

    def close_pools(self) -> None:
        for pools in self._pools.values():
            pools.close()

    def hint(self, backend: str, member: str) -> None:
        if access := self._accesses.get(backend):
            access.observer.request(member)

    def _access(self, name: str) -> BackendAccess:
        """Return what calls this backend. Its checks and sweeps begin at the first call."""
        if name not in self._accesses:
            configured = self._backends[name]
            backend, registry, term = configured.backend, self._registry, self._term
            pools = self._pools_of(name)
            starter = Starter(configured, self._engines, registry, pools, self._tasks, term)
            logs = LogSaver(backend, registry, self._limits.storage)
            executor = Executor(backend, starter, logs, self._locate)
            observer = Observer(backend, self._wake_for, self._tasks, pools.give_way)
            sweeper = Sweeper(backend, executor, registry)
            self._tasks.guard(f"check {name}", observer.serve_requests)
            self._tasks.repeat(f"poll {name}", observer.poll_period, observer.poll)
            self._tasks.repeat(
                f"sweep {name}", configured.backend.stray_grace_period, sweeper.sweep
            )
            self._accesses[name] = BackendAccess(configured.backend, executor, observer)
        return self._accesses[name]

    def _pools_of(self, name: str) -> Pools:
        if name not in self._pools:
            self._pools[name] = pools = Pools(
                lambda: self._backends[name], self._engines, self._registry, self._admit, self._term
            )
            self._tasks.guard(f"keep the warm pools of {name}", pools.run)
        return self._pools[name]

    def _policy(self, engine: str, backend: str) -> Policy:
        policy = self._backends[backend].policy
        extra = self._engines[engine].extra_start_time
        return replace(
            policy,
            cluster_start_timeout=policy.cluster_start_timeout + extra,
            worker_start_timeout=policy.worker_start_timeout + extra,
        )

    def _wake(self, name: str) -> None:
        cluster = self._registry.clusters.get_live(name)
        if name in self._loops:
            self._loops[name].note_commit(cluster)
        elif cluster:
            self._loops[name] = ClusterLoop(
                name,
                functools.partial(self._policies, cluster.engine),
                self._registry,
                self._stopwatches,
                self._access,
                self._tasks,
                self._term,
            )
            self._tasks.spawn(f"reconcile {name}", self._run_loop(name))

    def _wake_for(self, member: Member) -> None:
        if loop := self._loops.get(member.cluster):
            loop.wake(member.name)

    async def _run_loop(self, name: str) -> None:
        await self._loops[name].run()
        del self._loops[name]
