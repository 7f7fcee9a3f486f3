"""What Linux's /proc says of processes. Where there is no /proc, none are found."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    parent: int
    started_at: int
    """In ticks since the boot. It tells this process from a later one with the same id."""
    is_zombie: bool


def find_process(pid: int) -> Process | None:
    try:
        # The program's name comes before these fields, and may hold any character.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return Process(pid, int(fields[1]), int(fields[19]), fields[0] == b"Z")
    except (OSError, IndexError):
        return None


def descendants(pid: int) -> list[Process]:
    children = defaultdict(list)
    for entry in Path("/proc").glob("[0-9]*"):
        if process := find_process(int(entry.name)):
            children[process.parent].append(process)
    found = children.pop(pid, [])
    for process in found:  # The list grows as it is walked.
        found += children.pop(process.pid, [])
    return found
