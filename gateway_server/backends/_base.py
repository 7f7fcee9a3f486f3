import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from traitlets import Bool, Callable, Dict, Instance, Integer, Type, Unicode, Union
from traitlets.config import LoggingConfigurable

from ..models import User
from ..options import Options
from ..traits import Duration, Names
from ._cluster_config import ClusterConfig
from ._types import (
    BackendContext,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    Observation,
    Role,
    Settings,
    Shape,
)


class Backend(LoggingConfigurable):
    """A place to run clusters. These settings apply to every kind of backend."""

    kind: ClassVar[str] = "default"
    """The backend's name in a gateway that does not name its backends."""
    identity: ClassVar[Identity] = Identity.GATEWAY
    on_gateway_host: ClassVar[bool] = False
    """Whether members run on the gateway's machine, and so can reach it on loopback."""

    cluster_config_class = Type(
        ClusterConfig, klass=ClusterConfig, help="The class that holds a cluster's settings."
    ).tag(config=True)
    cluster_options = Union(
        [Instance(Options), Callable()],
        default_value=None,
        allow_none=True,
        help="What users may choose: an `Options`, or a plain or async function "
        "that takes the user and returns one.",
    ).tag(config=True)
    builtin_options = Bool(
        False,
        help="Let users choose worker cores, memory, threads, GPUs, Dask resources and "
        "environment, within the caps, unless `cluster_options` is set. "
        "On when there is no config file.",
    ).tag(config=True)
    concurrent_options = Bool(
        False,
        help="Let `cluster_options` and its handler serve several requests side by side. "
        "Set it only if they change nothing that requests share, such as `c`.",
    ).tag(config=True)
    engines: "Dict[str, dict[Any, Any]]" = Dict(
        Dict(),
        key_trait=Unicode(),
        default_value={"dask": {}, "spark": {}},
        help="The engines on offer, each with `ClusterConfig` settings that hold for it alone, "
        "such as an image that has Spark.",
    ).tag(config=True)
    allowed_groups = Names(
        help="Only members of these groups may create clusters here. By default everybody may."
    ).tag(config=True)
    api_url = Unicode(
        help="The gateway's URL as schedulers reach it, with any prefix. "
        "By default it follows from `Proxy.address`."
    ).tag(config=True)
    cluster_start_timeout = Duration(
        60, help="How long a scheduler has to start, time in a queue included."
    ).tag(config=True, positive=True)
    worker_start_timeout = Duration(
        60, help="How long a running worker has to join its scheduler, or to join it again."
    ).tag(config=True, positive=True)
    worker_retire_timeout = Duration(
        "5 minutes",
        help="How long a worker has to finish its tasks and hand over results, after a scale-down "
        "or near its time limit. Adapting waits for as long as it takes.",
    ).tag(config=True, positive=True)
    worker_start_failure_limit = Integer(
        3,
        min=1,
        help="After this many failed attempts in a row, `wait_for_workers` raises. "
        "The cluster lives and attempts go on.",
    ).tag(config=True)
    cluster_heartbeat_timeout = Duration(
        "10 minutes",
        help="Fail a cluster whose scheduler runs but has been out of touch for this long. "
        "0 means never.",
    ).tag(config=True)
    cluster_status_period = Duration(
        30, help="How often the backend is asked about running schedulers."
    ).tag(config=True, positive=True)
    worker_status_period = Duration(
        30, help="How often the backend is asked about running workers."
    ).tag(config=True, positive=True)
    backoff_base_delay = Duration(
        0.5, help="The wait after a first failure. It doubles with each further one."
    ).tag(config=True, positive=True)
    backoff_max_delay = Duration("5 minutes", help="The longest wait between attempts.").tag(
        config=True, positive=True
    )
    call_timeout = Duration(
        60, help="A call to the backend that takes longer counts as a temporary failure."
    ).tag(config=True, positive=True)
    parallelism = Integer(20, min=1, help="Most starts, and most stops, under way at once.").tag(
        config=True
    )
    stray_grace_period = Duration(
        60, help="Stop what carries this gateway's label but has no record, after this long."
    ).tag(config=True, positive=True)

    async def setup(self, context: BackendContext) -> None:
        """Get ready. A `BackendError` here stops the gateway's start with its message."""

    async def cleanup(self) -> None:
        """Release the backend's own resources. Members keep running."""

    def place(self) -> str | None:
        """After `setup`: where members are, in words, if replicas elsewhere cannot manage them."""
        if not self.on_gateway_host:
            return None
        # Containers may share a host name, and still not each other's loopback.
        network = Path("/proc/self/ns/net")
        number = f" (network {network.stat().st_ino})" if network.exists() else ""
        return f"the host {socket.gethostname()}{number}"

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        """Return what this backend will need to run such a member, as JSON.

        Called at submit for the scheduler, and then for each worker group with a copy of that
        `config` which has the group's settings.
        Raise `PermanentError` for a request that can never run.
        """
        return {}

    def preview(self, launch: Launch) -> str | None:
        """The script that a start would submit, if there is one. It is called without `setup`."""
        return None

    async def start_cluster(self, scheduler: Launch, groups: Mapping[str, Shape]) -> Handle:
        """Start the scheduler. `groups` has the shape of every worker that may follow.

        A job's driver comes as the scheduler of a cluster of its own, with no groups.
        """
        raise NotImplementedError

    async def stop_cluster(self, scheduler: Member) -> None:
        """Stop the scheduler and release what the cluster holds. Idempotent.

        Before this is called, a stop of every worker has been tried.
        """
        raise NotImplementedError

    async def check_clusters(self, schedulers: Sequence[Member]) -> Mapping[str, Observation]:
        """Observations by member name. A name that is left out counts as unknown."""
        raise NotImplementedError

    async def start_worker(self, worker: Launch) -> Handle:
        raise NotImplementedError

    async def stop_worker(self, worker: Member) -> None:
        """Stop the worker with all its processes and release what it holds. Idempotent."""
        raise NotImplementedError

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        """Observations by member name. A name that is left out counts as unknown."""
        raise NotImplementedError

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        """The last `limit` bytes of output or, given a cursor, up to `limit` that follow it.

        It works from the start until the member is stopped, even if the member has exited.
        With nothing to read, the data is empty.
        """
        raise NotImplementedError

    async def list_members(self) -> Sequence[Member]:
        """All that carries this backend's label, so that the gateway can sweep strays."""
        return []


class MemberBackend(Backend):
    """A backend that launches schedulers and workers alike."""

    async def start_member(self, launch: Launch) -> Handle:
        raise NotImplementedError

    async def stop_member(self, member: Member) -> None:
        raise NotImplementedError

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        raise NotImplementedError

    async def start_cluster(self, scheduler: Launch, groups: Mapping[str, Shape]) -> Handle:
        return await self.start_member(scheduler)

    async def stop_cluster(self, scheduler: Member) -> None:
        await self.stop_member(scheduler)

    async def check_clusters(self, schedulers: Sequence[Member]) -> Mapping[str, Observation]:
        return await self.check_members(schedulers)

    async def start_worker(self, worker: Launch) -> Handle:
        return await self.start_member(worker)

    async def stop_worker(self, worker: Member) -> None:
        await self.stop_member(worker)

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        return await self.check_members(workers)
