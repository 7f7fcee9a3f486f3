"""Stands for the machines from which users have joined workers, so that those are members too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._config import Site
from .._model import JOINED, Cluster, ConfiguredBackend, JoinedHandle, MemberRecord
from .._registry import Registry
from ..backends import Backend, LogChunk, Member, Observation, State

_TIME_TO_JOIN, _TIME_TO_CLOSE = 120, 5


def joined_backend(site: Site, registry: Registry) -> ConfiguredBackend:
    first = next(iter(site.backends.values()))
    policy = replace(
        first.policy,
        worker_start_timeout=_TIME_TO_JOIN,
        time_for_software=site.software.time_limit,
    )
    return ConfiguredBackend(JOINED, JoinedBackend(registry), policy, {})


class JoinedBackend(Backend):
    """It starts nothing and dials nothing. All that it knows is what the machines have reported."""

    def __init__(self, registry: Registry) -> None:
        super().__init__(parallelism=10_000)  # A stop only waits.
        self._clusters = registry.clusters

    async def stop_worker(self, worker: Member) -> None:
        """Its machine has been told by now. Give that a moment, before the relay cuts it off."""

        def has_closed(cluster: Cluster) -> bool:
            record = cluster.members.get(worker.name)
            return not cluster.is_in_touch(worker.name) or _exit_status(record) is not None

        await self._clusters.wait_for(worker.cluster, has_closed, _TIME_TO_CLOSE)

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        return {worker.name: _observe(self._record(worker)) for worker in workers}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        record = self._record(member)
        if cursor or record is None:
            return LogChunk(b"", "end")
        return LogChunk(f"{_where_to_look(record)}\n".encode()[:limit], "end")

    def _record(self, member: Member) -> MemberRecord | None:
        cluster = self._clusters.get_live(member.cluster)
        return cluster.members.get(member.name) if cluster else None


def _observe(worker: MemberRecord | None) -> Observation:
    if worker is None or worker.is_finishing:
        return Observation(State.ABSENT)
    if (status := _exit_status(worker)) is not None:
        return Observation(State.EXITED, _where_to_look(worker), exit_status=status)
    return Observation(State.RUNNING)


def _exit_status(worker: MemberRecord | None) -> int | None:
    return JoinedHandle.of(worker).exit_status if worker else None


def _where_to_look(worker: MemberRecord) -> str:
    return f"It joined from {worker.host}, and its output is there."
