"""A job's result, as the driver writes it and as later jobs and the client read it."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
from typing import Any


def dump(value: Any) -> tuple[str, bytes]:
    """Return the format and the bytes. JSON is preferred, because any program can read it."""
    if type(value) is bytes:
        return "bytes", value
    with contextlib.suppress(RecursionError, ValueError):
        if _is_plain(value):
            return "json", json.dumps(value, allow_nan=False).encode()
    import cloudpickle

    return "pickle", cloudpickle.dumps(value)


def load(format: str | None, data: bytes) -> Any:
    if format == "json":
        return json.loads(data)
    if format == "pickle":
        return pickle.loads(data)
    if format == "items":
        return [load(*item) for item in pickle.loads(data)]
    return data if format else None


def as_items(value: Any) -> list[Any]:
    """Return the items of a map. Text is a JSON list, or else has one item on each line."""
    if isinstance(value, bytes):
        text = value.decode("utf-8-sig").strip()
        lines = filter(None, map(str.strip, text.splitlines()))
        value = json.loads(text) if text.startswith("[") else list(lines)
    if value is None or isinstance(value, (str, dict)):
        raise TypeError(f"it is {'missing' if value is None else 'no list'}.")
    return list(value)


def as_argument(value: Any) -> str:
    """Return a result as a word of a command line. As in a shell, final line ends are dropped."""
    if isinstance(value, bytes):
        return os.fsdecode(value).rstrip("\r\n")
    if isinstance(value, (dict, list, tuple, set, bool, type(None))):
        return as_json(value)
    return str(value)


def as_json(value: Any) -> str:
    return json.dumps(value, default=_nearest_json)


def _nearest_json(value: Any) -> Any:
    if isinstance(value, bytes):
        return as_argument(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # As NumPy's arrays do.


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)
