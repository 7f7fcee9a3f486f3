"""Reads the body of a submit, whose files may be far larger than the gateway's memory."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from pydantic_core import to_json

from .._blobs import CHUNK_SIZE, Spool, SpooledFile
from .._errors import Invalid
from .._model import JobLimits
from .._proxy import OverLimit, connection_of
from .._services.job_files import JobFile, JobFiles, UploadedFile
from .._services.job_requests import LARGEST_SETTINGS, settings_too_large
from .._text import shown
from .._units import format_size
from .file_splitter import FileSplitter
from .models.jobs import NewJob
from .parsing import parsed
from .transfers import body_pieces, declared_size
from .validating import validated

_Body = TypeVar("_Body", bound=NewJob)

_RETRY_AFTER = 5
_FIELDS_OF_FILES = dict.fromkeys(["files", "uploaded_files"])


class JobBodies:
    """Spools go to `directory`. One user's take no more of it than that user could store."""

    def __init__(self, directory: Path, limits: JobLimits) -> None:
        self._directory, self._limits = directory, limits
        self._spooling = Counter[str]()

    @contextlib.asynccontextmanager
    async def reading(
        self, request: web.Request, user: str, model: type[_Body]
    ) -> AsyncIterator[tuple[_Body, JobFiles]]:
        """Yield the body, and the files that its base64 has become. They last for the block."""
        # Base64 takes a third more, and may be broken into lines.
        largest = request.client_max_size + self._limits.files * 7 // 5
        pieces, connection = body_pieces(request, largest), connection_of(request)
        size = largest if (declared := declared_size(request)) is None else declared
        connection.reserve(buffers := min(size, 2 * CHUNK_SIZE))
        with self._spool(user, size * 3 // 4) as spool:
            splitter = FileSplitter(spool, self._limits.files)
            async for piece in pieces:
                await asyncio.to_thread(splitter.feed, piece)
                connection.reserve(min(size, buffers + len(splitter.rest)))
            body = _validated(model, bytes(splitter.rest))
            yield body, _files(body, spool, splitter.files)

    @contextlib.contextmanager
    def _spool(self, user: str, size: int) -> Iterator[Spool]:
        size = size if size > CHUNK_SIZE else 0
        if size and (spooling := self._spooling[user]) and spooling + size > self._limits.storage:
            raise OverLimit(
                f"{user} is sending {format_size(spooling)} of files, and may store "
                f"{format_size(self._limits.storage)}. Let some finish.",
                _RETRY_AFTER,
            )
        self._spooling += {user: size}
        try:
            with contextlib.closing(Spool(self._directory)) as spool:
                yield spool
        finally:
            self._spooling -= {user: size}


def _validated(model: type[_Body], text: bytes) -> _Body:
    value = parsed(text)
    # The job measures itself exactly once it is valid. Its JSON may be somewhat longer.
    if isinstance(value, dict) and len(to_json(value | _FIELDS_OF_FILES)) > 2 * LARGEST_SETTINGS:
        raise settings_too_large()
    return validated(model, value, strict=True)


def _files(body: NewJob, spool: Spool, spooled: list[SpooledFile | None]) -> JobFiles:
    def decoded(name: str, index: str) -> JobFile:
        if file := spooled[int(index)] if index else SpooledFile(spool, 0, 0):
            return file
        raise Invalid(f"The content of {shown(name)} is not base64.")

    if both := body.files.keys() & body.uploaded_files.keys():
        raise Invalid(f"{shown(both.pop())} is in both files and uploaded_files.")
    if body.callable and body.uploaded_callable:
        raise Invalid("Give callable or uploaded_callable, not both.")
    named = {name: decoded(name, index) for name, index in body.files.items()}
    named |= {name: UploadedFile(sha256) for name, sha256 in body.uploaded_files.items()}
    if body.uploaded_callable:
        return JobFiles(named, UploadedFile(body.uploaded_callable))
    return JobFiles(named, decoded("callable", body.callable) if body.callable else None)
