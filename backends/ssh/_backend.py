import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from traitlets import Type, Unicode

from gateway_server.backends import (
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
    Resources,
    Role,
    Settings,
    State,
    TemporaryError,
)
from gateway_server.models import User
from gateway_server.traits import Duration, format_size

from .._directories import directory_name, member_of
from .._log_limit import LogLimit
from .._remote.config import ScriptClusterConfig
from .._remote.script import directory_contents, member_script
from .._ssh import settings as ssh_settings
from ._capacity import Allocation, Hosts, HostSpec
from ._host import Host

_AVOID_FAILED_HOST_FOR = 60


class SSHClusterConfig(ScriptClusterConfig):
    """`ClusterConfig` for SSH hosts."""


class SSHBackend(MemberBackend):
    """Runs members on a list of hosts, all under the one account that the gateway logs in to."""

    kind = "ssh"
    hosts_guest_workers = True
    starts_workers_from = State.PENDING
    # Whoever has that account has the keys of every cluster, much as with the gateway's own.
    identity = Identity.GATEWAY

    cluster_config_class = Type(SSHClusterConfig, klass=ClusterConfig).tag(config=True)
    hosts = Hosts(
        help="Each is a dict of `host`, `cores` and `memory`, and perhaps `gpus`, `port`, "
        "`username`, and the `address` on which its members listen."
    ).tag(config=True)
    username = ssh_settings.username().tag(config=True)
    client_keys = ssh_settings.client_keys().tag(config=True)
    known_hosts = ssh_settings.known_hosts().tag(config=True)
    host_python = ssh_settings.host_python().tag(config=True)
    clusters_directory = Unicode(
        "~/.cluster-gateway-members", help="Where members' keys and logs are kept on a host."
    ).tag(config=True)
    sigterm_timeout = Duration(
        5, help="How long a member has after SIGTERM, before it and its children are killed."
    ).tag(config=True)
    max_log_size = LogLimit().tag(config=True)
    backoff_max_delay = Duration(
        15, help="Shorter here, since a worker may be waiting for room on a host."
    ).tag(config=True, positive=True)
    worker_status_period = Duration(10, help="Shorter here, since hosts give no hints.").tag(
        config=True, positive=True
    )

    async def setup(self, context: BackendContext) -> None:
        if not self.hosts:
            raise PermanentError("Set c.SSHBackend.hosts.")
        login = ssh_settings.Login.of(self)
        self._hosts = [Host(spec, self._root(spec, context.label), login) for spec in self.hosts]

    async def cleanup(self) -> None:
        await asyncio.gather(*(host.close() for host in self._hosts))

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, SSHClusterConfig)
        wanted = config.resources(role)
        if not any(spec.offer(wanted, []) for spec in self.hosts):
            raise PermanentError(f"No host is large enough for a {role} with {_in_words(wanted)}.")
        return config._script_settings(role)

    async def start_member(self, launch: Launch) -> Handle:
        name = directory_name(launch.member)
        errors = await _refresh(self._hosts)
        host, allocation = self._choose_host(name, launch.shape.resources, errors)
        host.reserved[name] = allocation
        environment = dict(launch.environment)
        if host.spec.capacity.gpus:
            environment.setdefault("CUDA_VISIBLE_DEVICES", ",".join(map(str, allocation.gpus)))
        contents = directory_contents(
            launch,
            member_script(launch),
            self.sigterm_timeout,
            self.max_log_size,
            host=host.spec.address,
            holds=asdict(allocation),
            environment=environment,
        )
        try:
            await host.directory(launch.member).launch(contents)
        except TemporaryError:
            host.failed_at = time.monotonic()
            raise
        return {"version": 1, "host": host.spec.name}

    async def stop_member(self, member: Member) -> None:
        if not member.handle:
            await _refresh(self._hosts)
        for host in self._hosts_of(member):
            await host.directory(member).stop(self.sigterm_timeout)
            host.reserved.pop(directory_name(member), None)

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        involved = {host for member in members for host in self._hosts_of(member)}
        is_searching = not all(member.handle for member in members)
        errors = await _refresh(self._hosts if is_searching else involved)
        return {member.name: self._observe(member, errors) for member in members}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        if not self._hosts_of(member):
            await _refresh(self._hosts)
        for host in self._hosts_of(member):
            return await host.directory(member).read_log(limit, cursor)
        return LogChunk(b"", cursor or "")

    async def list_members(self) -> Sequence[Member]:
        errors = await _refresh(self._hosts)
        names = {n for host in self._hosts if host not in errors for n in host.members}
        return list(filter(None, map(member_of, names)))

    def _choose_host(
        self, name: str, wanted: Resources, errors: Mapping[Host, str]
    ) -> tuple[Host, Allocation]:
        offers = []
        for host in self._hosts:
            if host in errors:
                continue
            host.reserved.pop(name, None)
            if found := host.members.get(name):
                return host, Allocation(**found["holds"])
            if offer := host.spec.offer(wanted, host.allocations):
                # A host whose disk is full stays the emptiest, and would draw every start.
                is_healthy = time.monotonic() > host.failed_at + _AVOID_FAILED_HOST_FOR
                offers.append(((is_healthy, offer[0]), host, offer[1]))
        if not offers:
            message = " ".join([f"No host has {_in_words(wanted)} free.", *errors.values()])
            raise TemporaryError(message, "no_capacity")
        _, host, allocation = max(offers, key=lambda offer: offer[0])
        return host, allocation

    def _hosts_of(self, member: Member) -> list[Host]:
        """Return the hosts that may have the member. One that has left the config is given up."""
        name, named = directory_name(member), (member.handle or {}).get("host")
        return [
            host
            for host in self._hosts
            if host.spec.name == named or name in host.members or name in host.reserved
        ]

    def _observe(self, member: Member, errors: Mapping[Host, str]) -> Observation:
        hosts, name = self._hosts_of(member), directory_name(member)
        found = [(h, h.members[name]) for h in hosts if h not in errors and name in h.members]
        for host, state in found:
            if state["is_running"]:
                return Observation(State.RUNNING, host=host.spec.address)
        for host in hosts:
            if host in errors:
                return Observation(State.UNKNOWN, errors[host])
        for host, state in found:
            if state["exit_status"] is not None:
                return Observation(State.EXITED, exit_status=state["exit_status"])
            if state["was_launched"]:
                return Observation(State.EXITED, f"It was killed, or {host.spec.name} restarted.")
        return Observation(State.ABSENT)

    def _root(self, host: HostSpec, label: str) -> str:
        # The host's name is in the path, since hosts may share their home directories.
        return f"{self.clusters_directory.strip().rstrip('/')}/{label}/{host.name}"


async def _refresh(hosts: Collection[Host]) -> dict[Host, str]:
    """Bring what is known of the hosts up to date. Returns the errors of those that fail."""
    errors = await asyncio.gather(*(host.refresh() for host in hosts))
    return {host: error for host, error in zip(hosts, errors, strict=True) if error}


def _in_words(wanted: Resources) -> str:
    parts = [_counted(wanted.cores, "core")]
    if wanted.gpus:
        parts.append(_counted(wanted.gpus, "GPU"))
    return f"{', '.join(parts)} and {format_size(wanted.memory)}"


def _counted(count: float, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:g} {thing}s"
