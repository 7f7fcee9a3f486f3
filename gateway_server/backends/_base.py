import re
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from traitlets import Bool, Callable, Dict, Instance, Integer, Type, Unicode, Union
from traitlets.config import LoggingConfigurable

from .._text import shown
from ..models import User
from ..options import Options
from ..traits import Duration, Names, _Parsed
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
    State,
)


class _Network(_Parsed[str]):
    info_text = "name"

    def parse(self, value: object) -> str:
        if not re.fullmatch(r"[a-z0-9-]{0,32}", name := str(value).strip().lower()):
            raise ValueError(f"takes up to 32 letters, digits and hyphens, not {shown(value)}")
        return name


class _ProxyUrl(_Parsed[str]):
    info_text = "URL"

    def parse(self, value: object) -> str:
        url = str(value).strip()
        if not re.fullmatch(r"(http://([^\s/]+@)?(\[[\w:]+\]|[\w.-]+)(:\d{1,5})?/?)?", url, re.I):
            raise ValueError("takes a URL such as 'http://proxy.example.org:3128'")
        return url


class Backend(LoggingConfigurable):
    """A place to run clusters. These settings apply to every kind of backend.

    A backend starts, checks and stops members: the schedulers and workers of clusters. A subclass
    implements the `start_`, `stop_` and `check_` methods and `read_log`. The rest is optional. If
    both roles are started alike, subclass `MemberBackend`. These rules hold for all methods:

    - A member's name is stored before its start, and is never used again. Checks, stops and logs
      must work from the name alone, since the handle is lost if the gateway dies during a start.
    - Members outlive the gateway. A later instance, of a later release, must find them.
    - Each replica of the gateway has an instance, and any may validate and read logs. Only the
      leader's starts and stops, but a former leader's call may still arrive late.
    - Calls overlap. They run on the gateway's event loop, and must not block it. A call that takes
      longer than `call_timeout` is cancelled.
    - Raise `TemporaryError` or `PermanentError`, with a sentence for the user. Any other exception
      is logged and counts as temporary.

    `gateway_server.backends.conformance` tests a backend against this contract.
    """

    kind: ClassVar[str] = "default"
    """The backend's name in a gateway that does not name its backends."""
    identity: ClassVar[Identity] = Identity.GATEWAY
    """Whose privileges members have. It decides which set-ups need the admin's opt-in."""
    on_gateway_host: ClassVar[bool] = False
    """Whether members run on the gateway's machine, and so can reach it on loopback."""
    hosts_guest_workers: ClassVar[bool] = False
    """Whether it can run a **guest**, which is a worker whose scheduler is on another backend.

    For such a cluster it is asked to `validate` only workers, and its `start_cluster` and
    `stop_cluster` are never called. So `stop_worker` must release all that a guest holds.
    """
    starts_workers_from: ClassVar[State | None] = None
    """The state of a scheduler from which its workers may be started **early**, beside it.

    `State.PENDING` means as soon as `start_cluster` has returned, and `State.RUNNING` once a check
    has said so. With None, workers wait until the scheduler answers. An early worker's environment
    lacks the scheduler's address, for which it asks the gateway. A subclass that overrides the
    start of workers does not inherit this.
    """
    _keeps_spares: ClassVar[bool] = False
    """Whether it has the methods for spares. It checks and stops a spare as it would a guest."""
    _rights_advice: ClassVar[str | None] = None
    """What the doctor advises for `_lack_of_rights`. None if the backend cannot ask about them."""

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
    drained = Union(
        [Bool(), Unicode()],
        default_value=False,
        help="True, or a reason that users read, drains the backend as `gateway drain` does.",
    ).tag(config=True)
    api_url = Unicode(
        help="The gateway's URL as members reach it, with any prefix. "
        "By default it follows from `Proxy.address`."
    ).tag(config=True)
    api_proxy = _ProxyUrl(
        "",
        help="An HTTP proxy through which members reach the gateway, such as "
        "`http://proxy.example.org:3128`. A password in it can be read by users' code.",
    ).tag(config=True)
    dial_out = Bool(
        False,
        help="The gateway cannot dial members here. It reaches a scheduler over connections that "
        "the scheduler opens.",
    ).tag(config=True)
    network = _Network(
        "",
        help="Members of backends with the same network dial each other directly, and others go "
        "through the gateway's relay. By default it is the backend's name.",
    ).tag(config=True)
    overflow_timeout = Duration(
        60,
        help="How long a cluster waits for this backend to start a worker, or to answer for a lost "
        "one, before it turns to the next backend of that worker's group.",
    ).tag(config=True, positive=True)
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
    parallel_start = Bool(
        True,
        help="Start the workers that a new cluster asks for beside its scheduler, if this kind of "
        "backend can. Turn it off where workers cannot reach the gateway.",
    ).tag(config=True)
    warm_pools: "Dict[str, Any]" = Dict(
        help="Schedulers and workers to keep ready on Kubernetes, by the name of each pool. A pool "
        "is a dict of `schedulers` and `workers`, and perhaps `options`, `during`, `timezone`, "
        "`user` and `groups`."
    ).tag(config=True)
    spare_lifetime = Duration(
        "60 minutes", help="A member of a warm pool that is still unclaimed by then is replaced."
    ).tag(config=True, positive=True)
    stray_grace_period = Duration(
        60, help="Stop what carries this gateway's label but has no record, after this long."
    ).tag(config=True, positive=True)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        own = vars(cls)
        # A start that was written for the first release counts on the scheduler's address.
        if _replaces(cls, "start_worker", "start_member") and "starts_workers_from" not in own:
            cls.starts_workers_from = None
        # An adoption would pass over whatever a subclass adds to a start.
        if _replaces(cls, "start_cluster", "start_worker") and "_keeps_spares" not in own:
            cls._keeps_spares = False

    async def setup(self, context: BackendContext) -> None:
        """Get ready to serve. The gateway calls this once, as it starts or as a reload adds this.

        A `BackendError` stops the start or the reload, and the admin sees its message.
        """

    async def cleanup(self) -> None:
        """Release the backend's own resources as the gateway stops. Members must keep running."""

    def place(self) -> str | None:
        """Say where members are, if only a replica that is there too can manage them.

        Return a few words for the admin, such as "the host node-1", or None if any replica will
        do. Replicas compare the texts, which must be equal. This is called after `setup`.
        """
        if not self.on_gateway_host:
            return None
        # Containers may share a host name, and still not each other's loopback.
        network = Path("/proc/self/ns/net")
        number = f" (network {network.stat().st_ino})" if network.exists() else ""
        return f"the host {socket.gethostname()}{number}"

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        """Check a request, and return as JSON what the backend will need to run such a member.

        This is called before a cluster is stored: for the scheduler, and then for each worker
        group, with a copy of that `config` which has the group's settings. The result comes back
        as `Shape.settings` and `Member.settings`, perhaps to a later release, and `config` does
        not. Raise `PermanentError` to refuse a request that can never run. Start nothing here.
        """
        return {}

    async def _lack_of_rights(self, config: ClusterConfig, owner: User) -> str | None:
        """Say what the gateway may not do for such a cluster. This is called without `setup`."""
        return None

    def preview(self, launch: Launch) -> str | None:
        """Return the script that a start would submit, or None if this backend has no scripts.

        An admin's command prints it, and calls neither `setup` nor a start.
        """
        return None

    async def start_cluster(self, scheduler: Launch, groups: Mapping[str, Shape]) -> Handle:
        """Start the scheduler, and return its handle once the service has taken the request.

        The member must get the launch's files and environment byte for byte, and run
        `Shape.command`. Do not wait until it runs. After an error or a crash, the gateway checks
        by name, and starts again only if the member is absent. A second start of one name must not
        harm the first.

        `groups` has the shape of every worker that may follow on this backend, by the name of its
        group. A job's driver comes as the scheduler of a cluster of its own, with no groups.
        """
        raise NotImplementedError

    async def stop_cluster(self, scheduler: Member) -> None:
        """Stop the scheduler as `stop_worker` stops a worker, and release what the cluster holds.

        Before this is called, a stop of every worker has been tried.
        """
        raise NotImplementedError

    async def check_clusters(self, schedulers: Sequence[Member]) -> Mapping[str, Observation]:
        """Observe schedulers as `check_workers` observes workers.

        The observation of a running scheduler must have its `host`.
        """
        raise NotImplementedError

    async def start_worker(self, worker: Launch) -> Handle:
        """Start a worker as `start_cluster` starts a scheduler, and return its handle.

        This is called only once the cluster's scheduler runs, unless `starts_workers_from` is set.
        """
        raise NotImplementedError

    def _can_start_together(self, worker: Member, number: int) -> bool:
        """Whether the first start of the cluster's worker of this number may join a batch."""
        return False

    async def _start_together(self, workers: Mapping[int, Launch]) -> Mapping[int, Handle] | None:
        """Start several workers of one group, by their numbers, in one request to the service.

        Return None if the service has refused that and started none. They are then started singly.
        """
        raise NotImplementedError

    def _likeness(self, settings: Settings) -> str:
        """Return what a spare must share with a member of these settings, to be the same as it.

        Raise a `BackendError` with the cause if no spare could be.
        """
        raise NotImplementedError

    async def _start_spare(self, spare: Launch, pool: str, role: Role) -> None:
        """Start a spare. Its script takes one argument: a directory for its member's files."""
        raise NotImplementedError

    async def _adopt(self, spare: Member, launch: Launch) -> Handle | None:
        """Make the spare that member in all but its files, and from now on find it by that name.

        Return None if that has not happened and never will. It must be safe to call again.
        """
        raise NotImplementedError

    async def stop_worker(self, worker: Member) -> None:
        """Stop the worker with all its processes, and release what it holds, its files included.

        This must also succeed for a worker that has exited, was stopped before or never started,
        and on a full disk. It need not wait: the worker has ended once a later check says that it
        has exited or is absent. The gateway has read the end of its log by now.
        """
        raise NotImplementedError

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        """Return an observation of each worker, by its name. They may be of many clusters.

        Report one that has exited, with its status, until it is stopped. If the service cannot be
        asked, raise, say `State.UNKNOWN` or leave the name out, all of which change nothing. Never
        say `State.ABSENT` then, since the gateway would replace a worker that still runs.
        """
        raise NotImplementedError

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        """Return the last `limit` bytes of output or, given a cursor, up to `limit` that follow it.

        Output is both standard output and standard error. A cursor is that of an earlier chunk,
        perhaps from another replica. This must work from the start until the stop, even if the
        member has exited. With nothing to read, or no such member, return empty data.
        """
        raise NotImplementedError

    async def list_members(self) -> Sequence[Member]:
        """Return all members that carry `BackendContext.label`, so that strays can be stopped.

        Each needs its name, role and cluster, and whatever else this backend's stop needs: one
        that has no record for `stray_grace_period` is passed to that stop as it is. By default
        nothing is listed, and so nothing is swept.
        """
        return []


def _replaces(cls: type[Backend], *methods: str) -> bool:
    """Whether the class, or a mixin of it, replaces any of these in the backend that it extends."""
    extended = next(base for base in cls.__mro__[1:] if issubclass(base, Backend))
    return any(getattr(cls, name, None) is not getattr(extended, name, None) for name in methods)


class MemberBackend(Backend):
    """A backend that launches schedulers and workers alike.

    A subclass implements the three `_member` methods below and `read_log`. `Member.role` tells
    the roles apart, and the rules of `Backend` hold.
    """

    async def start_member(self, launch: Launch) -> Handle:
        """Start a scheduler or a worker, under the rules of `Backend.start_cluster`."""
        raise NotImplementedError

    async def stop_member(self, member: Member) -> None:
        """Stop a scheduler or a worker, under the rules of `Backend.stop_worker`."""
        raise NotImplementedError

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        """Observe schedulers or workers, under the rules of `Backend.check_workers`.

        The observation of a running scheduler must have its `host`.
        """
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
