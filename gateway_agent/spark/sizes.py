"""Spark's units, and how a member's memory is shared out. In MiB, unless a name says otherwise."""

from __future__ import annotations

import math
import re

MIB = 1024**2
DAEMON = 256
"""The memory of a master's or a worker's own process."""
LEAST_OVERHEAD = 384
LEAST_HEAP = 450
JVM_OVERHEAD, PYTHON_OVERHEAD = 0.1, 0.4
"""Overheads as fractions of the heap, as Spark has them on Kubernetes."""


def parse_mib(value: object, bare_unit: str = "m") -> int:
    """Parse a size as Spark does, for which every unit is binary. Raises `ValueError`."""
    text = str(value).strip().lower()
    if not (match := re.fullmatch(r"(\d{1,15})\s*(?:([kmgtp])(?:b|i|ib)?|(b))?", text, re.ASCII)):
        raise ValueError(f"takes a whole number and a unit, such as 512m or 2g, not {value!r:.80}")
    power = "bkmgtp".index(match[2] or match[3] or bare_unit)
    return math.ceil((int(match[1]) << 10 * power) / MIB)


def overhead(heap: int, factor: float) -> int:
    return max(LEAST_OVERHEAD, int(heap * factor))


def heap_within(memory: int) -> int:
    """Return the largest heap that leaves room for Python beside it."""
    return min(memory - LEAST_OVERHEAD, int(memory / (1 + PYTHON_OVERHEAD)))
