"""Takes in the files of jobs: uploads ahead of a job, and the files that come with it."""

import asyncio
import contextlib
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from dataclasses import dataclass

from .._blobs import SpooledFile
from .._fair_queue import FairQueue
from .._model import JobLimits
from .._registry import FILES, Blob, Registry, Stored, Upload, uploaded_file
from .job_files import JobFiles, files_too_large


@dataclass(frozen=True, slots=True)
class CheckedFiles:
    files: JobFiles
    blobs: dict[str, Blob]
    """Those of the uploaded files, by their paths in the archive."""


class FileIntake:
    def __init__(self, registry: Registry, limits: JobLimits) -> None:
        self._blobs, self._limits = registry.blobs, limits
        self._in_memory = FairQueue(1)

    async def begin_uploads(self, owner: str, sizes: Mapping[str, int]) -> list[Upload]:
        """`sizes` are of one job's files, by their SHA-256."""
        self._check_size(sum(sizes.values()))
        return await self._blobs.uploads.begin(owner, sizes, self._limits.storage)

    async def upload(
        self, owner: str, sha256: str, offset: int, pieces: AsyncIterable[bytes]
    ) -> Upload:
        return await self._blobs.uploads.write(owner, sha256, offset, pieces)

    async def check(self, owner: str, files: JobFiles) -> CheckedFiles:
        """Raise unless the names are good, the uploads are complete, and all fits the limit."""
        await asyncio.to_thread(files.check_names)
        uploaded = files.uploaded
        blobs = await self._blobs.uploads.finished(owner, list(uploaded.values()))
        self._check_size(files.spooled_size + sum(blob.size for blob in blobs))
        return CheckedFiles(files, dict(zip(uploaded, blobs, strict=True)))

    async def beginning_of(self, checked: CheckedFiles, name: str) -> bytes:
        """Return at least the first 100 KiB of a file, or all of a shorter one."""
        if isinstance(file := checked.files.named[name], SpooledFile):
            return await asyncio.to_thread(next, file.pieces(), b"")
        content = self._blobs.contents.blob_content(checked.blobs[f"work/{name}"])
        return await anext(content.pieces(0), b"")

    @contextlib.asynccontextmanager
    async def storing(self, owner: str, checked: CheckedFiles) -> AsyncIterator[dict[str, Stored]]:
        """Yield the files' rows by kind. The block commits them, for jobs or for a schedule."""
        files, contents = checked.files, self._blobs.contents
        uploads = [Stored(blob.size, b"", blob.id) for blob in checked.blobs.values()]
        async with contextlib.AsyncExitStack() as stack:
            if not contents.can_use_blobs():
                # For an older replica the archive is put together in memory, so one at a time.
                await stack.enter_async_context(self._in_memory.slot(owner))
            storing = contents.storing(
                owner,
                files.archive(),
                expected_size=files.spooled_size,
                storage=self._limits.storage,
            )
            archive = await stack.enter_async_context(storing)
            yield {FILES: archive} | {uploaded_file(n): one for n, one in enumerate(uploads)}

    def _check_size(self, size: int) -> None:
        if size > self._limits.files:
            raise files_too_large(self._limits.files)
