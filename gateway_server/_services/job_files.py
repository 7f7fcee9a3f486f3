"""The files of a job request, and the archive in which its driver gets them.

The archive holds `callable`, and the files under `work/`. What was uploaded by itself is not in
it: the entry `uploads.json` lists those paths, in the order of their numbers.
"""

import asyncio
import base64
import io
import json
import zipfile
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeAlias

from gateway_agent.job.paths import is_plain_path

from .._blobs import SpooledFile
from .._errors import Invalid, TooLarge
from .._text import shown
from .._units import format_size

MOST_FILES = 1000
_SMALLEST_PIECE = 128 * 1024


@dataclass(frozen=True, slots=True)
class UploadedFile:
    sha256: str


JobFile: TypeAlias = SpooledFile | UploadedFile


@dataclass(frozen=True, slots=True)
class JobFiles:
    named: Mapping[str, JobFile] = field(default_factory=dict)
    """By their paths in the driver's working directory."""
    callable: JobFile | None = None

    @property
    def uploaded(self) -> dict[str, str]:
        """The SHA-256 of each file that was uploaded by itself, by its path in the archive."""
        entries = self._entries().items()
        return {path: file.sha256 for path, file in entries if isinstance(file, UploadedFile)}

    @property
    def spooled_size(self) -> int:
        return sum(file.size for file in self._entries().values() if isinstance(file, SpooledFile))

    def check_names(self) -> None:
        if len(self.named) > MOST_FILES:
            raise too_many_files()
        for name in self.named:
            _check_name(name)
        folders = {str(folder) for name in self.named for folder in PurePosixPath(name).parents}
        if both := folders & self.named.keys():
            raise Invalid(f"{shown(both.pop())} cannot be both a file and a directory.")

    async def archive(self) -> AsyncIterator[bytes]:
        """Yield a ZIP file. The same files always give the same bytes, and so the same blob."""
        pieces = self._archive()
        while piece := await asyncio.to_thread(next, pieces, b""):
            yield piece

    def _archive(self) -> Iterator[bytes]:
        output = _Output()
        with zipfile.ZipFile(output, "w") as archive:
            if uploaded := self.uploaded:
                archive.writestr(zipfile.ZipInfo("uploads.json"), json.dumps(list(uploaded)))
            for path, file in self._entries().items():
                if isinstance(file, UploadedFile):
                    continue
                entry = zipfile.ZipInfo(path)
                entry.file_size = file.size  # From this, zipfile knows whether it needs ZIP64.
                with archive.open(entry, "w") as writer:
                    for piece in _with_unix_line_ends(file):
                        writer.write(piece)
                        if len(output.pending) >= _SMALLEST_PIECE:
                            yield output.take()
        yield output.take()

    def _entries(self) -> dict[str, JobFile]:
        entries = {f"work/{name}": file for name, file in self.named.items()}
        return entries | {"callable": self.callable} if self.callable else entries


def as_text(file: JobFile) -> Iterable[bytes]:
    """Return what stands for a file in its request's digest: base64, as in the first release."""
    if isinstance(file, UploadedFile):
        return [f"sha256:{file.sha256}".encode()]
    return map(base64.b64encode, file.pieces())


def too_many_files() -> TooLarge:
    return TooLarge(f"A job may have {MOST_FILES} files. Pack them into an archive.")


def files_too_large(limit: int) -> TooLarge:
    return TooLarge(f"A job's files may take {format_size(limit)} together.")


class _Output(io.RawIOBase):
    """It cannot seek, so zipfile writes each byte once and in order."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.pending += data
        return len(data)

    def take(self) -> bytes:
        taken, self.pending = bytes(self.pending), bytearray()
        return taken


def _with_unix_line_ends(file: SpooledFile) -> Iterator[bytes]:
    """Mend a script from Windows. Neither its interpreter nor a shell's keywords would be found."""
    is_from_windows, held = False, b""
    for number, piece in enumerate(file.pieces()):
        if number == 0:
            is_from_windows = piece.startswith(b"#!") and piece.partition(b"\n")[0].endswith(b"\r")
        if is_from_windows:
            piece = (held + piece).replace(b"\r\n", b"\n")
            held = b"\r" if piece.endswith(b"\r") else b""
            piece = piece.removesuffix(held)
        yield piece
    yield held


def _check_name(name: str) -> None:
    if not is_plain_path(name) or name.startswith("-"):
        raise Invalid(
            f"A file's name is a plain relative path such as 'data/a.csv', not {shown(name)}."
        )
