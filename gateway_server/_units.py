"""Sizes, durations and cores as people write them.

Each parser raises `ValueError` with a phrase that completes "<setting> ...".
"""

import re

from ._text import shown

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgtp])(ib|i|b)?|b|bytes?)?", re.ASCII)
_CORES = re.compile(rf"({_NUMBER})\s*(m|cores?)?", re.ASCII)
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]*)\s*", re.ASCII)
_SECONDS_IN = {
    name: seconds
    for seconds, names in {
        0.001: ("ms", "millisecond", "milliseconds"),
        1: ("s", "sec", "secs", "second", "seconds"),
        60: ("m", "min", "mins", "minute", "minutes"),
        3600: ("h", "hr", "hrs", "hour", "hours"),
        86400: ("d", "day", "days"),
        604800: ("w", "week", "weeks"),
    }.items()
    for name in names
}
_LONGEST_TEXT = 64
_LARGEST = 2**62


def parse_size(value: object) -> int:
    """Return bytes. `2 GiB`, `2Gi` and `2 G` are binary; `2 GB` is decimal."""
    if match := _SIZE.fullmatch(_as_text(value)):
        number, prefix, suffix = match.groups()
        power = "kmgtp".index(prefix) + 1 if prefix else 0
        size: float = float(number) * (1000 if suffix == "b" else 1024) ** power
        if size < _LARGEST:
            return round(size)
    raise ValueError(f"takes a size such as '4 GiB' or a number of bytes, not {shown(value)}")


def parse_cores(value: object) -> float:
    """Return cores, to the millicore. `500m` is half a core."""
    if match := _CORES.fullmatch(_as_text(value)):
        cores = round(float(match[1]) / (1000 if match[2] == "m" else 1), 3)
        if 0 < cores < 1e9:
            return cores
    raise ValueError(f"takes a number of cores such as 2 or 0.5, not {shown(value)}")


def parse_duration(value: object) -> float:
    """Return seconds, from a number or from text such as `60 minutes` or `1h 30m`."""
    text = _as_text(value)
    if re.fullmatch(_NUMBER, text, re.ASCII):
        text += "s"
    parts = _DURATION_PART.findall(text)
    if parts and not _DURATION_PART.sub("", text) and all(u in _SECONDS_IN for _, u in parts):
        seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
        if seconds < 1e10:
            return seconds
    raise ValueError(f"takes seconds or a duration such as '60 minutes', not {shown(value)}")


def format_size(size: int) -> str:
    """Return the size in the largest binary unit that it fills, for example `1.5 GiB`."""
    for power, unit in ((5, "PiB"), (4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{round(size / 1024**power, 2):g} {unit}"
    return f"{size} B"


def format_duration(seconds: float) -> str:
    for length, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):g} {unit}"
    return "1 second" if seconds == 1 else f"{round(seconds, 1):g} seconds"


def _as_text(value: object) -> str:
    """Return the value as the patterns expect it, or an empty string if it is no quantity."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    text = " ".join(str(value).lower().split())
    return text if len(text) <= _LONGEST_TEXT else ""
