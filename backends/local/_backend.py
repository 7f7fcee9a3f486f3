import asyncio
import contextlib
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import psutil
from traitlets import Bool, Integer, List, Type, Unicode, default

from gateway_server.backends import (
    HOST_VARIABLE,
    SCRATCH_VARIABLE,
    BackendContext,
    ClusterConfig,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    MemberBackend,
    Observation,
    PermanentError,
    Role,
    Settings,
    State,
    TemporaryError,
    WarmUp,
)
from gateway_server.models import User
from gateway_server.traits import Cores, Duration, Size, format_size

from .._accounts import Account
from .._directories import directory_name, member_of
from .._log_limit import LogLimit
from ._directory import DRAFTS_AND_TRASH, GPUS_VARIABLE, LocalDirectory
from ._warm import ForkServer
from ._watch import KeeperWatch

_HOST = "127.0.0.1"


class LocalClusterConfig(ClusterConfig):
    """`ClusterConfig` for the local backends."""

    cluster_max_workers = Integer(
        min=0,
        allow_none=True,
        help="Most workers in one cluster. By default twice the machine's cores, and at least 16.",
    ).tag(config=True)

    @default("cluster_max_workers")
    def _default_max_workers(self) -> int:
        return max(16, 2 * (os.cpu_count() or 1))


