"""A standalone Spark cluster. Its master stands where Dask's scheduler does."""

import json
import re
from collections.abc import Mapping, Sequence

from gateway_agent.spark import sizes
from gateway_agent.spark.installation import LISTS, RESERVED
from gateway_agent.spark.keys import Keys
from gateway_agent.spark.load import CONNECT_APPLICATION

from .._errors import Invalid
from .._model import ApiAddress, Cluster, ClusterSpec, MemberSpec
from .._text import shown
from ..backends import Shape, WarmUp
from .members import agent_shape, link_settings

# Executors that are idle go, so that jobs on the same cluster can have their place.
_FOR_CONNECT = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.initialExecutors": "1",
    "spark.dynamicAllocation.executorIdleTimeout": "60s",
    "spark.dynamicAllocation.shuffleTracking.timeout": "60s",
}


class SparkEngine:
    warm_ups: Sequence[WarmUp] = ()
    extra_start_time = 180.0

    def check(self, spec: ClusterSpec, is_for_job: bool) -> None:
        if len(spec.groups) > 1 or _worker(spec).processes > 1:
            raise Invalid("A Spark cluster has one group of workers, with one process in each.")
        if not is_for_job:
            _connect_settings(spec)

    def shape(self, cluster: Cluster, group: str | None, api: ApiAddress) -> Shape:
        spec, credentials = cluster.spec, cluster.credentials
        given: dict[str, object] = {"keys": Keys.of(credentials.client.key)}
        if group is not None:
            worker = spec.groups[group]
            given |= {"cores": worker.threads, "gpus": worker.resources.gpus}
            given["memory"] = f"{_mib(worker) - sizes.DAEMON}m"
            files = {"spark.json": json.dumps(given).encode()}
            return agent_shape(cluster, group, credentials.worker, "spark.worker", files)
        # A job's own cluster is for its driver alone.
        given["connect"] = None if cluster.job else _connect_settings(spec)
        files = {
            "spark.json": json.dumps(given).encode(),
            "agent.json": link_settings(cluster, api),
        }
        return agent_shape(cluster, None, credentials.scheduler, "spark.master", files)


def application_settings(
    cluster: ClusterSpec, driver: MemberSpec, own: Mapping[str, str], beside: int = 0
) -> dict[str, str]:
    """By default executors fill a worker. Raises `Invalid` for what could never be placed.

    `beside` is the MiB that something else takes in the driver's member.
    """
    worker, chosen = _worker(cluster), _laid_over(cluster.spark_conf, own)
    cores = _within(chosen, "spark.executor.cores", range(1, worker.threads + 1), worker.threads)
    side_by_side = min(
        worker.threads // cores,
        worker.resources.gpus or worker.threads,
        max(1, (_mib(worker) - sizes.DAEMON) // (sizes.LEAST_HEAP + sizes.LEAST_OVERHEAD)),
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


def _connect_settings(spec: ClusterSpec) -> dict[str, str]:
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
    name, room = f"spark.{part}.memory", _mib(member) - beside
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
        raise Invalid(f"{role}_memory is {_mib(member)} MiB, but Spark needs {least} MiB.")
    if heap > room:
        raise Invalid(f"{name} is {heap}m, but {role}_memory leaves only {room}m for it.")
    return f"{heap}m"


def _within(chosen: Mapping[str, str], name: str, allowed: range, default: int) -> int:
    text = chosen.get(name, str(default)).strip()
    if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) in allowed):
        bounds = f"from {allowed[0]} to the member's {allowed[-1]}"
        raise Invalid(f"{name} takes a whole number {bounds}, not {shown(text)}.")
    return int(text)


def _worker(spec: ClusterSpec) -> MemberSpec:
    return next(iter(spec.groups.values()))


def _mib(member: MemberSpec) -> int:
    return member.resources.memory // sizes.MIB
