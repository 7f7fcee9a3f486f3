"""Reads what a Dask cluster's workers use from the heartbeats that its scheduler has anyway."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..messages import GroupOrders
from ..use_history import Reading


class DaskUse:
    def __init__(self, scheduler: Any) -> None:
        self.finished = 0
        """The tasks that have ended since the last reading."""
        self._scheduler = scheduler

    def read(self, groups: Mapping[str, GroupOrders], members: Mapping[str, list[Any]]) -> Reading:
        sample = dict.fromkeys(
            ("workers", "cores", "cpu", "memory", "memory_limit", "spilled"), 0.0
        )
        by_group = {}
        for name, group in groups.items():
            present = [members[member] for member in group["members"] if member in members]
            memories = [sum(one.metrics.get("memory", 0) for one in member) for member in present]
            metrics = [one.metrics for member in present for one in member]
            cpu = sum(one.get("cpu", 0) for one in metrics) / 100
            by_group[name] = {"cpu": cpu, "memory": sum(memories), "peak": max(memories, default=0)}
            sample["workers"] += len(present)
            sample["cores"] += len(present) * group.get("cores", 0)
            sample["cpu"] += cpu
            sample["memory"] += sum(memories)
            sample["memory_limit"] += len(metrics) * group["memory"]
            sample["spilled"] += sum(one.get("spilled_bytes", {}).get("disk", 0) for one in metrics)
            if group.get("gpus"):
                _add_gpus(sample, len(present) * group["gpus"], metrics)
        return Reading({**sample, **self._tasks(sample["workers"])}, by_group)

    def _tasks(self, workers: float) -> dict[str, float]:
        scheduler, finished, self.finished = self._scheduler, self.finished, 0
        assigned = sum(len(worker.processing) for worker in scheduler.workers.values())
        running = sum(len(worker.executing) for worker in scheduler.workers.values())
        return {
            "running": running,
            "waiting": len(scheduler.queued) + len(scheduler.unrunnable) + assigned - running,
            "finished": finished,
            "idle": 0 if assigned or finished else workers,
        }


def _add_gpus(sample: dict[str, float], gpus: int, metrics: list[dict[str, Any]]) -> None:
    """Dask measures the first GPU of each process, and only if it has NVIDIA's `pynvml`.

    Only those GPUs count as held here, or the others would seem to have been idle.
    """
    shares = [
        one["gpu_utilization"] / 100 for one in metrics if one.get("gpu_utilization") is not None
    ]
    if measured := min(len(shares), gpus):
        sample["gpus"] = sample.get("gpus", 0) + measured
        sample["gpu"] = sample.get("gpu", 0) + measured * sum(shares) / len(shares)
