"""A member's requests. Each is safe to repeat, and is repeated for as long as there is hope."""

from __future__ import annotations

import contextlib
import http.client
import io
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import urlsplit

from .addresses import GatewayAddresses
from .messages import LinkSettings

_Result = TypeVar("_Result")

_LONGEST_DELAY = 3
_SILENT_FOR = 10
_PIECE_SIZE = 256 * 1024
_FINAL_STATUSES = (401, 404, 409, 413, 422)


class Refused(SystemExit):
    """The gateway has turned the request down for good. Unless it is caught, the member exits."""

    def __init__(self, role: str, status: int, reason: str) -> None:
        super().__init__(f"The gateway turned this {role} away: {reason}")
        self.status, self.reason = status, reason


class _StorageDown(ConnectionError):
    """The gateway answers, so the member is no orphan, however long this lasts."""


class Gateway:
    """Each method exits if the gateway refuses, or cannot be reached within the orphan timeout."""

    def __init__(self, settings: LinkSettings, role: str, path: str, timeout: float = 60) -> None:
        """All routes are below `/api/v2/<path>`. Messages call the member by its `role`."""
        self._role, self._path, self._timeout = role, path, timeout
        self.addresses = GatewayAddresses(settings)
        self._settings = settings
        self._last_contact = time.monotonic()

    def send(self, method: str, route: str, content: Path | bytes = b"") -> bytes:
        """Send a request, with a file or bytes as its body, and return the reply."""
        return self._repeat(lambda: self._send_once(method, route, content))

    def offer(self, method: str, route: str, content: bytes) -> None:
        """Send what a later request will replace. A failure is neither repeated nor fatal."""
        with contextlib.suppress(OSError, http.client.HTTPException, Refused):
            self._send_once(method, route, content)

    def call(self, method: str, route: str, body: object) -> Any:
        """Send bytes as they are, or anything else as JSON. Return the reply's JSON."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return json.loads(self.send(method, route, data))

    @contextlib.contextmanager
    def opened(self, route: str) -> Iterator[http.client.HTTPResponse]:
        """Yield the reply to a GET. Only the request is repeated, and not the reading."""
        with contextlib.ExitStack() as stack:
            yield self._repeat(lambda: stack.enter_context(self._request("GET", route, {})))

    def download(self, route: str, path: Path) -> None:
        """Write a reply to a file. After a break it goes on from what it has."""

        def attempt() -> None:
            headers = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
            with self._request("GET", route, headers) as reply:
                if reply.status == 200:  # A gateway of the first release knows no ranges.
                    file.seek(0)
                while piece := reply.read(_PIECE_SIZE):
                    _write(file, piece)
                    self._last_contact = time.monotonic()
                if reply.length:
                    raise ConnectionError("The download broke off")

        with path.open("wb") as file:
            self._repeat(attempt)

    def _send_once(self, method: str, route: str, content: Path | bytes) -> bytes:
        body = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
        size = content.stat().st_size if isinstance(content, Path) else len(content)
        with body, self._request(method, route, {"Content-Length": str(size)}, body) as reply:
            return reply.read()

    def _repeat(self, attempt: Callable[[], _Result]) -> _Result:
        began = self._last_contact = time.monotonic()
        has_said = False
        while True:
            try:
                return attempt()
            except _StorageDown as error:
                problem, self._last_contact = str(error).rstrip("."), time.monotonic()
            except (OSError, http.client.HTTPException) as error:
                problem = f"Cannot reach the gateway at {self.addresses.current().url}: {error}"
            now, patience = time.monotonic(), self._settings["orphan_timeout"]
            if patience and now - self._last_contact > patience:
                sys.exit(f"{problem}. The {self._role} gives up after {patience:g} seconds.")
            if now - began > _SILENT_FOR and not has_said:
                has_said = True
                print(f"{problem}. Trying on.", file=sys.stderr)
            self.addresses.try_another()
            time.sleep(min(0.1 + (now - began) / 4, _LONGEST_DELAY) * random.uniform(0.5, 1))

    @contextlib.contextmanager
    def _request(
        self, method: str, route: str, headers: dict[str, str], body: BinaryIO | None = None
    ) -> Iterator[http.client.HTTPResponse]:
        address = self.addresses.current()
        url, connection = urlsplit(address.url), address.connection(self._timeout)
        path = f"{url.path}/api/v2/{self._path}{route}"
        headers = headers | {
            "Host": url.netloc,
            "Authorization": f"Bearer {self._settings['token']}",
        }
        with contextlib.closing(connection):
            connection.connect()
            # A refusal may come before a large body has been sent, and can still be read.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                pieces = iter(lambda: body.read(_PIECE_SIZE), b"") if body else None
                connection.request(method, path, pieces, headers)
            reply = connection.getresponse()
            if reply.status not in (200, 206):
                raise _failure(reply, self._role)
            yield reply


def _failure(reply: http.client.HTTPResponse, role: str) -> ConnectionError:
    """Return the error of a reply that is worth another try. Otherwise exit."""
    with contextlib.suppress(ValueError, KeyError, TypeError):  # The reply is a proxy's page.
        refusal = json.loads(reply.read())
        if reply.status in _FINAL_STATUSES or refusal["code"] in ("bad_gateway", "forbidden"):
            raise Refused(role, reply.status, refusal["error"])
        if refusal["code"] == "storage_unavailable":
            return _StorageDown(refusal["error"])
    if reply.status == 413:
        raise Refused(role, 413, "A proxy in front of the gateway refuses a body of this size.")
    return ConnectionError(f"{reply.status} {reply.reason}")


def _write(file: BinaryIO, data: bytes) -> None:
    """A failure of this machine's disk must not be taken for one of the network, and repeated."""
    try:
        file.write(data)
        file.flush()
    except OSError as error:
        sys.exit(f"This node cannot store what it has fetched: {error.strerror}.")
