"""Reads what a Spark cluster's executors use from its applications' pages.

Those have the CPU time of tasks that have ended, and no figure for the memory of whole processes.
"""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Mapping

from ..messages import GroupOrders
from ..use_history import Reading
from .load import Load
from .pages import Pages

PERIOD = 5
_COUNTERS = {"cpu": "executorCpuTime", "finished": "numCompleteTasks"}


class SparkUse:
    def __init__(self) -> None:
        self._stages: dict[tuple[str, int, int], dict[str, int]] = {}
        self._unread: Counter[str] = Counter()
        self._spilled = 0
        self._read_at = time.monotonic()

    def look_at_stages(self, pages: Pages, load: Load) -> None:
        """Count what has been done since the last look. This blocks."""
        seen, spilled = {}, 0
        with contextlib.suppress(OSError):
            for application in load.applications:
                for stage in pages.of_application(application, "stages"):
                    key = application, stage["stageId"], stage["attemptId"]
                    seen[key] = {name: stage[field] for name, field in _COUNTERS.items()}
                    if seen[key] != self._stages.get(key) or stage["status"] == "ACTIVE":
                        spilled += stage["diskBytesSpilled"]
            for key, counters in seen.items():
                before = self._stages.get(key, {})
                self._unread.update({n: max(v - before.get(n, 0), 0) for n, v in counters.items()})
            self._stages, self._spilled = seen, spilled

    def read(self, groups: Mapping[str, GroupOrders], load: Load) -> Reading:
        now, done, self._unread = time.monotonic(), self._unread, Counter()
        cpu, self._read_at = done["cpu"] / 1e9 / (now - self._read_at), now
        workers, running = len(load.workers), sum(one.tasks for one in load.workers.values())
        sample = {
            "workers": workers,
            "idle": 0 if load.tasks or done["finished"] else workers,
            "cores": workers * sum(group.get("cores", 0) for group in groups.values()),
            "cpu": cpu,
            "spilled": self._spilled,
            "running": running,
            "waiting": load.tasks - running,
            "finished": done["finished"],
        }
        return Reading(sample, {name: {"cpu": cpu} for name in groups})
