"""What would have served a cluster or job better. Where the numbers leave doubt, there is none."""

import math
from collections.abc import Iterator, Sequence

from .._units import format_size
from ..backends import Resources
from .records import Cluster
from .use import Use

_GIB = 2**30
_LEAST_SECONDS = 60
"""In a shorter time, starting up is most of what was measured."""
_LITTLE = 0.3
_HEADROOM = 2
"""Dask begins to spill at 60% of a worker's memory, and readings can miss a brief peak."""


def advice_for_workers(use: Use, cluster: Cluster) -> list[str]:
    found = []
    if (spilled := use.most("spilled")) >= max(0.1 * use.most("memory_limit"), _GIB / 8):
        found.append(
            f"It spilled up to {_rounded(spilled)} to disk. With more memory or smaller chunks, "
            "it would have spent less time on that."
        )
    if sum(seconds for seconds, count in use.samples("workers") if count) < _LEAST_SECONDS:
        return found
    idle = min(use.total("idle") / (use.total("workers") or 1), 1)
    if idle >= 0.5:
        found.append(
            f"No task ran for {math.floor(idle * 100)}% of its workers' time. A cluster that "
            "adapts gives workers back meanwhile."
        )
    busy = list(_busy_samples(use))
    if (busy_seconds := sum(seconds for seconds, _ in busy)) >= _LEAST_SECONDS / 2:
        if not (spilled or cluster.work.crashes or cluster.work.loss):
            found += _workers_memory(use, cluster)
        cores = sum(seconds * cores for seconds, cores in busy) / busy_seconds
        if not any(spec.resources.gpus for spec in cluster.spec.groups.values()):
            found += _cores("While tasks ran, workers", use.total("cpu") / busy_seconds, cores, use)
        if (held := use.total("gpus")) and (share := use.total("gpu") / held) < _LITTLE * (
            1 - idle
        ):
            found.append(f"Its GPUs were in use for {share:.0%} of the time.")
    return found


def advice_for_drivers(uses: Sequence[Use], held: Resources) -> list[str]:
    """`uses` are those of all the job's drivers."""
    if (seconds := sum(use.seconds for use in uses)) < _LEAST_SECONDS:
        return []
    found, peak = [], max(use.peak_of("driver") for use in uses)
    if enough := _enough(peak, held.memory):
        found.append(f"The program used at most {_of(peak, held.memory)}. {enough} would do.")
    if not held.gpus:
        cpu = sum(use.total("cpu") for use in uses) / seconds
        found += _cores("The program", cpu, held.cores, *uses)
    return found


def _busy_samples(use: Use) -> Iterator[tuple[float, float]]:
    """Yield the seconds in which the average worker ran tasks, with the cores of all."""
    for seconds, workers, idle, cores in use.samples("workers", "idle", "cores"):
        if workers > idle:
            yield seconds * (1 - idle / workers), cores


def _workers_memory(use: Use, cluster: Cluster) -> Iterator[str]:
    for name, chain in cluster.spec.chains.items():
        specs = [cluster.spec.groups[part] for part in chain]
        peak, limit = use.peak_of(name), min(spec.resources.memory for spec in specs)
        if (enough := _enough(peak, limit)) and not specs[0].is_joined:
            whose = f"Workers in {name}" if len(cluster.spec.chains) > 1 else "Workers"
            yield (
                f"{whose} used at most {_of(peak, limit)} each. {enough} would do, unless tasks "
                "start other programs."
            )


def _cores(subject: str, used: float, held: float, *uses: Use) -> Iterator[str]:
    """One sample in which the cores were busy shows that the work can use them."""
    if held >= 2 and used < _LITTLE * held and 0 < max(use.most("cpu") for use in uses) < held / 2:
        yield (
            f"{subject} used {used:.1f} of {held:.3g} cores on average. "
            "Fewer cores would do, perhaps with more threads if it mostly waits."
        )


def _enough(peak: float, limit: int) -> str | None:
    gibibytes = math.ceil(_HEADROOM * peak / _GIB)
    return f"{gibibytes} GiB" if 0 < gibibytes * _GIB <= limit / 2 else None


def _of(used: float, limit: int) -> str:
    return f"{math.ceil(10 * used / _GIB) / 10:g} of {limit / _GIB:.3g} GiB"


def _rounded(size: float) -> str:
    return format_size(round(size / _GIB) * _GIB if size >= 10 * _GIB else int(size))
