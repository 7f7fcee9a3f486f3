"""Finds the files that a program has left, and sends them to the gateway as one upload."""

from __future__ import annotations

import bisect
import glob
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..requests import Gateway, Refused
from ..uploads import upload
from ..words import format_size
from .paths import is_output_path

_MOST_FILES = 10_000
_FILES_PER_PAGE = 200
_PIECE_SIZE = 1024**2
_MOST_NAMED = 3


class _File(NamedTuple):
    path: str
    start: int
    size: int


class Outputs:
    def __init__(self, gateway: Gateway, orders: dict[str, Any], work: Path) -> None:
        self._gateway, self._work = gateway, work
        self._patterns, self._largest = orders["outputs"], orders.get("largest_outputs", 0)
        # A map's items share the working directory, and each keeps only what it has written.
        self._given = {p: _mark(p) for p in _files_in(work)} if orders["map"] else {}

    def keep(self, item: int | None = None) -> str | None:
        """Send the outputs of the program, or of one item. Return why some are lost, if any are."""
        if not self._patterns:
            return None
        files, lost, unmatched = self._find()
        notes = [*lost[:_MOST_NAMED], *(f"{one!r} matched nothing." for one in unmatched)]
        try:
            self._send(files, item, " ".join(notes))
        except (Refused, OSError) as error:
            why = error.reason if isinstance(error, Refused) else f"This node reports: {error}."
            names = ", ".join(map(repr, self._patterns[:_MOST_NAMED]))
            lost = [f"The outputs ({names}) were not kept. {why}"]
            self._send([], item, " ".join(notes := lost))
        for note in notes:
            print(f"Outputs: {note}", file=sys.stderr)
        if item is not None:
            self._clear()
        return " ".join(lost[:_MOST_NAMED]) or None

    def _matches(self, pattern: str) -> Iterator[Path]:
        is_literal = os.path.lexists(self._work / pattern)
        whole = f"{glob.escape(str(self._work))}/{glob.escape(pattern) if is_literal else pattern}"
        for match in sorted(glob.glob(whole, recursive=True)):  # noqa: PTH207  It acts as a shell.
            yield from (p for p in _files_in(Path(match)) if self._given.get(p) != _mark(p))

    def _find(self) -> tuple[list[_File], list[str], list[str]]:
        """Return the files that fit, why others do not, and the patterns that match nothing."""
        files: list[_File] = []
        lost: list[str] = []
        seen, unmatched, total = set(), [], 0
        for pattern in self._patterns:
            path = None
            for path in self._matches(pattern):
                if (name := path.relative_to(self._work).as_posix()) in seen:
                    continue
                seen.add(name)
                if len(files) == _MOST_FILES:
                    return files, [f"{pattern!r} has more than {_MOST_FILES:,} files.", *lost], []
                if why := self._why_not(name, size := path.stat().st_size, total):
                    lost.append(f"{name[:200]!r} was not kept, since {why}.")
                else:
                    files.append(_File(name, total, size))
                    total += size
            if path is None:
                unmatched.append(pattern)
        return files, lost, unmatched

    def _why_not(self, name: str, size: int, total: int) -> str | None:
        if not is_output_path(f"{_MOST_FILES}/{name}"):
            return "its name is too long, or is not plain UTF-8"
        if not os.access(self._work / name, os.R_OK):
            return "it cannot be read"
        if total + size > self._largest:
            limit = format_size(self._largest)
            return f"with its {format_size(size)} the outputs are over the limit of {limit}"
        return None

    def _send(self, files: list[_File], item: int | None, warning: str) -> None:
        starts, size, digest = (
            [f.start for f in files],
            sum(f.size for f in files),
            hashlib.sha256(),
        )

        def read(position: int, count: int) -> bytes:
            data = bytearray()
            for file in files[bisect.bisect_right(starts, position) - 1 :]:
                with (self._work / file.path).open("rb") as opened:
                    skipped = opened.seek(max(position - file.start, 0))
                    data += opened.read(min(count - len(data), file.size - skipped))
                if len(data) == count:
                    break
            return bytes(data)

        if files:
            for position in range(0, size, _PIECE_SIZE):
                digest.update(read(position, _PIECE_SIZE))
            upload(self._gateway, digest.hexdigest(), size, read)
        for first in range(0, len(files) or 1, _FILES_PER_PAGE):
            page = {
                "item": item,
                "sha256": digest.hexdigest() if files else None,
                "files": [file._asdict() for file in files[first : first + _FILES_PER_PAGE]],
                "is_first": first == 0,
                "warning": warning[:2000],
            }
            self._gateway.call("PUT", "/outputs", page)

    def _clear(self) -> None:
        for path in {path for pattern in self._patterns for path in self._matches(pattern)}:
            # Through a link, a pattern may reach files that are not the job's to delete.
            if path in self._given or self._work.resolve() not in path.resolve().parents:
                self._given[path] = _mark(path)
            else:
                path.unlink(missing_ok=True)


def _files_in(path: Path) -> Iterator[Path]:
    """Yield the path itself, or what is below it. Pipes and the like are no files."""
    if path.is_file():
        yield path
    for directory, folders, names in os.walk(path):
        folders.sort()
        yield from filter(Path.is_file, (Path(directory, name) for name in sorted(names)))


def _mark(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
