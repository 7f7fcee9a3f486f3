"""The files that go with a job."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .._api.uploads import LargeFile, content_for_request, is_windows_script
from .._errors import GatewayRequestError
from .._software import directory_as_zip

AnyPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]

_URL = re.compile(r"[a-z][a-z0-9+.-]+:/.*", re.IGNORECASE)
# This is far above the gateway's limit. It ends the walk through a whole home directory.
_MOST_FILES = 10_000
# Up to this many bytes are read at once, so that the files may then change or be deleted.
_MOST_IN_MEMORY = 32 * 1024**2
_ALWAYS_READ = 64 * 1024


class Uploads:
    """Collects a job's files. A URL is never fetched here: that is left to the engine."""

    def __init__(self, directory: Path = Path()) -> None:
        self._directory = directory
        self._contents: dict[str, bytes | LargeFile] = {}
        self.urls: list[str] = []
        self._size = 0

    def add_file(self, given: AnyPath) -> str:
        """Add one file, and return its name in the job."""
        if is_url(given):
            return str(given)
        path = self._directory / local_path(given)
        with _reading(path):
            self._read(path.name, path)
        return path.name

    def add_each(self, paths: Paths) -> list[str]:
        return [self.add_file(path) for path in _several(paths)]

    def add_modules(self, paths: Paths) -> list[str]:
        """Like `add_each`, but a directory is packed into a zip file of its name."""
        names = []
        for given in _several(paths):
            path = self._directory / local_path(given)
            if is_url(given) or not path.is_dir():
                names.append(self.add_file(given))
            else:
                names.append(f"{path.resolve().name}.zip")
                self._put(names[-1], directory_as_zip(path))
        return names

    def add_data(self, files: Paths | Mapping[str, AnyPath | bytes]) -> None:
        """Add files or directories, under their own names or under the keys of a mapping."""
        named = (
            files.items() if isinstance(files, Mapping) else ((None, p) for p in _several(files))
        )
        for name, source in named:
            if isinstance(source, bytes) and name is not None:
                self._put(name, source)
            elif not is_url(source):
                path = self._directory / local_path(source)
                with _reading(path):
                    self._read_tree(name or Path(os.path.normpath(path.absolute())).name, path, ())
            elif name is None:
                self.urls.append(str(source))
            else:
                raise GatewayRequestError(f"A URL keeps its own name, so it cannot be {name!r}.")

    def request(self) -> dict[str, Any]:
        files = {
            name: content_for_request(content) if isinstance(content, bytes) else content
            for name, content in self._contents.items()
        }
        return {"files": files}

    def _read_tree(self, name: str, path: Path, above: tuple[Path, ...]) -> None:
        if not path.is_dir():
            self._read(name, path)
            return
        if (real := path.resolve()) in above:
            raise GatewayRequestError(f"{str(path)!r} links to a directory that it is in.")
        for child in sorted(path.iterdir()):
            if child.name not in ("__pycache__", ".git"):
                self._read_tree(f"{name}/{child.name}", child, (*above, real))

    def _read(self, name: str, path: Path) -> None:
        if path.is_dir():
            raise GatewayRequestError(f"{str(path)!r} is a directory. Give a file or an archive.")
        if not path.is_file():
            raise GatewayRequestError(f"There is no file {str(path)!r}.")
        if len(self._contents) >= _MOST_FILES:
            raise GatewayRequestError(f"With {str(path)!r}, the files are too much for a job.")
        with path.open("rb") as file:
            status, beginning = os.fstat(file.fileno()), file.read(_ALWAYS_READ)
            fits = status.st_size <= max(_MOST_IN_MEMORY - self._size, _ALWAYS_READ)
            if fits or is_windows_script(beginning):
                self._put(name, beginning + file.read())
            else:
                self._put(name, LargeFile(path.resolve(), status.st_size, status.st_mtime_ns))

    def _put(self, name: str, content: bytes | LargeFile) -> None:
        if name not in self._contents:
            self._contents[name] = content
            self._size += len(content) if isinstance(content, bytes) else 0
        elif _sha256(self._contents[name]) != _sha256(content):
            raise GatewayRequestError(f"Two of the job's files are named {name!r}.")


def is_url(given: object) -> bool:
    return bool(_URL.fullmatch(str(given)))


def same_content(one: str | LargeFile, other: str | LargeFile) -> bool:
    """Compare two values of a request's `files`."""
    if isinstance(one, LargeFile) and isinstance(other, LargeFile):
        return one == other or one.sha256() == other.sha256()
    return one == other


def _sha256(content: bytes | LargeFile) -> str:
    return hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else content.sha256()


def local_path(given: object) -> Path:
    # An empty path would stand for the whole directory.
    if not (isinstance(given, str | os.PathLike) and given):
        raise GatewayRequestError(f"{given!r:.80} is not a file's path.")
    try:
        return Path(given).expanduser()
    except (RuntimeError, ValueError):
        return Path(given)  # There is no such user, so the tilde is part of the name.


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        which = str(error.filename or path)
        raise GatewayRequestError(f"Cannot read {which!r}: {error.strerror}.") from None


def _several(paths: Paths) -> Iterable[AnyPath]:
    return [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
