"""The files that go with a job."""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ._errors import GatewayRequestError

AnyPath: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]

_URL = re.compile(r"[a-z][a-z0-9+.-]+:/.*", re.IGNORECASE)
# Far above any gateway's limit. It keeps a slip, such as a home directory, out of memory.
_MOST_BYTES, _MOST_FILES = 1024**3, 10_000


class Uploads:
    """A URL is never fetched here: it stays as it is, for Spark."""

    def __init__(self, directory: Path = Path()) -> None:
        self._directory = directory
        self._contents: dict[str, bytes] = {}
        self._urls: list[str] = []
        self._size = 0

    def add_file(self, given: AnyPath) -> str:
        """Returns its name in the job."""
        if _URL.fullmatch(str(given)):
            return str(given)
        path = self._directory / Path(given).expanduser()
        self._read(path.name, path)
        return path.name

    def add_each(self, paths: Paths) -> list[str]:
        return [self.add_file(path) for path in _several(paths)]

    def add_data(self, files: Paths | Mapping[str, AnyPath | bytes]) -> None:
        """Files or directories, under their own names or those of a mapping."""
        named = (
            files.items() if isinstance(files, Mapping) else ((None, p) for p in _several(files))
        )
        for name, source in named:
            if isinstance(source, bytes):
                self._put(str(name), source)
            elif _URL.fullmatch(str(source)):
                self._urls.append(str(source))
            else:
                path = self._directory / Path(source).expanduser()
                self._read_tree(name or Path(os.path.normpath(path.absolute())).name, path)

    def request(self, spark_conf: Mapping[str, Any]) -> dict[str, Any]:
        files = {name: base64.b64encode(data).decode() for name, data in self._contents.items()}
        urls = ",".join(filter(None, [spark_conf.get("spark.files"), *self._urls]))
        return {
            "files": files,
            "spark_conf": {**spark_conf, **({"spark.files": urls} if urls else {})},
        }

    def _read_tree(self, name: str, path: Path) -> None:
        if not path.is_dir():
            self._read(name, path)
            return
        for child in sorted(path.iterdir()):
            if child.name not in ("__pycache__", ".git"):
                self._read_tree(f"{name}/{child.name}", child)

    def _read(self, name: str, path: Path) -> None:
        try:
            if not path.is_file():
                raise GatewayRequestError(f"There is no file {str(path)!r}.")
            if self._size + path.stat().st_size > _MOST_BYTES or len(self._contents) >= _MOST_FILES:
                raise GatewayRequestError(f"With {str(path)!r}, the files are too much for a job.")
            self._put(name, path.read_bytes())
        except OSError as error:
            raise GatewayRequestError(f"Cannot read {str(path)!r}: {error.strerror}.") from None

    def _put(self, name: str, data: bytes) -> None:
        if self._contents.setdefault(name, data) != data:
            raise GatewayRequestError(f"Two of the job's files are named {name!r}.")
        self._size += len(data)


def _several(paths: Paths) -> Iterable[AnyPath]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths
