"""What a Spark cluster has to do, and what each of its workers would lose by stopping."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from .pages import Pages

CONNECT_APPLICATION = "Spark Connect"


@dataclass(order=True)
class WorkerLoad:
    """What a worker would lose by stopping. The one that compares lowest is stopped first."""

    tasks: int = 0
    has_needed_data: bool = False
    cores: int = 0


class Load:
    """The load at one moment. Making it blocks, and raises `OSError` if the master is away."""

    def __init__(self, pages: Pages) -> None:
        master = pages.read("/json/")
        alive = (worker for worker in master["workers"] if worker["state"] == "ALIVE")
        self.workers = {worker["id"]: WorkerLoad(cores=worker["coresused"]) for worker in alive}
        self.applications = [application["id"] for application in master["activeapps"]]
        self.tasks, self.wanted_cores = 0, 0.0
        self.is_busy = False
        for application in master["activeapps"]:
            is_job = application["name"] != CONNECT_APPLICATION
            try:
                stages = pages.of_application(application["id"], "stages?status=active")
                executors = pages.of_application(application["id"], "executors")
            except OSError:  # The application is starting, or its program has turned its pages off.
                if is_job:
                    self.wanted_cores += max(application["cores"], 1)
            else:
                self._add(sum(s["numTasks"] - s["numCompletedIndices"] for s in stages), executors)
            self.is_busy |= is_job or self.wanted_cores > 0

    @property
    def needed_workers(self) -> int:
        """The number of workers whose loss would make Spark repeat work."""
        return sum(bool(one.tasks or one.has_needed_data) for one in self.workers.values())

    def _add(self, tasks: int, executors: list[dict[str, Any]]) -> None:
        executors = [one for one in executors if one["maxTasks"]]
        cores_each = max((one["totalCores"] / one["maxTasks"] for one in executors), default=1)
        self.tasks += tasks
        self.wanted_cores += tasks * cores_each
        for one in executors:
            # Only the link to an executor's log names its worker.
            worker = re.search(r"/proxy/([^/]+)/", one["executorLogs"].get("stderr", ""))
            if worker and (load := self.workers.get(worker[1])):
                load.tasks += one["activeTasks"]
                load.has_needed_data |= bool(tasks and one["totalShuffleWrite"] + one["rddBlocks"])
