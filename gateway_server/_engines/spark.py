"""A standalone Spark cluster. Its master stands where Dask's scheduler does."""

import json
import re
from collections.abc import Mapping, Sequence

from gateway_agent.spark import sizes
from gateway_agent.spark.agent import CONNECT_APPLICATION
from gateway_agent.spark.installation import RESERVED
from gateway_agent.spark.keys import Keys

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
    """By default an executor fills a worker. Raises `Invalid` for what could never be placed.

    `beside` is the MiB that something else takes in the driver's member.
    """
    worker, chosen = _worker(cluster), {**cluster.spark_conf, **own}
    for name in chosen:
        if not name.startswith("spark."):
            raise Invalid(f"Spark's settings start with 'spark.', unlike {shown(name)}.")
        if RESERVED.fullmatch(name):
            raise Invalid(f"{name} cannot be set: the gateway places and secures Spark itself.")
    cores = _within(chosen, "spark.executor.cores", worker.threads)
    settings = chosen | {
        "spark.executor.cores": str(cores),
        "spark.executor.memory": _heap(chosen, "executor", "worker", worker, sizes.DAEMON),
        "spark.driver.memory": _heap(
            chosen, "driver", "scheduler" if beside else "driver", driver, beside
        ),
    }
    for part, member in (("executor", worker), ("driver", driver)):
        name = f"spark.{part}.resource.gpu.amount"
        if gpus := _within(chosen, name, member.resources.gpus):
            settings[name] = str(gpus)
    return settings


def _connect_settings(spec: ClusterSpec) -> dict[str, str]:
    settings = application_settings(spec, spec.scheduler, {}, beside=sizes.DAEMON)
    return _FOR_CONNECT | settings | {"spark.app.name": CONNECT_APPLICATION}


def _heap(chosen: Mapping[str, str], part: str, role: str, member: MemberSpec, beside: int) -> str:
    name, room = f"spark.{part}.memory", _mib(member) - beside
    try:
        heap = sizes.parse_mib(chosen[name]) if name in chosen else sizes.heap_within(room)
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


def _within(chosen: Mapping[str, str], name: str, most: int) -> int:
    text = chosen.get(name, str(most)).strip()
    if not (re.fullmatch(r"[0-9]{1,9}", text) and int(text) <= most):
        raise Invalid(f"{name} takes a whole number up to the member's {most}, not {shown(text)}.")
    return int(text)


def _worker(spec: ClusterSpec) -> MemberSpec:
    return next(iter(spec.groups.values()))


def _mib(member: MemberSpec) -> int:
    return member.resources.memory // sizes.MIB
