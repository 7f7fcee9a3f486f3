"""Runs commands as a job's owner, on the machine from which the queue is driven."""

import asyncio
import contextlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from gateway_server.backends import ClusterConfig, Member, PermanentError

from .._accounts import Account
from .._directories import directory_name
from .._remote.directory import Completed, RemoteDirectory
from ._cluster_config import JobQueueClusterConfig
from ._submit_host import SubmitHost, located

_COMMANDS_PER_USER = 6
# The seconds for a remote command that a check or a stop can do without.
_OPTIONAL_COMMAND_TIMEOUT = 10


class SudoSettings(Protocol):
    @property
    def sudo_command(self) -> list[str]: ...
    @property
    def as_user_command(self) -> list[str]: ...
    @property
    def minimum_uid(self) -> int: ...


@dataclass(frozen=True, slots=True)
class OwnerCommands:
    settings: SudoSettings
    host: Callable[[], Awaitable[SubmitHost]]
    environment: Callable[[SubmitHost], dict[str, str]]
    site_variables: str
    """A pattern for the variables that lead the queue's programs to it."""
    default_config: Callable[[], ClusterConfig]
    # Each user has their own, so that one whose home directory hangs holds up nobody else.
    _slots: dict[str, asyncio.Semaphore] = field(
        default_factory=lambda: defaultdict(lambda: asyncio.Semaphore(_COMMANDS_PER_USER))
    )

    async def run(self, member: Member, command: list[str], stdin: str = "") -> Completed:
        host = await self.host()
        directory = await self.directory(host, member)
        return await directory.run(self.for_sudo(host, command), stdin)

    def for_sudo(self, host: SubmitHost, command: list[str]) -> list[str]:
        """The site's variables travel in the command, and so need no line in the sudo rule."""
        site, variables = re.compile(self.site_variables), self.environment(host).items()
        assignments = [f"{name}={text}" for name, text in variables if site.fullmatch(name)]
        command = located(host, command)
        return ["/usr/bin/env", *assignments, *command] if assignments else command

    async def directory(
        self, host: SubmitHost, member: Member, other: str | None = None
    ) -> RemoteDirectory:
        """Return the member's directory, or an `other`, in which commands run as its owner."""
        account = await host.account(member.owner, self.settings.minimum_uid)
        # A stray has no settings.
        staging = member.settings.get("staging") or staging_path(self.default_config(), account)
        sudo = [] if account.uid == host.uid else [*self.settings.sudo_command, account.name]

        async def as_owner(request: bytes) -> tuple[bytes, bytes]:
            async with self._slots[account.name]:
                command = [*sudo, *located(host, self.settings.as_user_command)]
                _, output, errors = await host.run(command, request, None, self.environment(host))
            return output, errors

        path = other or directory_path(member, staging)
        return RemoteDirectory(path, as_owner, f"as {account.name}")

    @contextlib.asynccontextmanager
    async def briefly(self, member: Member) -> AsyncIterator[RemoteDirectory]:
        """Lend the member's directory for a short time, since a home directory may hang."""
        host = await self.host()
        try:
            async with asyncio.timeout(_OPTIONAL_COMMAND_TIMEOUT):
                yield await self.directory(host, member)
        except TimeoutError:
            await host.confirm()
            raise


def staging_path(config: ClusterConfig, account: Account) -> str:
    assert isinstance(config, JobQueueClusterConfig)
    path = re.sub(r"^~(?=/|$)", "{home}", config.staging_directory.strip())
    path = path.replace("{username}", account.name).replace("{home}", account.home)
    if not path.startswith("/"):
        raise PermanentError(f"staging_directory must be an absolute path, not {path!r}.")
    return path


def directory_path(member: Member, staging: str) -> str:
    return f"{staging.rstrip('/')}/{directory_name(member)}"
