"""Sends a job's large files ahead of the job, in parts, so that a break costs only one part."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import hashlib
import io
import os
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._errors import (
    GatewayConnectionError,
    GatewayError,
    GatewayRequestError,
    GatewayWarning,
    QuotaError,
)
from .._transport.http import Http

TRANSFER_TIMEOUT = 600

_POST_TRIES = 3
_LARGEST_IN_REQUEST = 64 * 1024
_MOST_IN_BASE64 = 1024**3
# The gateway keeps whole MiB, so each part is a multiple of that.
_LARGEST_PART, _SMALLEST_PART = 8 * 1024**2, 1024**2
_CANNOT_UPLOAD = ("no_route", "older_replica")


@dataclass(frozen=True)
class LargeFile:
    """Content that is in memory, or in a file that must stay as it is until it has been sent."""

    source: bytes | Path = field(repr=False)
    size: int
    modified_at: int | None = None

    def read(self, start: int, size: int) -> bytes:
        with self._opened() as file:
            file.seek(start)
            return file.read(size)

    def sha256(self) -> str:
        with self._opened() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[io.BytesIO | io.BufferedReader]:
        if isinstance(self.source, bytes):
            yield io.BytesIO(self.source)
            return
        name = repr(str(self.source))
        try:
            with self.source.open("rb") as file:
                yield file
                status = os.fstat(file.fileno())
        except OSError as error:
            raise GatewayRequestError(f"Cannot read {name}: {error.strerror}.") from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified_at):
            raise GatewayRequestError(f"{name} changed before all of it had been sent.")


def content_for_request(data: bytes) -> str | LargeFile:
    """Return the value for `files` or `callable` in a request that `with_uploads` will complete."""
    if len(data) <= _LARGEST_IN_REQUEST or is_windows_script(data):
        return base64.b64encode(data).decode()
    return LargeFile(data, len(data))


def is_windows_script(beginning: bytes) -> bool:
    """The gateway mends the line ends of such a file, but only if it comes in the request."""
    return beginning.startswith(b"#!") and beginning[:4096].partition(b"\n")[0].endswith(b"\r")


async def post_with_uploads(
    http: Http, path: str, request: Mapping[str, Any], exists: Callable[[], Awaitable[bool]]
) -> dict[str, Any]:
    """Post a job or a schedule, whose `files` and `callable` are from `content_for_request`."""
    for tries_left in reversed(range(_POST_TRIES)):
        try:
            body = await with_uploads(http, request, exists)
            raw = dict(await http.json("POST", path, body=body, hold=TRANSFER_TIMEOUT))
            break
        except GatewayError as error:
            # The gateway may give up an upload that no job has taken yet.
            if error._code != "no_upload" or not tries_left:
                raise
    if raw["warning"]:
        warnings.warn(raw["warning"], GatewayWarning, stacklevel=1)
    return raw


async def with_uploads(
    http: Http, request: Mapping[str, Any], job_exists: Callable[[], Awaitable[bool]]
) -> dict[str, Any]:
    """Upload each `LargeFile` of a job's request, and return the body that names the uploads.

    For a gateway that takes no uploads, the body has them in base64 instead.
    """
    body, files = dict(request), request.get("files", {})
    large = {name: file for name, file in files.items() if isinstance(file, LargeFile)}
    if isinstance(request.get("callable"), LargeFile):
        large[None] = body.pop("callable")
    if not large:
        return body
    body["files"] = {name: text for name, text in files.items() if name not in large}
    hashes = {name: await asyncio.to_thread(file.sha256) for name, file in large.items()}
    try:
        await upload_all(http, {hashes[name]: file for name, file in large.items()})
    except QuotaError:
        # A submit that is repeated stores nothing, so it must work with the storage full.
        if not await job_exists():
            raise
    except GatewayError as error:
        if error._code not in _CANNOT_UPLOAD:
            raise
        texts = await asyncio.to_thread(_in_base64, large)
        callable = {"callable": texts.pop(None)} if None in texts else {}
        return body | callable | {"files": body["files"] | texts}
    callable = {"uploaded_callable": hashes.pop(None)} if None in hashes else {}
    return body | callable | {"uploaded_files": hashes}


async def upload_all(http: Http, files: Mapping[str, LargeFile]) -> None:
    """Send the files, by their SHA-256, as far as the gateway does not have them."""
    sizes = {sha256: file.size for sha256, file in files.items()}
    uploads, part_size = (
        await http.json("POST", "/v2/uploads", body={"sizes": sizes}),
        _LARGEST_PART,
    )
    for upload in uploads["items"]:
        while not upload["is_complete"]:
            sha256, offset = upload["sha256"], upload["received"]
            part = await asyncio.to_thread(files[sha256].read, offset, part_size)
            path, query = f"/v2/uploads/{sha256}", {"offset": offset}
            try:
                upload = await http.json("PUT", path, body=part, query=query, hold=TRANSFER_TIMEOUT)
            except GatewayError as error:
                # A slow link, or a proxy in between, may allow only smaller requests.
                is_cut = isinstance(error, GatewayConnectionError) or error._status in (502, 504)
                if not (is_cut or error._status in (408, 413)) or len(part) <= _SMALLEST_PART:
                    raise
                # A request that is cut has used up the time for retries, so there is one step only.
                part_size = _SMALLEST_PART if is_cut else part_size // 2


def _in_base64(files: Mapping[str | None, LargeFile]) -> dict[str | None, str]:
    if sum(file.size for file in files.values()) > _MOST_IN_BASE64:
        raise GatewayRequestError(
            "The files are too much for a job, until all of the gateway has been upgraded."
        )
    return {
        name: base64.b64encode(file.read(0, file.size)).decode() for name, file in files.items()
    }
