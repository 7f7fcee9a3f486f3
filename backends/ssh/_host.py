"""The connection to one host. It is made again in the background, so a dead host delays nobody."""

import asyncio
import logging
import shlex
from typing import Any

import asyncssh

from gateway_server.backends import Member, TemporaryError

from .._directories import directory_name
from .._remote.directory import COMMANDS_PROGRAM, MemberState, RemoteDirectory
from .._shared_poll import SharedPoll
from ._capacity import Allocation, HostSpec

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 10
_RECONNECT_DELAY = 2
_POLL_TIMEOUT = 10
# OpenSSH allows ten sessions on a connection.
_SESSIONS = 8


class Host:
    def __init__(self, spec: HostSpec, root: str, python: str, options: dict[str, Any]) -> None:
        """`root` is the directory on the host that has the directories of its members."""
        self.spec = spec
        self.members: dict[str, MemberState] = {}
        """The members as of the last poll, by the names of their directories."""
        self.reserved: dict[str, Allocation] = {}
        """What was given to members that no poll has shown yet."""
        self.failed_at = -float("inf")
        """When a start last failed here, on the monotonic clock."""
        self._root = root
        self._command = shlex.join([python, "-c", COMMANDS_PROGRAM])
        self._connection: asyncssh.SSHClientConnection | None = None
        self._error: str | None = None
        """Why there is no connection."""
        self._sessions = asyncio.Semaphore(_SESSIONS)
        self._has_tried = asyncio.Event()
        self._poll = SharedPoll(self._list_members)
        if spec.username:
            options = options | {"username": spec.username}
        self._connecting = asyncio.create_task(self._stay_connected(options))

    @property
    def allocations(self) -> list[Allocation]:
        running = {n: Allocation(**m["holds"]) for n, m in self.members.items() if m["is_running"]}
        return list((running | self.reserved).values())

    async def close(self) -> None:
        self._poll.close()
        self._connecting.cancel()
        await asyncio.wait([self._connecting])

    def directory(self, member: Member) -> RemoteDirectory:
        return self._directory(f"{self._root}/{directory_name(member)}")

    async def refresh(self) -> str | None:
        """Bring `members` up to date. Returns the reason if that cannot be done."""
        try:
            async with asyncio.timeout(_POLL_TIMEOUT):
                await self._poll.fresh()
        except (TemporaryError, TimeoutError) as error:
            return str(error) or f"The host {self.spec.name} does not answer."
        return None

    async def _list_members(self) -> None:
        # A poll that hangs would hold up all later ones.
        async with asyncio.timeout(_POLL_TIMEOUT):
            self.members = await self._directory(self._root).list_members()
        for name, state in self.members.items():
            if state["was_launched"]:
                self.reserved.pop(name, None)

    def _directory(self, path: str) -> RemoteDirectory:
        return RemoteDirectory(path, self._send, f"on {self.spec.name}")

    async def _send(self, request: bytes) -> tuple[bytes, bytes]:
        await self._has_tried.wait()
        async with self._sessions:
            if (connection := self._connection) is None:
                raise TemporaryError(str(self._error), "host_unreachable")
            try:
                async with connection.create_process(
                    self._command, input=request, encoding=None
                ) as process:
                    output, errors = await process.communicate()
            except (OSError, asyncssh.Error) as error:
                raise TemporaryError(self._explained(error), "host_unreachable") from None
        assert isinstance(output, bytes) and isinstance(errors, bytes)
        return output, errors

    async def _stay_connected(self, options: dict[str, Any]) -> None:
        while True:
            reason = self._explained(ConnectionError("The connection was lost"))
            try:
                async with asyncssh.connect(
                    self.spec.host,
                    self.spec.port,
                    connect_timeout=_CONNECT_TIMEOUT,
                    keepalive_interval=5,
                    keepalive_count_max=2,
                    **options,
                ) as self._connection:
                    if self._error:
                        log.info("The host %s can be reached again", self.spec.name)
                    self._error = None
                    self._has_tried.set()
                    await self._connection.wait_closed()
            except Exception as error:  # Were this task to end, the host would be lost for good.
                reason = self._explained(error)
            if reason != self._error:
                log.warning("%s", reason)
            self._connection, self._error = None, reason
            self._has_tried.set()
            await asyncio.sleep(_RECONNECT_DELAY)

    def _explained(self, error: Exception) -> str:
        cause = str(error).rstrip(".") or "It does not answer"
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            cause = "Its host key is not in known_hosts"
        return f"The host {self.spec.name} cannot be reached. {cause}."
