"""The connection to one host. It is made again in the background, so a dead host delays nobody."""

import asyncio
import logging
import shlex
from typing import Any

import asyncssh

from gateway_server.backends import TemporaryError

from .._remote import homes
from ._capacity import Holding, HostSpec

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 10
_RECONNECT_DELAY = 2
# OpenSSH allows ten sessions on a connection.
_SESSIONS = 8


class Host:
    def __init__(self, spec: HostSpec, python: str, options: dict[str, Any]) -> None:
        self.spec = spec
        self.members: dict[str, dict[str, Any]] = {}
        """As last surveyed, by the name of their directory."""
        self.promised: dict[str, Holding] = {}
        """To members that no survey has shown yet."""
        self.failed_at = -float("inf")
        self.trouble: str | None = None
        self._command = shlex.join([python, "-c", homes.ERRANDS_SOURCE])
        self._connection: asyncssh.SSHClientConnection | None = None
        self._sessions = asyncio.Semaphore(_SESSIONS)
        self._has_tried = asyncio.Event()
        options = options | ({"username": spec.username} if spec.username else {})
        self._keeping = asyncio.create_task(self._stay_connected(options))

    @property
    def holdings(self) -> list[Holding]:
        running = {n: Holding(**m["holds"]) for n, m in self.members.items() if m["is_running"]}
        return list((running | self.promised).values())

    async def close(self) -> None:
        self._keeping.cancel()
        await asyncio.wait([self._keeping])

    async def errand(self, errand: str, *, home: str, **arguments: Any) -> Any:
        await self._has_tried.wait()
        async with self._sessions:
            if (connection := self._connection) is None:
                raise TemporaryError(str(self.trouble), "host_unreachable")
            wish = homes.request(errand, home, **arguments)
            try:
                async with connection.create_process(
                    self._command, input=wish, encoding=None
                ) as run:
                    output, complaints = await run.communicate()
            except (OSError, asyncssh.Error) as error:
                raise TemporaryError(self._explained(error), "host_unreachable") from None
        assert isinstance(output, bytes) and isinstance(complaints, bytes)
        return homes.result(output, complaints, f"on {self.spec.name}")

    async def _stay_connected(self, options: dict[str, Any]) -> None:
        while True:
            trouble = self._explained(ConnectionError("The connection was lost"))
            try:
                async with asyncssh.connect(
                    self.spec.host,
                    self.spec.port,
                    connect_timeout=_CONNECT_TIMEOUT,
                    keepalive_interval=5,
                    keepalive_count_max=2,
                    **options,
                ) as self._connection:
                    if self.trouble:
                        log.info("The host %s can be reached again", self.spec.name)
                    self.trouble = None
                    self._has_tried.set()
                    await self._connection.wait_closed()
            except Exception as error:  # Were this task to end, the host would be lost for good.
                trouble = self._explained(error)
            if trouble != self.trouble:
                log.warning("%s", trouble)
            self._connection, self.trouble = None, trouble
            self._has_tried.set()
            await asyncio.sleep(_RECONNECT_DELAY)

    def _explained(self, error: Exception) -> str:
        cause = str(error).rstrip(".") or "It does not answer"
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            cause = "Its host key is not in known_hosts"
        return f"The host {self.spec.name} cannot be reached. {cause}."
