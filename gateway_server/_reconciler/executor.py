"""Carries out the planner's actions on one backend."""

import asyncio
from collections.abc import Callable

from .._engines import Engines, member_environment, with_ticket
from .._errors import Unavailable
from .._fair_queue import FairQueue
from .._model import (
    ApiAddress,
    Cluster,
    ConfiguredBackend,
    Endpoint,
    Locate,
    MemberRecord,
    MemberRole,
)
from .._registry import Registry
from .._tls import SCHEDULER_NAME, scheduler_context
from ..backends import BackendError, Handle, Launch, Member, PermanentError, Role, TemporaryError
from .backend_calls import call_backend, unexpected
from .log_saver import LogSaver
from .planner import Action, Outcome, Step

_PROBE_TIMEOUT = 10
_CONFIRM_AGAIN_AFTER = 0.5


class Executor:
    def __init__(
        self,
        configured: ConfiguredBackend,
        engines: Engines,
        registry: Registry,
        job_storage: int,
        locate: Locate,
        term: int,
    ) -> None:
        self._name = configured.name
        self._backend = backend = configured.backend
        self._engines = engines
        self._registry = registry
        self._locate, self._term = locate, term
        self._starts = FairQueue(backend.parallelism)
        self._stops = FairQueue(backend.parallelism)
        self._logs = LogSaver(backend, registry, job_storage)

    async def execute(
        self, cluster: Cluster, action: Action, on_dequeue: Callable[[], None]
    ) -> Outcome:
        """Return how the action went. `on_dequeue` is called when a start leaves the queue."""
        record = cluster.members[action.member]
        member = cluster.reference(record)
        try:
            if action.step is Step.START:
                # Retries have a line of their own, since their start timeout is running.
                line = f"{cluster.name} again" if record.attempts else cluster.name
                async with self._starts.slot(cluster.owner, line, is_urgent=record.is_primary):
                    await self._confirm(member)
                    on_dequeue()
                    return Outcome(action.step, handle=await self._start(cluster, record))
            if action.step is Step.PROBE:
                await _probe(cluster, self._locate)
                return Outcome(action.step)
            lost_log = await self._logs.save_around(lambda: self.stop(member), cluster, record)
            return Outcome(action.step, lost_log=lost_log)
        except BackendError as error:
            return Outcome(action.step, error=error)
        except Exception as error:
            return Outcome(action.step, error=unexpected(error))

    async def stop(self, member: Member) -> None:
        backend, is_scheduler = self._backend, member.role is Role.SCHEDULER
        stop = backend.stop_cluster if is_scheduler else backend.stop_worker
        async with self._stops.slot(member.owner, member.cluster, is_urgent=is_scheduler):
            await call_backend(backend, stop(member))

    async def _confirm(self, member: Member) -> None:
        """Check that a start is still wanted. The wait may have been long, and the lead lost.

        Stops need no such check: what has been dismissed stays dismissed.
        """
        while True:
            try:
                latest = await self._registry.clusters.latest(member.cluster, self._term)
                break
            except Unavailable:
                # It keeps its slot. Otherwise one hiccup would fail every start in the queue.
                await asyncio.sleep(_CONFIRM_AGAIN_AFTER)
        record = latest.members.get(member.name) if latest else None
        if record is None or record.is_finishing:
            raise PermanentError("It was dismissed while it waited for its turn to start.")

    async def _start(self, cluster: Cluster, member: MemberRecord) -> Handle:
        backend, engine = self._backend, self._engines[cluster.engine]
        urls = self._registry.replicas.urls(self._name)
        api = ApiAddress(urls, self._registry.identity.ca, backend.api_proxy or None)
        match member.role:
            case MemberRole.SCHEDULER:
                shape = engine.scheduler_shape(cluster, api)
            case MemberRole.WORKER:
                shape = engine.worker_shape(cluster, str(member.group))
            case MemberRole.DRIVER if cluster.driver_of:
                shape = engine.driver_shape(cluster, api)
            case MemberRole.DRIVER:
                shape = engine.lone_driver_shape(cluster, api)
            case MemberRole.BUILDER:
                shape = engine.builder_shape(cluster, api)
        shape = with_ticket(shape, engine, cluster, api)
        launch = Launch(cluster.reference(member), shape, member_environment(cluster, member))
        if member.role.for_backend is Role.WORKER:
            return await call_backend(backend, backend.start_worker(launch))
        groups = {
            name: with_ticket(engine.worker_shape(cluster, name), engine, cluster, api)
            for name in cluster.groups
            if cluster.backend_of(name) == self._name
        }
        return await call_backend(backend, backend.start_cluster(launch, groups))


async def _probe(cluster: Cluster, locate: Locate) -> None:
    """The port is the agent's claim, so route nobody to it until it shows the right certificate."""
    host, port = locate(cluster, Endpoint.SCHEDULER)
    try:
        context = await scheduler_context(cluster.credentials)
        async with asyncio.timeout(_PROBE_TIMEOUT):
            _, writer = await asyncio.open_connection(
                host, port, ssl=context, server_hostname=SCHEDULER_NAME
            )
    except OSError as error:
        cause = error.strerror or "no answer"
        if cluster.spec.dials_out:
            raise TemporaryError(f"The gateway cannot reach it by the relay ({cause}).") from None
        raise TemporaryError(
            f"The gateway cannot reach it at {host}:{port} ({cause}). "
            "If a firewall is in between, an admin can set the backend's dial_out."
        ) from None
    writer.transport.abort()
