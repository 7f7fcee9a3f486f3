import asyncio
import functools
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from traitlets import List, Type, Unicode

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

from .._log_limit import LogLimit
from .._remote import homes
from .._remote.config import ScriptClusterConfig
from ._capacity import Holding, Hosts
from ._host import Host

_SURVEY_TIMEOUT = 10
_SHUNNED_FOR = 60


class SSHClusterConfig(ScriptClusterConfig):
    """`ClusterConfig` for SSH hosts."""


class SSHBackend(MemberBackend):
    """Runs members on a list of hosts, all under the one account that the gateway logs in to."""

    kind = "ssh"
    # Whoever has that account has the keys of every cluster, much as with the gateway's own.
    identity = Identity.GATEWAY

    cluster_config_class = Type(SSHClusterConfig, klass=ClusterConfig).tag(config=True)
    hosts = Hosts(
        help="Each is a dict of `host`, `cores` and `memory`, and perhaps `gpus`, `port`, "
        "`username`, and the `address` on which its members listen."
    ).tag(config=True)
    username = Unicode(help="The account on the hosts. By default as `ssh` would choose.").tag(
        config=True
    )
    client_keys = List(Unicode(), help="Private key files. By default as `ssh` would choose.").tag(
        config=True
    )
    known_hosts = Unicode("~/.ssh/known_hosts", help="A host's key must be in this file.").tag(
        config=True
    )
    host_python = Unicode(
        "python3", help="Any Python from 3.9 on, with which the gateway starts and checks members."
    ).tag(config=True)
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
        known_hosts, *keys = map(_existing, (self.known_hosts, *self.client_keys))
        options = {
            "known_hosts": known_hosts,
            "client_keys": keys or (),
            "username": self.username or (),
        }
        self._hosts = {spec.name: Host(spec, self.host_python, options) for spec in self.hosts}
        self._label = context.label
        self._surveys: dict[str, asyncio.Lock] = {name: asyncio.Lock() for name in self._hosts}
        self._surveyed_at = dict.fromkeys(self._hosts, 0.0)

    async def cleanup(self) -> None:
        await asyncio.gather(*(host.close() for host in self._hosts.values()))

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, SSHClusterConfig)
        wanted = config.resources(role)
        if not any(spec.offer(wanted, []) for spec in self.hosts):
            raise PermanentError(f"No host is large enough for a {role} with {_in_words(wanted)}.")
        return config._script_settings(role)

    async def start_member(self, launch: Launch) -> Handle:
        name = homes.home_name(launch.member)
        troubles = await self._survey(list(self._hosts.values()))
        host, holding = self._place(name, launch.shape.resources, troubles)
        host.promised[name] = holding
        gpus = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, holding.gpus))}
        files = homes.furnishings(
            launch,
            homes.script(launch, [], None),
            self.sigterm_timeout,
            self.max_log_size,
            host=host.spec.address,
            holds=asdict(holding),
            environment={**(gpus if host.spec.capacity.gpus else {}), **launch.environment},
        )
        try:
            await self._errand(host, launch.member, "launch", files=files)
        except TemporaryError:
            host.failed_at = time.monotonic()
            raise
        return {"version": 1, "host": host.spec.name}

    async def stop_member(self, member: Member) -> None:
        if not member.handle:
            await self._survey(list(self._hosts.values()))
        for host in self._hosts_of(member):
            await self._errand(host, member, "end", grace=self.sigterm_timeout)
            host.promised.pop(homes.home_name(member), None)

    async def check_members(self, members: Sequence[Member]) -> Mapping[str, Observation]:
        involved = {host for member in members for host in self._hosts_of(member)}
        is_searching = not all(member.handle for member in members)
        troubles = await self._survey(list(self._hosts.values() if is_searching else involved))
        return {member.name: self._observe(member, troubles) for member in members}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        if not self._hosts_of(member):
            await self._survey(list(self._hosts.values()))
        for host in self._hosts_of(member):
            return await homes.read_log(
                functools.partial(self._errand, host, member), limit, cursor
            )
        return LogChunk(b"", cursor or "")

    async def list_members(self) -> Sequence[Member]:
        troubles = await self._survey(list(self._hosts.values()))
        names = {n for host in self._hosts.values() if host not in troubles for n in host.members}
        return list(filter(None, map(homes.member_of, names)))

    def _place(
        self, name: str, wanted: Resources, troubles: Mapping[Host, str]
    ) -> tuple[Host, Holding]:
        offers = []
        for host in (host for host in self._hosts.values() if host not in troubles):
            host.promised.pop(name, None)
            if found := host.members.get(name):
                return host, Holding(**found["holds"])
            if offer := host.spec.offer(wanted, host.holdings):
                # One whose disk is full stays the emptiest, and would draw every start.
                is_sound = time.monotonic() > host.failed_at + _SHUNNED_FOR
                offers.append(((is_sound, offer[0]), host, offer[1]))
        if not offers:
            message = " ".join([f"No host has {_in_words(wanted)} free.", *troubles.values()])
            raise TemporaryError(message, "no_capacity")
        _, host, holding = max(offers, key=lambda offer: offer[0])
        return host, holding

    def _hosts_of(self, member: Member) -> list[Host]:
        """A host that has left the config is given up, with all that it had."""
        name, named = homes.home_name(member), (member.handle or {}).get("host")
        return [
            host
            for host in self._hosts.values()
            if host.spec.name == named or name in host.members or name in host.promised
        ]

    def _observe(self, member: Member, troubles: Mapping[Host, str]) -> Observation:
        hosts, name = self._hosts_of(member), homes.home_name(member)
        found = [(h, h.members[name]) for h in hosts if h not in troubles and name in h.members]
        for host, state in found:
            if state["is_running"]:
                return Observation(State.RUNNING, host=host.spec.address)
        for host in hosts:
            if host in troubles:
                return Observation(State.UNKNOWN, troubles[host])
        for host, state in found:
            if state["exit_status"] is not None:
                return Observation(State.EXITED, exit_status=state["exit_status"])
            if state["was_launched"]:
                return Observation(State.EXITED, f"It was killed, or {host.spec.name} restarted.")
        return Observation(State.ABSENT)

    async def _survey(self, hosts: list[Host]) -> dict[Host, str]:
        """Returns the troubles of those that could not be asked."""
        asked_at, troubles = time.monotonic(), {}

        async def survey(host: Host) -> None:
            try:
                async with asyncio.timeout(_SURVEY_TIMEOUT), self._surveys[host.spec.name]:
                    # Those who wait together share the next one.
                    if self._surveyed_at[host.spec.name] < asked_at:
                        began = time.monotonic()
                        host.members = await host.errand("survey", home=self._root(host))
                        self._surveyed_at[host.spec.name] = began
            except (TemporaryError, TimeoutError) as error:
                troubles[host] = str(error) or f"The host {host.spec.name} does not answer."
                return
            for name in (name for name, state in host.members.items() if state["was_launched"]):
                host.promised.pop(name, None)

        await asyncio.gather(*map(survey, hosts))
        return troubles

    async def _errand(self, host: Host, member: Member, errand: str, **arguments: Any) -> Any:
        home = f"{self._root(host)}/{homes.home_name(member)}"
        return await host.errand(errand, home=home, **arguments)

    def _root(self, host: Host) -> str:
        """With the host's name in it, since hosts may share their home directories."""
        return f"{self.clusters_directory.strip().rstrip('/')}/{self._label}/{host.spec.name}"


def _existing(name: str) -> str:
    if not (path := Path(name).expanduser()).is_file():
        raise PermanentError(f"There is no file {path}; see known_hosts and client_keys.")
    return str(path)


def _in_words(wanted: Resources) -> str:
    gpus = f", {wanted.gpus} GPU{'s' * (wanted.gpus > 1)}" if wanted.gpus else ""
    return (
        f"{wanted.cores:g} core{'s' * (wanted.cores != 1)}{gpus} and {format_size(wanted.memory)}"
    )
