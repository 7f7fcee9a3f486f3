"""Carries out the planner's actions on one backend."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable
from typing import TypeVar

from .._engines import ENGINES, driver_shape, member_environment
from .._errors import Unavailable
from .._model import ApiAddress, Cluster, Hosting
from .._registry import Registry
from .._tls import SCHEDULER_NAME, scheduler_context
from .._units import format_duration
from ..backends import (
    Backend,
    BackendError,
    Handle,
    Launch,
    Member,
    PermanentError,
    Role,
    TemporaryError,
)
from ..backends._log_marks import marked_tail
from .planner import Action, Outcome, Step

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

SAVED_LOG_BYTES = 32 * 1024
SAVED_DRIVER_LOG_BYTES = 1024**2
_PROBE_TIMEOUT = 10
_SAVE_LOG_TIMEOUT = 30


async def call_backend(backend: Backend, call: Awaitable[_Result]) -> _Result:
    """Await a backend's method in bounded time. Every failure becomes a `BackendError`."""
    try:
        async with asyncio.timeout(backend.call_timeout):
            return await call
    except BackendError:
        raise
    except TimeoutError:
        limit = format_duration(backend.call_timeout)
        raise TemporaryError(f"The backend did not answer within {limit}.") from None
    except Exception as error:
        raise _unexpected(error) from error


def _unexpected(error: Exception) -> TemporaryError:
    log.error("Unexpected error while driving a backend", exc_info=error)
    return TemporaryError(
        f"An internal error ({type(error).__name__}); the gateway's log has more."
    )


class Performer:
    def __init__(self, hosting: Hosting, registry: Registry, term: int) -> None:
        self._name = hosting.name
        self._backend = backend = hosting.backend
        self._registry = registry
        self._term = term
        self._starts = asyncio.Semaphore(backend.parallelism)
        self._log_reads = asyncio.Semaphore(backend.parallelism)
        self._stops = asyncio.Semaphore(backend.parallelism)

    async def perform(self, cluster: Cluster, action: Action) -> Outcome:
        member = cluster.reference(cluster.members[action.member])
        try:
            if action.step is Step.START:
                return Outcome(action.step, handle=await self._start(cluster, member))
            if action.step is Step.PROBE:
                await _probe(cluster)
            else:
                await self._save_log(
                    member, SAVED_DRIVER_LOG_BYTES if cluster.drives else SAVED_LOG_BYTES
                )
                await self.stop(member)
        except BackendError as error:
            return Outcome(action.step, error=error)
        except Unavailable as error:
            return Outcome(action.step, error=TemporaryError(str(error)))
        except Exception as error:
            return Outcome(action.step, error=_unexpected(error))
        return Outcome(action.step)

    async def stop(self, member: Member) -> None:
        backend = self._backend
        stop = backend.stop_cluster if member.role is Role.SCHEDULER else backend.stop_worker
        async with self._stops:
            await call_backend(backend, stop(member))

    async def _start(self, cluster: Cluster, member: Member) -> Handle:
        backend, engine = self._backend, ENGINES[cluster.engine]
        async with self._starts:
            # The wait may have been long, and the lead lost. Stops need no such check: what has
            # been dismissed stays dismissed.
            latest = await self._registry.update(cluster.name, lambda draft: draft, self._term)
            if member.name not in latest.members or latest.members[member.name].is_finishing:
                raise PermanentError("It was dismissed while it waited for its turn to start.")
            api = ApiAddress(self._registry.roster.urls(self._name), self._registry.identity.ca)
            shape = (
                driver_shape(cluster, api)
                if cluster.drives
                else engine.shape(cluster, member.group, api)
            )
            launch = Launch(member, shape, member_environment(cluster, member.name))
            if member.role is Role.WORKER:
                return await call_backend(backend, backend.start_worker(launch))
            groups = {name: engine.shape(cluster, name, api) for name in cluster.groups}
            return await call_backend(backend, backend.start_cluster(launch, groups))

    async def _save_log(self, member: Member, limit: int) -> None:
        backend = self._backend
        # A log that cannot be read or kept must not keep a member running.
        with contextlib.suppress(BackendError, TimeoutError, Unavailable):
            async with asyncio.timeout(_SAVE_LOG_TIMEOUT), self._log_reads:
                tail = await call_backend(backend, backend.read_log(member, limit))
            if tail.data:
                await self._registry.save_log(member.cluster, member.name, marked_tail(tail, limit))


async def _probe(cluster: Cluster) -> None:
    """The port is the agent's claim, so route nobody to it until it shows the right certificate."""
    host, port = cluster.scheduler_host, cluster.scheduler_port
    try:
        context = await scheduler_context(cluster.credentials)
        async with asyncio.timeout(_PROBE_TIMEOUT):
            _, writer = await asyncio.open_connection(
                host, port, ssl=context, server_hostname=SCHEDULER_NAME
            )
    except OSError as error:
        cause = error.strerror or "no answer"
        raise TemporaryError(f"The gateway cannot reach it at {host}:{port} ({cause}).") from None
    writer.transport.abort()
