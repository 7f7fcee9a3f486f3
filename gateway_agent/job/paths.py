"""The names that a job's files and outputs may have. The gateway and the client check them too."""

from __future__ import annotations

import re

_LONGEST_PATH = 1000
_NOT_IN_A_PATH = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def is_plain_path(path: str) -> bool:
    """Return whether the path stays inside its directory, and fits any file system and log."""
    if len(path) > _LONGEST_PATH or _NOT_IN_A_PATH.search(path):
        return False
    return not any(part in ("", ".", "..") or len(part.encode()) > 255 for part in path.split("/"))


def is_output_path(path: str) -> bool:
    """An output's path is a key in the database, whose limit is in bytes."""
    return is_plain_path(path) and len(path.encode()) <= 2 * _LONGEST_PATH


def is_notebook(script: str) -> bool:
    return script.lower().endswith(".ipynb")


def executed_copy(notebook: str) -> str:
    return f"{notebook.rpartition('.')[0]}.executed.ipynb"
