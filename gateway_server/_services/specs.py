"""Turns a cluster's settings into its spec."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import Invalid
from .._model import DEFAULT_GROUP, Blueprint, ClusterSpec, MemberSpec
from .._units import format_size
from ..backends import ClusterConfig, Role

# Python cannot start in less, so a smaller size is a number that lacks its unit.
_LEAST_MEMORY = 16 * 1024**2


def cluster_spec(
    config: ClusterConfig, worker_limit: int, groups: Mapping[str, ClusterConfig] | None = None
) -> ClusterSpec:
    """Return the spec, still without its backend's settings, or raise if it could never work."""
    groups = groups or {DEFAULT_GROUP: config}

    def tightest(cap: str) -> Any:
        """Return the lowest cap. A handler may set one for the choices of any group."""
        caps = (getattr(one, f"cluster_max_{cap}") for one in (config, *groups.values()))
        return min((value for value in caps if value is not None), default=None)

    spec = ClusterSpec(
        scheduler=_member_spec(config, Role.SCHEDULER),
        groups={name: _member_spec(one, Role.WORKER) for name, one in groups.items()},
        max_workers=min(cap for cap in (tightest("workers"), worker_limit) if cap is not None),
        max_cores=tightest("cores"),
        max_memory=tightest("memory"),
        max_gpus=tightest("gpus"),
        idle_timeout=config.idle_timeout,
        max_lifetime=config.max_lifetime,
        adaptive_period=config.adaptive_period,
        orphan_timeout=config.orphan_timeout,
    )
    for name in groups:
        if (room := spec.room(name)).workers < min(1, spec.max_workers):
            which = f"worker of the group {name!r}" if len(groups) > 1 else "such worker"
            raise Invalid(f"Not even one {which} fits in a cluster, which is capped at {room.cap}.")
    return spec


def driver_spec(config: ClusterConfig) -> ClusterSpec:
    """Return the spec of a job's run, in which the driver has the scheduler's settings."""
    driver = _member_spec(config, Role.SCHEDULER, "driver")
    for name in ("cores", "memory", "gpus"):
        cap = getattr(config, f"cluster_max_{name}")
        if cap is not None and getattr(driver.resources, name) > cap:
            most = format_size(cap) if name == "memory" else f"{cap:g}"
            raise Invalid(f"driver_{name} is above the cap of a whole cluster, which is {most}.")
    return ClusterSpec(
        scheduler=driver,
        groups={},
        max_workers=0,
        max_cores=None,
        max_memory=None,
        idle_timeout=0,
        max_lifetime=config.max_lifetime,
        adaptive_period=config.adaptive_period,
        orphan_timeout=config.orphan_timeout,
    )


def beside_driver(cluster: Blueprint, driver: Blueprint) -> Blueprint:
    """Lower the caps of a job's own cluster by what the driver takes, since they share them."""
    held, left = driver.spec.scheduler.resources, {}
    for name in ("cores", "memory", "gpus"):
        if (cap := getattr(cluster.spec, f"max_{name}")) is not None:
            left[f"max_{name}"] = cap - getattr(held, name)
    return replace(cluster, spec=replace(cluster.spec, **left))


def _member_spec(config: ClusterConfig, role: Role, title: str | None = None) -> MemberSpec:
    resources, is_worker = config.resources(role), role is Role.WORKER
    if resources.memory < _LEAST_MEMORY:
        raise Invalid(
            f"{title or role}_memory is only {format_size(resources.memory)}. "
            "A bare number means bytes; give a unit, as in '4 GiB'."
        )
    processes = config.worker_processes if is_worker else 1
    if resources.memory < processes * _LEAST_MEMORY:
        raise Invalid(f"worker_memory is too little to share among {processes} processes.")
    if resources.gpus and processes > 1:
        raise Invalid("Several processes would all use the first GPU. Ask for a worker for each.")
    gpus = {"GPU": float(resources.gpus)} if resources.gpus else {}
    return MemberSpec(
        resources=resources,
        threads=(is_worker and config.worker_threads) or max(1, int(resources.cores) // processes),
        processes=processes,
        extra_arguments=tuple((is_worker and config.worker_extra_arguments) or ()),
        threads_follow_cores=not config.worker_threads,
        command=tuple(config.worker_cmd if is_worker else config.scheduler_cmd),
        environment=config.environment | getattr(config, f"{role}_environment"),
        settings={},
        task_resources=gpus | config.worker_resources if is_worker else {},
    )
