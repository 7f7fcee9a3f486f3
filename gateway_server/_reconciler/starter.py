"""Starts members on one backend, in turns: from a spare, in a batch, or each on its own."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from weakref import WeakValueDictionary

from .._engines import Engines, launch_of, shape_of, worker_shapes
from .._errors import Unavailable
from .._fair_queue import FairQueue
from .._model import ApiAddress, Cluster, ConfiguredBackend, MemberRecord, MemberRole
from .._registry import Registry
from .._tasks import Tasks
from ..backends import Handle, Launch, PermanentError, Role, Shape
from .backend_calls import call_backend
from .pools import Pools

_CONFIRM_AGAIN_AFTER = 0.5
# The batch must be done within one call's timeout, and holds only one slot meanwhile.
_LARGEST_BATCH = 100


@dataclass(frozen=True, slots=True)
class _InBatch:
    member: MemberRecord
    on_dequeue: Callable[[MemberRecord], None]
    handle: asyncio.Future[Handle | None]
    """None if the member is to start on its own after all."""


class Starter:
    def __init__(
        self,
        configured: ConfiguredBackend,
        engines: Engines,
        registry: Registry,
        pools: Pools,
        tasks: Tasks,
        term: int,
    ) -> None:
        self._configured, self._backend = configured, configured.backend
        self._engines, self._registry, self._pools = engines, registry, pools
        self._tasks, self._term = tasks, term
        # What a cluster does together is committed together, which costs far less than one by one.
        slots = self._backend.parallelism
        self._queue = FairQueue(slots, longest_turn=slots)
        self._open_batches: dict[tuple[str, str | None], list[_InBatch]] = {}
        self._batch_locks = WeakValueDictionary[str, asyncio.Lock]()
        self._last_shape: tuple[object, Shape] | None = None

    async def start(
        self, cluster: Cluster, member: MemberRecord, on_dequeue: Callable[[MemberRecord], None]
    ) -> Handle:
        """`on_dequeue` is called when the start leaves the queue, perhaps more than once."""
        if self._can_join_batch(cluster, member):
            handle = await self._join_batch(cluster, member, on_dequeue)
            if handle is not None:
                return handle
        # Retries have a line of their own, since their start timeout is running.
        line = f"{cluster.name} again" if member.attempts else cluster.name
        # A context manager would add a third to the memory of each start that waits.
        await self._queue.acquire(cluster.owner, line, is_urgent=member.is_primary)
        try:
            if not (latest := await self._if_wanted(cluster.name, [member])):
                raise PermanentError("It was dismissed while it waited for its turn to start.")
            on_dequeue(member)
            return await self._start_alone(latest, member)
        finally:
            self._queue.release(cluster.owner)

    async def _if_wanted(self, name: str, members: Collection[MemberRecord]) -> Cluster | None:
        """Return the latest record, if it still wants all these members started.

        The wait may have been long, and the lead lost. Stops need no such check: what has been
        dismissed stays dismissed.
        """
        while True:
            try:
                latest = await self._registry.clusters.latest(name, self._term)
                break
            except Unavailable:
                # It keeps its slot. Otherwise one hiccup would fail every start in the queue.
                await asyncio.sleep(_CONFIRM_AGAIN_AFTER)
        records = [latest.members.get(one.name) if latest else None for one in members]
        return latest if all(record and not record.is_finishing for record in records) else None

    async def _start_alone(self, cluster: Cluster, member: MemberRecord) -> Handle:
        backend, launch = self._backend, self._launch(cluster, member)

        async def cold() -> Handle:
            if member.role.for_backend is Role.WORKER:
                return await call_backend(backend, backend.start_worker(launch))
            groups = worker_shapes(self._engines[cluster.engine], cluster, self._api())
            return await call_backend(backend, backend.start_cluster(launch, groups))

        return await self._pools.start(launch, cold, is_retry=member.attempts > 0)

    def _launch(self, cluster: Cluster, member: MemberRecord) -> Launch:
        """The workers of a group start in a row, and so can share the shape that was made last."""
        key = cluster.name, cluster.revision, member.group, (api := self._api())
        if self._last_shape is None or self._last_shape[0] != key:
            self._last_shape = key, shape_of(self._engines[cluster.engine], cluster, member, api)
        return launch_of(cluster, member, self._last_shape[1])

    def _api(self) -> ApiAddress:
        return self._registry.api_address(self._configured)

    def _can_join_batch(self, cluster: Cluster, member: MemberRecord) -> bool:
        # The first release would not find a member of a batch.
        is_first_try = member.role is MemberRole.WORKER and not member.attempts
        if not is_first_try or self._registry.replicas.has_older:
            return False
        return self._backend._can_start_together(cluster.reference(member), member.number)

    def _join_batch(
        self, cluster: Cluster, member: MemberRecord, on_dequeue: Callable[[MemberRecord], None]
    ) -> asyncio.Future[Handle | None]:
        batch = self._open_batches.get(key := (cluster.name, member.group))
        if batch is None or len(batch) == _LARGEST_BATCH:
            batch = self._open_batches[key] = []
            self._tasks.spawn(f"start workers of {cluster.name}", self._run(cluster, key, batch))
        batch.append(_InBatch(member, on_dequeue, asyncio.Future()))
        return batch[-1].handle

    async def _run(
        self, cluster: Cluster, key: tuple[str, str | None], batch: list[_InBatch]
    ) -> None:
        """The other starts of the same plan join the batch before this task first runs."""
        handles, failure = None, None
        try:
            # Batches side by side would slow each other, until all ran out of time.
            one_at_a_time = self._batch_locks.setdefault(cluster.owner, asyncio.Lock())
            async with one_at_a_time, self._queue.slot(cluster.owner, cluster.name):
                if self._open_batches.get(key) is batch:
                    del self._open_batches[key]
                handles = await self._start_together(cluster.name, batch)
        except Exception as error:
            failure = error
        for one in batch:
            if one.handle.cancelled():
                continue
            if failure:
                one.handle.set_exception(failure)
            else:
                one.handle.set_result((handles or {}).get(one.member.number))

    async def _start_together(
        self, name: str, batch: list[_InBatch]
    ) -> Mapping[int, Handle] | None:
        waiting = [one for one in batch if not one.handle.cancelled()]
        cluster = await self._if_wanted(name, [one.member for one in waiting])
        if cluster is None or len(waiting) < 2 or any(one.handle.cancelled() for one in waiting):
            return None
        for one in waiting:
            one.on_dequeue(one.member)
        launches = {one.member.number: self._launch(cluster, one.member) for one in waiting}
        return await call_backend(self._backend, self._backend._start_together(launches))
