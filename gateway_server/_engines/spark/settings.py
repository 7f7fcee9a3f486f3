"""Works out the settings of a Spark application from the sizes of its cluster's members."""

import re
from collections.abc import Mapping
from typing import Any

from gateway_agent.spark import sizes
from gateway_agent.spark.installation import LISTS, RESERVED
from gateway_agent.spark.load import CONNECT_APPLICATION

from ..._errors import Invalid
from ..._model import ClusterSpec, MemberSpec
from ..._text import shown

# Connect gives up its idle executors, so that jobs on the same cluster can have their cores.
_FOR_CONNECT = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.initialExecutors": "1",
    "spark.dynamicAllocation.executorIdleTimeout": "60s",
    "spark.dynamicAllocation.shuffleTracking.timeout": "60s",
}


def own_settings(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Return a copy of the settings among a cluster's or a program's engine arguments."""
    return dict(arguments.get("spark_conf", {}))


def application_settings(
    cluster: ClusterSpec, driver: MemberSpec, own: Mapping[str, str], beside: int = 0
) -> dict[str, str]:
    """Return an application's settings: its `own`, laid over its cluster's, and the sizes.

    By default executors fill a worker. `beside` is the MiB that something else takes in the
    driver's member. Raises `Invalid` for an application that could never fit.
    """
    worker = next(iter(cluster.groups.values()))
    chosen = _laid_over(own_settings(cluster.engine_arguments), own)
    cores = _within(chosen, "spark.executor.cores", range(1, worker.threads + 1), worker.threads)
    side_by_side = min(
        worker.threads // cores,
        worker.resources.gpus or worker.threads,
        max(1, (mib(worker) - sizes.DAEMON) // (sizes.LEAST_HEAP + sizes.LEAST_OVERHEAD)),
    )
    settings = chosen | {
        "spark.executor.cores": str(cores),
        "spark.executor.memory": _heap(
            chosen, "executor", "worker", worker, sizes.DAEMON, side_by_side
        ),
        "spark.driver.memory": _heap(
            chosen, "driver", "scheduler" if beside else "driver", driver, beside
        ),
    }
    for part, member, sharers in (("executor", worker, side_by_side), ("driver", driver, 1)):
        name, most = f"spark.{part}.resource.gpu.amount", member.resources.gpus
        if gpus := _within(chosen, name, range(most + 1), most // sharers):
            settings[name] = str(gpus)
    return settings


def _laid_over(clusters: Mapping[str, str], own: Mapping[str, str]) -> dict[str, str]:
    chosen = {**clusters, **own}
    for name in chosen:
        if not name.startswith("spark."):
            raise Invalid(f"Spark's settings start with 'spark.', unlike {shown(name)}.")
        if RESERVED.fullmatch(name):
            raise Invalid(f"{name} cannot be set: the gateway places and secures Spark itself.")
    for name in filter(LISTS.fullmatch, clusters.keys() & own.keys()):
        chosen[name] = ",".join(filter(None, [clusters[name], own[name]]))
    return chosen


def connect_settings(spec: ClusterSpec) -> dict[str, str]:
    """Return the settings of the Connect server, which runs in the master's member."""
    settings = application_settings(spec, spec.scheduler, {}, beside=sizes.DAEMON)
    return _FOR_CONNECT | settings | {"spark.app.name": CONNECT_APPLICATION}


def _heap(
    chosen: Mapping[str, str],
    part: str,
    role: str,
    member: MemberSpec,
    beside: int,
    sharers: int = 1,
) -> str:
    """Return the heap of the executor or driver (`part`), of which `sharers` run in `member`."""
    name, room = f"spark.{part}.memory", mib(member) - beside
    try:
        heap = (
            sizes.parse_mib(chosen[name]) if name in chosen else sizes.heap_within(room // sharers)
        )
    except ValueError as error:
        raise Invalid(f"{name} {error}.") from None
    if heap < sizes.LEAST_HEAP and name in chosen:
        raise Invalid(f"{name} is {heap}m, but Spark needs {sizes.LEAST_HEAP}m.")
    if heap < sizes.LEAST_HEAP:
        least = beside + sizes.LEAST_OVERHEAD + sizes.LEAST_HEAP
        raise Invalid(f"{role}_memory is {mib(member)} MiB, but Spark needs {least} MiB.")
    if heap > room:
        raise Invalid(f"{name} is {heap}m, but {role}_memory leaves only {room}m for it.")
    return f"{heap}m"


def _within(chosen: Mapping[str, str], name: str, allowed: range, default: int) -> int:
    text = chosen.get(name, str(default)).strip()
    if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) in allowed):
        bounds = f"from {allowed[0]} to the member's {allowed[-1]}"
        raise Invalid(f"{name} takes a whole number {bounds}, not {shown(text)}.")
    return int(text)


def mib(member: MemberSpec) -> int:
    return member.resources.memory // sizes.MIB
