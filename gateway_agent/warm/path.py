"""Gives a process that has loaded Dask the directories that a member has first in `PYTHONPATH`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from .loading import looked_for, started_with

_RUN_BY_A_NEW_PYTHON = {"sitecustomize", "usercustomize"}


def can_add_to_path(environment: Mapping[str, str]) -> bool:
    """Return whether the loading would have gone the same way with those directories."""
    if (added := _added(environment)) is None:
        return False
    taken = {*looked_for(), *_RUN_BY_A_NEW_PYTHON}
    try:
        return not any(_matters(one, taken) for path in added for one in Path(path).iterdir())
    except OSError:
        return False


def add_to_path(environment: Mapping[str, str]) -> None:
    sys.path[1:1] = _added(environment) or []


def _added(environment: Mapping[str, str]) -> list[str] | None:
    """Return None if `PYTHONPATH` differs by more than absolute paths at its front."""
    before, now = _split(started_with("PYTHONPATH")), _split(environment.get("PYTHONPATH"))
    added = now[: len(now) - len(before)]
    return added if added + before == now and all(map(os.path.isabs, added)) else None


def _split(paths: str | None) -> list[str]:
    return paths.split(os.pathsep) if paths else []


def _matters(entry: Path, taken: set[str]) -> bool:
    if entry.suffix not in (".dist-info", ".egg-info"):
        return entry.name.partition(".")[0] in taken
    # Dask looks for some kinds of plug-in as it loads.
    plug_ins = entry / "entry_points.txt"
    return plug_ins.exists() and bool(re.search(rb"\[(dask|distributed)", plug_ins.read_bytes()))
