"""A driver's requests. Each is safe to repeat, and is repeated for as long as there is hope."""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

from ..addresses import GatewayAddresses
from ..messages import LinkSettings

_Result = TypeVar("_Result")

_TIMEOUT = 60
_LONGEST_DELAY = 3
_SILENT_FOR = 10
_PIECE_SIZE = 256 * 1024
_FINAL_STATUSES = (401, 404, 409, 413, 422)


class _StorageDown(ConnectionError):
    """The gateway answers, so the driver is no orphan, however long this lasts."""


class Gateway:
    """Each method exits if the gateway refuses, or cannot be reached within the orphan timeout."""

    def __init__(self, settings: LinkSettings) -> None:
        self.addresses = GatewayAddresses(settings)
        self._settings = settings
        self._last_contact = time.monotonic()

    def send(self, method: str, route: str, file: Path | None = None) -> bytes:
        """Send a request, with `file` as its body, and return the reply."""

        def attempt() -> bytes:
            with contextlib.ExitStack() as stack:
                body = stack.enter_context(file.open("rb")) if file else None
                headers = {"Content-Length": str(file.stat().st_size if file else 0)}
                return stack.enter_context(self._request(method, route, headers, body)).read()

        return self._repeat(attempt)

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
                sys.exit(f"{problem}. The driver gives up (orphan_timeout).")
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
        url = urlsplit(address.url)
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=_TIMEOUT, context=address.ssl_context)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT)
        )
        path = f"{url.path}/api/v2/drivers/{self._settings['cluster']}{route}"
        headers = headers | {"Authorization": f"Bearer {self._settings['token']}"}
        with contextlib.closing(connection):
            connection.connect()
            # A refusal may come before a large body has been sent, and can still be read.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                pieces = iter(lambda: body.read(_PIECE_SIZE), b"") if body else None
                connection.request(method, path, pieces, headers)
            reply = connection.getresponse()
            if reply.status not in (200, 206):
                raise _failure(reply)
            yield reply


def _failure(reply: http.client.HTTPResponse) -> ConnectionError:
    """Return the error of a reply that is worth another try. Otherwise exit."""
    with contextlib.suppress(ValueError, KeyError, TypeError):  # The reply is a proxy's page.
        refusal = json.loads(reply.read())
        if reply.status in _FINAL_STATUSES:
            sys.exit(f"The gateway turned this driver away: {refusal['error']}")
        if refusal["code"] == "storage_unavailable":
            return _StorageDown(refusal["error"])
    if reply.status == 413:
        sys.exit("A proxy in front of the gateway refuses a result of this size.")
    return ConnectionError(f"{reply.status} {reply.reason}")


def _write(file: BinaryIO, data: bytes) -> None:
    """A failure of this machine's disk must not be taken for one of the network, and repeated."""
    try:
        file.write(data)
        file.flush()
    except OSError as error:
        sys.exit(f"The driver cannot store the job's files: {error.strerror}.")
