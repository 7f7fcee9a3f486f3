"""Measures what a driver uses with all its processes, where Linux's `/proc` shows that."""

from __future__ import annotations

import contextlib
import os
import resource
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..requests import Gateway, Refused
from ..use_history import Reading, UseHistory

_PERIOD = 2
_PROCESSES = Path("/proc")
# These are positions in a process's `stat`, counted from the field after its name.
_PARENT, _TIMES, _PAGES = 1, slice(11, 15), 21


@contextlib.contextmanager
def reporting_use(gateway: Gateway) -> Iterator[None]:
    if not (_PROCESSES / "self/stat").exists():
        yield
        return
    meter, has_ended, lock = _Meter(), threading.Event(), threading.Lock()

    def report(*, is_last: bool) -> None:
        # A replica of the first release has no such route.
        with lock, contextlib.suppress(Refused):
            meter.read()
            if is_last:
                gateway.send("PUT", "/use", meter.history.message().encode())
            elif meter.history.is_due:  # Measuring must go on while the gateway is away.
                gateway.offer("PUT", "/use", meter.history.message().encode())

    def keep_reporting() -> None:
        while not has_ended.wait(_PERIOD):
            report(is_last=False)

    threading.Thread(target=keep_reporting, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
    report(is_last=True)


class _Meter:
    def __init__(self) -> None:
        self.history = UseHistory()
        self._cpu_seconds, _ = _totals()

    def read(self) -> None:
        cpu_seconds, memory = _totals()
        cpu = max(cpu_seconds - self._cpu_seconds, 0) / (time.monotonic() - self.history.read_at)
        self._cpu_seconds = cpu_seconds
        # Linux knows the peak of a program that has ended, even one between two readings.
        peak = max(memory, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
        sample = {"cpu": cpu, "memory": memory}
        self.history.add(Reading(sample, {"driver": {**sample, "peak": peak}}))


def _totals() -> tuple[float, int]:
    """Return the CPU seconds and the bytes of this process and all that descend from it."""
    stats, children = {}, defaultdict(list)
    for path in _PROCESSES.glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # The process has just ended.
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(fields[_PARENT])].append(int(path.name))
            stats[int(path.name)] = fields
    family = [os.getpid()]
    for process in family:
        family += children.pop(process, [])
    found = [stats[process] for process in family if process in stats]
    ticks = sum(int(one) for fields in found for one in fields[_TIMES])
    pages = sum(int(fields[_PAGES]) for fields in found)
    return ticks / os.sysconf("SC_CLK_TCK"), pages * resource.getpagesize()
