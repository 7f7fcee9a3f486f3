"""Finds out what a node has. Every member does so as it starts, so only file names are read."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from .messages import Platform

_METADATA = re.compile(r"([\w.]+)-([\w.+!]+)(-py[\d.]+)?\.(dist|egg)-info", re.ASCII)
_CONDA_RECORD = re.compile(r"([\w.-]+)-([\w.+!]+)-[^-]+\.json", re.ASCII)


def describe(python: str, path: Iterable[str], prefix: str) -> Platform:
    """Describe the Python installation at `prefix`, which imports from `path`."""
    packages = {name: version for name, (version, _) in distributions(path).items()}
    libc = [int(part) for part in re.findall(r"\d+", _glibc())[:2]]
    return {
        "system": system(),
        "libc": libc,
        "python": python,
        "packages": packages | conda_packages(Path(prefix)),
    }


def python_version() -> str:
    return "{}.{}.{}".format(*sys.version_info)


def system() -> str:
    return f"{sys.platform}-{os.uname().machine}-{'glibc' if _glibc() else 'other'}"


def distributions(path: Iterable[str]) -> dict[str, tuple[str, Path]]:
    """Return each distribution's version and metadata, by its canonical name. The first counts."""
    found: dict[str, tuple[str, Path]] = {}
    for directory in filter(None, path):
        for name in _names_in(Path(directory)):
            if match := _METADATA.fullmatch(name):
                found.setdefault(canonical(match[1]), (match[2], Path(directory, name)))
    return found


def conda_packages(prefix: Path) -> dict[str, str]:
    matches = map(_CONDA_RECORD.fullmatch, _names_in(prefix / "conda-meta"))
    return {f"conda:{match[1]}": match[2] for match in matches if match}


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _names_in(directory: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return sorted(os.listdir(directory))  # noqa: PTH208
    return []


def _glibc() -> str:
    with contextlib.suppress(ValueError, OSError):
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    return ""
