import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field, replace

from .._engines import Engines
from .._errors import Unavailable
from .._model import Cluster, ConfiguredBackend, JobLimits, Neighbours, Phase, Policy
from .._monitoring import RECONCILE_LAG
from .._registry import Registry
from .._tasks import Tasks, is_cancelled, notify
from .dispatcher import Dispatcher
from .executor import Executor
from .observer import Observer
from .planner import Action, Facts, Outcome, Step, Turn, plan
from .stopwatches import Stopwatches
from .sweeper import Sweeper

log = logging.getLogger(__name__)

_RETRY_FAILED_PASS_AFTER = 1


@dataclass(frozen=True, slots=True)
class _Place:
    executor: Executor
    observer: Observer


@dataclass(slots=True)
class _Work:
    """What is in flight for one cluster. Losing it in a crash costs only a look at the backend."""

    place: _Place
    policy: Policy
    agent_lost_at: float | None
    """By the uptime."""
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    busy: set[str] = field(default_factory=set)
    queued: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    """The starts that wait for their turn."""
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    woken_at: float | None = None

    def wake(self) -> None:
        self.woken_at = self.woken_at or time.monotonic()
        self.woken.set()


class Reconciler:
    """Runs one loop for each cluster that has not ended, during one term of the lead."""

    def __init__(
        self,
        registry: Registry,
        backends: Mapping[str, ConfiguredBackend],
        engines: Engines,
        limits: JobLimits,
        stopwatches: Stopwatches,
        term: int,
    ) -> None:
        self._registry = registry
        self._backends = backends
        self._engines = engines
        self._limits = limits
        self._term = term
        self._stopwatches = stopwatches
        self._dispatcher = Dispatcher(registry, backends, limits, stopwatches, term)
        self._places: dict[str, _Place] = {}
        self._work: dict[str, _Work] = {}
        self._tasks = Tasks()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            self._tasks.guard("dispatch jobs", self._dispatcher.run)
            for name in list(self._backends):
                self._place(name)
            with self._registry.listening(self._wake):
                for cluster in self._registry.live(with_runs=True):
                    notify(self._wake, cluster.name)
                yield
        finally:
            await self._tasks.close()

    def hint(self, backend: str, member: str) -> None:
        if place := self._places.get(backend):
            place.observer.request(member)

    def _place(self, name: str) -> _Place:
        if name not in self._places:
            configured = self._backends[name]
            executor = Executor(
                configured, self._engines, self._registry, self._limits.storage, self._term
            )
            observer = Observer(configured.backend, self._wake)
            sweeper = Sweeper(configured.backend, executor, self._registry)
            self._tasks.guard(f"check {name}", observer.serve_requests)
            self._tasks.repeat(f"poll {name}", observer.poll_period, observer.poll)
            self._tasks.repeat(
                f"sweep {name}", configured.backend.stray_grace_period, sweeper.sweep
            )
            self._places[name] = _Place(executor, observer)
        return self._places[name]

    def _policy(self, cluster: Cluster) -> Policy:
        policy = self._backends[cluster.backend].policy
        extra = self._engines[cluster.engine].extra_start_time
        return replace(
            policy,
            cluster_start_timeout=policy.cluster_start_timeout + extra,
            worker_start_timeout=policy.worker_start_timeout + extra,
        )

    def _wake(self, name: str) -> None:
        if name in self._work:
            self._work[name].wake()
        elif cluster := self._registry.get_live(name):
            place, served = self._place(cluster.backend), self._registry.uptime.seconds()
            self._work[name] = _Work(place, self._policy(cluster), agent_lost_at=served)
            self._tasks.spawn(f"reconcile {name}", self._tend(name))

    async def _tend(self, name: str) -> None:
        work = self._work[name]
        while self._registry.get_live(name):
            work.woken.clear()
            wake_in: float | None = _RETRY_FAILED_PASS_AFTER
            try:
                since, work.woken_at = work.woken_at or time.monotonic(), None
                wake_in = await self._pass(name, work)
                RECONCILE_LAG.observe(time.monotonic() - since)
            except Unavailable as error:
                log.debug("Cluster %s must wait: %s", name, error)
            except (Exception, asyncio.CancelledError):
                if is_cancelled():
                    raise
                log.exception("Could not reconcile cluster %s", name)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wake_in):
                    await work.woken.wait()
        del self._work[name]

    async def _pass(self, name: str, work: _Work) -> float | None:
        observer = work.place.observer

        def advance(draft: Cluster, around: Neighbours) -> tuple[Turn, list[str]]:
            facts = Facts(
                now=time.time(),
                age=self._stopwatches.reading(name),
                agent_away_for=self._follow_agent(draft, work),
                observations=observer.seen(draft),
                outcomes=dict(work.outcomes),
                busy=frozenset(work.busy),
                around=around,
                queued=frozenset(work.queued),
            )
            names = list(draft.members)
            return plan(draft, facts, work.policy), names

        turn, names_before = await self._registry.update_among(name, advance, self._term)
        cluster = turn.cluster
        for taken in turn.facts.outcomes:
            del work.outcomes[taken]
        for action in turn.actions:
            work.busy.add(action.member)
            if action.step is not Step.PROBE:
                observer.forget(action.member)
            task = self._tasks.spawn(
                f"{action.step.name} {action.member}", self._act(cluster, action, work)
            )
            if action.step is Step.START:
                work.queued[action.member] = task
        for dismissed in [one for one in work.queued if cluster.members[one].is_finishing]:
            work.queued.pop(dismissed).cancel()
            work.busy.discard(dismissed)
            work.wake()
        for member_name in dict.fromkeys([*names_before, *cluster.members]):
            member = cluster.members.get(member_name)
            if member is None or member.phase is Phase.ENDED or cluster.is_damaged:
                observer.forget(member_name)
            elif member_name not in work.busy and member_name not in work.outcomes:
                observer.watch(cluster.reference(member), member.phase)
        return turn.wake_in

    def _follow_agent(self, cluster: Cluster, work: _Work) -> float | None:
        """For how long it has been away."""
        replica = (cluster.agent_link or "").partition("/")[0]
        if replica in self._registry.roster.replicas:
            work.agent_lost_at = None
            return None
        served = self._registry.uptime.seconds()
        if work.agent_lost_at is None:
            work.agent_lost_at = served
            work.place.observer.request(cluster.scheduler_name)
        return served - work.agent_lost_at

    async def _act(self, cluster: Cluster, action: Action, work: _Work) -> None:
        def leave_queue() -> None:
            del work.queued[action.member]
            if action.member == cluster.scheduler_name:
                work.wake()  # Its timeout runs even while the backend does not answer.

        outcome = await work.place.executor.execute(cluster, action, leave_queue)
        work.outcomes[action.member] = outcome
        work.queued.pop(action.member, None)
        work.busy.discard(action.member)
        work.wake()
