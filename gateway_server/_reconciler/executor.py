"""Carries out the planner's actions on one backend."""

import asyncio
import functools
from collections.abc import Callable

from .._errors import Unavailable
from .._fair_queue import FairQueue
from .._model import (
    Cluster,
    Endpoint,
    Locate,
    MemberRecord,
)
from .._tls import SCHEDULER_NAME, scheduler_context
from ..backends import (
    Backend,
    BackendError,
    Member,
    Role,
    TemporaryError,
)
from .backend_calls import call_backend, unexpected
from .log_saver import LogSaver
from .planner import Action, Outcome, Step
from .starter import Starter

_PROBE_TIMEOUT = 10


class Executor:
    def __init__(self, backend: Backend, starter: Starter, logs: LogSaver, locate: Locate) -> None:
        self._backend, self._starter, self._logs, self._locate = backend, starter, logs, locate
        self._stops = FairQueue(backend.parallelism, longest_turn=backend.parallelism)

    async def execute(
        self, cluster: Cluster, action: Action, on_dequeue: Callable[[MemberRecord], None]
    ) -> Outcome:
        """Return how the action went. `on_dequeue` gets a member whose start leaves the queue."""
        record = cluster.members[action.member]
        try:
            if action.step is Step.START:
                handle = await self._starter.start(cluster, record, on_dequeue)
                return Outcome(action.step, handle=handle)
            if action.step is Step.PROBE:
                await _probe(cluster, self._locate)
                return Outcome(action.step)
            stop = functools.partial(self.stop, cluster.reference(record))
            lost_log = await self._logs.save_around(stop, cluster, record)
            return Outcome(action.step, lost_log=lost_log)
        except BackendError as error:
            return Outcome(action.step, error=error)
        except Unavailable as error:  # The claim of a spare needs the database.
            return Outcome(action.step, error=TemporaryError(str(error)))
        except Exception as error:
            return Outcome(action.step, error=unexpected(error))

    async def stop(self, member: Member) -> None:
        backend, is_scheduler = self._backend, member.role is Role.SCHEDULER
        stop = backend.stop_cluster if is_scheduler else backend.stop_worker
        async with self._stops.slot(member.owner, member.cluster, is_urgent=is_scheduler):
            await call_backend(backend, stop(member))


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