class LocalBackend(MemberBackend):
    """Runs members on this machine as the Unix user who asks. The gateway must be root."""

    kind = "local"
    identity = Identity.REQUESTER
    on_gateway_host = True
    hosts_guest_workers = True
    starts_workers_from = State.PENDING

    cluster_config_class = Type(LocalClusterConfig, klass=ClusterConfig).tag(config=True)
    clusters_directory = Unicode(
        help="Where members get their directories. By default `/var/lib/cluster-gateway-members`, "
        "or `members` in the state directory if they run as the gateway's user."
    ).tag(config=True)
    python = Unicode(
        help="The Python that members start with. Its directory comes first in their `PATH`. "
        "By default the gateway's own."
    ).tag(config=True)
    inherited_environment = List(
        Unicode(),
        [
            *("PATH", "PYTHONPATH", "CONDA_ROOT", "CONDA_DEFAULT_ENV", "VIRTUAL_ENV"),
            *("JAVA_HOME", "SPARK_HOME", "LANG", "LC_ALL"),
        ],
        help="The variables of the gateway that members inherit.",
    ).tag(config=True)
    sigterm_timeout = Duration(
        5, help="How long a member has after SIGTERM, before it and its children are killed."
    ).tag(config=True)
    max_log_size = LogLimit().tag(config=True)
    minimum_uid = Integer(
        1000, min=1, help="Accounts below this id are system accounts and cannot run clusters."
    ).tag(config=True)
    gpus = Integer(
        0,
        min=0,
        help="How many the machine has. Members are told theirs in `CUDA_VISIBLE_DEVICES`.",
    ).tag(config=True)
    max_member_cores = Cores(
        None, allow_none=True, help="Refuse a member with more cores. By default the machine's."
    ).tag(config=True)
    max_member_memory = Size(
        None, allow_none=True, help="Refuse a member with more memory. By default the machine's."
    ).tag(config=True)
    warm_start = Bool(
        True,
        help="Fork members from two processes that have Dask loaded. On Linux only, and only "
        "with the gateway's own Python.",
    ).tag(config=True)

    async def setup(self, context: BackendContext) -> None:
        self._assigning_gpus = threading.Lock()
        self._watch = KeeperWatch(context.wake)
        with _os_errors_explained():
            self._root = await asyncio.to_thread(self._prepare_root, context)
            self._fork_servers = self._start_fork_servers(context.warm_ups)

    async def cleanup(self) -> None:
        self._watch.close()
        for server in self._fork_servers.values():
            await asyncio.to_thread(server.close)

    def place(self) -> str:
        return f"the directory {self._root.parent} of {super().place()}"

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        await asyncio.to_thread(self._account, owner.name)
        wanted = config.resources(role)
        cores = self.max_member_cores or os.cpu_count() or 1
        memory = self.max_member_memory or psutil.virtual_memory().total
        if wanted.gpus > self.gpus:
            raise PermanentError(f"{role}_gpus is {wanted.gpus}, but this backend has {self.gpus}.")
        if wanted.cores > cores:
            raise PermanentError(
                f"{role}_cores is {wanted.cores:g}, but this machine has {cores:g}."
            )
        if wanted.memory > memory:
            raise PermanentError(
                f"{role}_memory is {format_size(wanted.memory)}, "
                f"but this machine has {format_size(memory)}."
            )
        return {}

    async def start_member(self, launch: Launch) -> Handle:
        directory = self._directory(launch.member)
        with _os_errors_explained():
            await asyncio.to_thread(self._start, directory, launch)
            self._watch.add(launch.member.name, directory)
        return {"version": 1}

    async def stop_member(self, member: Member) -> None:
        directory = self._directory(member)
        with _os_errors_explained():
            await self._watch.stop(member.name, directory)
            await asyncio.to_thread(directory.remove)

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        directories = {member.name: self._directory(member) for member in members}
        with _os_errors_explained():
            seen = await asyncio.to_thread(
                lambda: {name: one.observe(_HOST) for name, one in directories.items()}
            )
            for name, observation in seen.items():
                if observation.state is State.RUNNING:
                    self._watch.add(name, directories[name])
        return seen

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        read, start = self._directory(member).read_log, int(cursor) if cursor else None
        with _os_errors_explained():
            data, position, skipped = await asyncio.to_thread(read, limit, start)
        return LogChunk(data, str(position), skipped)

    async def list_members(self) -> Sequence[Member]:
        with _os_errors_explained():
            names = await asyncio.to_thread(os.listdir, self._root)
        return list(filter(None, map(member_of, names)))

    def _directory(self, member: Member) -> LocalDirectory:
        return LocalDirectory(self._root / directory_name(member))

    def _start(self, directory: LocalDirectory, launch: Launch) -> None:
        if directory.observe(_HOST).state is not State.ABSENT:
            return
        account = self._account(launch.member.owner)
        environment = self._environment() | (account.environment if account else {})
        environment |= {
            HOST_VARIABLE: _HOST,
            SCRATCH_VARIABLE: str(directory.work),
            **launch.environment,
        }
        command = launch.shape.command(self.python or sys.executable, str(directory.files))
        with self._assigning_gpus if self.gpus else contextlib.nullcontext():
            if self.gpus:
                environment[GPUS_VARIABLE] = self._free_gpus(directory, launch.shape.resources.gpus)
            directory.stage(
                command,
                environment,
                launch.shape.files,
                account,
                self.sigterm_timeout,
                self.max_log_size,
            )
        warm_up = launch.shape.warm_up
        server = self._fork_servers.get(warm_up.function) if warm_up else None
        if not (server and server.fork_keeper(directory.path)):
            directory.start_keeper()

    def _start_fork_servers(self, warm_ups: Sequence[WarmUp]) -> dict[str, ForkServer]:
        if not (
            self.warm_start and sys.platform == "linux" and self.python in ("", sys.executable)
        ):
            return {}
        is_for_others = self.identity is Identity.REQUESTER
        return {
            one.function: ForkServer(one, self._environment(), is_for_others=is_for_others)
            for one in warm_ups
        }

    def _free_gpus(self, directory: LocalDirectory, count: int) -> str:
        if not count:
            return ""
        others = (
            LocalDirectory(path) for path in self._root.glob("*.*.*") if path != directory.path
        )
        taken = {gpu for other in others for gpu in other.gpus()}
        free = [gpu for gpu in map(str, range(self.gpus)) if gpu not in taken]
        if len(free) < count:
            raise TemporaryError(
                f"Only {len(free)} of the {self.gpus} GPUs are free.", "no_capacity"
            )
        return ",".join(free[:count])

    def _environment(self) -> dict[str, str]:
        inherited = {name: os.environ[name] for name in self._inherited() if name in os.environ}
        programs = Path(self.python or sys.executable).parent
        return inherited | {"PATH": f"{programs}{os.pathsep}{inherited.get('PATH', os.defpath)}"}

    def _prepare_root(self, context: BackendContext) -> Path:
        if self.identity is Identity.REQUESTER and os.geteuid() != 0:
            raise PermanentError(
                "To run members as the users who ask, the gateway must be root. "
                "The backend 'local' runs them as the gateway's own user."
            )
        if self.python and not shutil.which(self.python):
            raise PermanentError(f"Its python, {self.python}, is not a program.")
        parent = Path(self.clusters_directory or self._default_directory(context))
        root = parent.expanduser().absolute() / context.label
        for level in (root.parent, root):
            with contextlib.suppress(FileExistsError):
                level.mkdir(parents=True)
                level.chmod(0o711)
        if root.lstat().st_uid != os.geteuid():
            raise PermanentError(f"{root} belongs to another account.")
        (root / DRAFTS_AND_TRASH).mkdir(0o700, exist_ok=True)
        return root

    def _default_directory(self, context: BackendContext) -> Path:
        return Path("/var/lib/cluster-gateway-members")

    def _account(self, owner: str) -> Account | None:
        return Account.of(owner, self.minimum_uid)

    def _inherited(self) -> list[str]:
        return self.inherited_environment


class UnsafeLocalBackend(LocalBackend):
    """Runs members on this machine as the gateway's own user, so nothing is kept from them."""

    identity = Identity.GATEWAY

    def _default_directory(self, context: BackendContext) -> Path:
        return context.state_directory / "members"

    def _account(self, owner: str) -> None:
        return None

    def _inherited(self) -> list[str]:
        return [*self.inherited_environment, "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR"]


@contextlib.contextmanager
def _os_errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TemporaryError(f"The gateway's machine reports: {error}.") from error
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TemporaryError(f"The gateway's machine could not start a process: {cause}") from error
