"""One cluster's loop: gather the facts, plan, commit, act, and sleep until there is news."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._errors import Unavailable
from .._model import Cluster, FleetView, MemberRecord, Phase, Policy
from .._monitoring import RECONCILE_LAG
from .._registry import Registry
from .._tasks import Tasks, is_cancelled
from ..backends import Backend
from .executor import Executor
from .observer import Observer
from .planner import Action, Agenda, Facts, Outcome, Plan, Step, make_plan
from .stopwatches import Stopwatches

log = logging.getLogger(__name__)

_RETRY_FAILED_PASS_AFTER = _LOOK_AT_OWN_CHANGES_AFTER = 1
# Nothing announces a step of the wall clock, by which backends date members' time limits.
_LOOK_AT_ALL_AFTER = 60


@dataclass(frozen=True, slots=True)
class BackendAccess:
    backend: Backend
    executor: Executor
    observer: Observer


class ClusterLoop:
    """Plans, commits and acts for one cluster.

    It holds only what is in flight. Losing that in a crash costs one look at the backends.
    """

    def __init__(
        self,
        name: str,
        policy_of: Callable[[str], Policy],
        registry: Registry,
        stopwatches: Stopwatches,
        access: Callable[[str], BackendAccess],
        tasks: Tasks,
        term: int,
    ) -> None:
        self._name, self._policy_of, self._registry = name, policy_of, registry
        self._stopwatches, self._access, self._tasks, self._term = stopwatches, access, tasks, term
        self._agenda = Agenda()
        self._looked_at_all_at = time.monotonic()
        self._woken = asyncio.Event()
        self._woken_at: float | None = None
        self._draft: Cluster | None = None
        self._has_committed = False
        self._agent_lost_at: float | None = registry.uptime.seconds()
        # The rest is by member.
        self._busy = set[str]()
        self._queued: dict[str, asyncio.Task[None]] = {}
        """The starts that wait in their backend's queue."""
        self._outcomes: dict[str, Outcome] = {}
        self._observers: dict[str, Observer] = {}
        self._alarms: dict[str, asyncio.TimerHandle] = {}

    def wake(self, member: str | None = None) -> None:
        """Ask for a pass. Name a `member` if there is news of it that its record does not show."""
        if member:
            self._agenda.add(member)
        self._woken_at = self._woken_at or time.monotonic()
        self._woken.set()

    def note_commit(self, cluster: Cluster | None) -> None:
        """A pass seldom has more to do after its own commit, so it gives news time to come."""
        if cluster is None or cluster is not self._draft or not self._agenda.is_settled(cluster):
            self.wake()
        else:
            self._has_committed = True

    def wake_all(self) -> None:
        self._agenda.add_all()
        self.wake()

    async def run(self) -> None:
        """Return when the cluster has ended."""
        try:
            while self._registry.clusters.get_live(self._name):
                self._woken.clear()
                wake_in = await self._try_pass()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wake_in):
                        await self._woken.wait()
        finally:
            for alarm in self._alarms.values():
                alarm.cancel()
            for member in list(self._observers):
                self._stop_watching(member)

    async def _try_pass(self) -> float | None:
        """Return the seconds until the next pass, if one is needed even without news."""
        try:
            since, self._woken_at = self._woken_at or time.monotonic(), None
            wake_in = await self._pass()
            RECONCILE_LAG.observe(time.monotonic() - since)
            return wake_in
        except Unavailable as error:
            log.debug("Cluster %s must wait: %s", self._name, error)
        except (Exception, asyncio.CancelledError):
            if is_cancelled():
                raise
            log.exception("Could not reconcile cluster %s", self._name)
        return _RETRY_FAILED_PASS_AFTER

    async def _pass(self) -> float | None:
        if time.monotonic() > self._looked_at_all_at + _LOOK_AT_ALL_AFTER:
            self._looked_at_all_at = time.monotonic()
            self._agenda.add_all()
        self._has_committed = False
        plan = await self._registry.clusters.update_among(self._name, self._plan, self._term)
        self._draft = None
        for applied in plan.facts.outcomes:
            del self._outcomes[applied]
        for action in plan.actions:
            self._begin(plan.cluster, action)
        for member in dict.fromkeys([*plan.members, *sorted(plan.facts.due)]):
            self._follow_up(plan, member)
        self._agenda.end_pass()
        if self._has_committed:
            plan.timer.wake_after(_LOOK_AT_OWN_CHANGES_AFTER)
        return plan.timer.wake_in

    def _plan(self, draft: Cluster, fleet: FleetView) -> Plan:
        self._draft, away_for = draft, self._agent_away_for(draft)
        due = self._agenda.begin_pass(draft, agent_connected=away_for is None)
        observations = {
            name: seen
            for name in due
            if name in self._observers
            and (member := draft.members.get(name))
            and (seen := self._observers[name].seen(member))
        }
        facts = Facts(
            now=time.time(),
            age=self._stopwatches.reading(self._name),
            agent_away_for=away_for,
            due=due,
            observations=observations,
            outcomes=dict(self._outcomes),
            busy=self._busy,
            queued=self._queued,
            fleet=fleet,
            has_older_replica=self._registry.replicas.has_older,
        )
        return make_plan(draft, facts, self._policy_of)

    def _agent_away_for(self, cluster: Cluster) -> float | None:
        replica = (cluster.agent_link or "").partition("/")[0]
        if replica in self._registry.replicas.alive:
            # A scheduler that has checked in runs, and only its backend can say where.
            if self._agent_lost_at is not None and cluster.scheduler_host is None:
                self._check_primary(cluster)
            self._agent_lost_at = None
            return None
        served = self._registry.uptime.seconds()
        if self._agent_lost_at is None:
            self._agent_lost_at = served
            self._check_primary(cluster)
        return served - self._agent_lost_at

    def _check_primary(self, cluster: Cluster) -> None:
        if primary := cluster.primary:
            self._access(primary.backend).observer.request(primary.name)

    def _follow_up(self, plan: Plan, name: str) -> None:
        """Set the member's alarm, queue entry and checks to what the committed plan needs."""
        cluster, member = plan.cluster, plan.cluster.members.get(name)
        if alarm := self._alarms.pop(name, None):
            alarm.cancel()
        if name in plan.members and (wake_in := plan.members[name].timer.wake_in):
            self._alarms[name] = asyncio.get_running_loop().call_later(wake_in, self.wake, name)
        if name in self._queued and (member is None or member.is_finishing):
            self._queued.pop(name).cancel()
            self._busy.discard(name)
            self.wake(name)
        if member is None or member.phase is Phase.ENDED or cluster.is_damaged:
            self._stop_watching(name)
        elif name not in self._busy and name not in self._outcomes:
            self._observers[name] = observer = self._access(member.backend).observer
            is_settled = member.is_serving and member.launched_at is not None
            observer.watch(cluster.reference(member), member.phase, is_settled=is_settled)

    def _stop_watching(self, member: str) -> None:
        if observer := self._observers.pop(member, None):
            observer.forget(member)

    def _begin(self, cluster: Cluster, action: Action) -> None:
        self._busy.add(action.member)
        if action.step is not Step.PROBE:
            self._stop_watching(action.member)
        task = self._tasks.spawn(f"{action.step.name} {action.member}", self._act(cluster, action))
        if action.step is Step.START:
            self._queued[action.member] = task

    async def _act(self, cluster: Cluster, action: Action) -> None:
        member = cluster.members[action.member]
        executor = self._access(member.backend).executor
        self._outcomes[member.name] = await executor.execute(cluster, action, self._leave_queue)
        self._queued.pop(member.name, None)
        self._busy.discard(member.name)
        self.wake(member.name)

    def _leave_queue(self, member: MemberRecord) -> None:
        self._queued.pop(member.name, None)
        self._agenda.add(member.name)
        if member.is_primary:
            self.wake()  # Its timeout runs even while the backend does not answer.
