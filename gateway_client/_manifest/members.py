"""The driver's and the executors' fields, as the options of a gateway and Spark's settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway_agent.spark import sizes

from .._errors import GatewayRequestError
from .document import Section

_USUAL_GPU = "nvidia.com/gpu"


@dataclass
class Wishes:
    """What a manifest comes to, on a gateway that offers certain options."""

    offered: Mapping[str, Mapping[str, Any]]
    has_own_cluster: bool
    conf: dict[str, str]
    options: dict[str, Any] = field(default_factory=dict)
    unmet: dict[str, str] = field(default_factory=dict)
    """Why not, by each field's path."""

    def option(self, part: str | None, name: str) -> str | None:
        """The one that sets `name` for the driver, the executors or, with no part, all."""
        names = [name] if part is None else [f"worker_{name}", name]
        found = next((one for one in names if one in self.offered), None)
        if part == "driver":
            return found and f"driver_{name}"
        return found if self.has_own_cluster else None

    def choose(self, path: str, part: str | None, name: str, value: Any) -> None:
        if value and (option := self.option(part, name)):
            self.options[option] = value
        elif value and part != "driver" and not self.has_own_cluster:
            self.unmet[path] = "The cluster exists already."
        elif value:
            needed = f"{name} or worker_{name}" if part else name
            self.unmet[path] = f"It needs the option {needed}, which is not offered here."


def take_member(wishes: Wishes, part: str, member: Section, factor: float) -> None:
    """`part` is `driver` or `executor`; `factor` is the default part of the heap for overhead."""
    _take_cores(wishes, part, member)
    _take_memory(wishes, part, member, factor)
    limit = member.text("coreLimit")
    limit_cores = limit and _cores(member, "coreLimit", limit)
    wishes.choose(member.path("coreLimit"), part, "cores_limit", limit_cores)
    for name, option in (("image", "image"), ("serviceAccount", "service_account")):
        wishes.choose(member.path(name), part, option, member.text(name))
    mounts = member.objects("volumeMounts", "mountPath")
    wishes.choose(member.path("volumeMounts"), part, "volume_mounts", mounts)
    if java := member.text("javaOptions"):
        wishes.conf[f"spark.{part}.extraJavaOptions"] = java


def take_gpus(wishes: Wishes, members: Mapping[str, Section]) -> None:
    kinds = {}
    for part, member in members.items():
        gpu = member.section("gpu")
        kind, count = gpu.text("name") or _USUAL_GPU, gpu.count("quantity")
        wishes.choose(member.path("gpu"), part, "gpus", count)
        if count:
            kinds[kind] = gpu.path("name")
    if len(kinds) > 1:
        raise GatewayRequestError(f"{' and '.join(kinds.values())} differ, but a job has one type.")
    for kind, path in kinds.items():
        wishes.choose(path, None, "gpu_resource", kind != _USUAL_GPU and kind)


def environment_of(member: Section) -> dict[str, str]:
    variables = member.pairs("envVars")
    for entry in member.sections("env"):
        name = entry.text("name") or entry.refuse("name", "is required")
        value = entry.exact_text("value")
        if not any(entry.unread()):
            variables[name] = value
    return variables


def _take_cores(wishes: Wishes, part: str, member: Section) -> None:
    setting = f"spark.{part}.cores"
    cores = member.count("cores", Section(wishes.conf, "spec.sparkConf.").count(setting, 1))
    if not cores:
        member.refuse("cores", "must be at least 1")
    wishes.conf[setting] = str(cores)
    request = member.text("coreRequest")
    wanted = _cores(member, "coreRequest", request) if request else cores
    # Without the option, the gateway still checks that an executor's cores fit in a worker.
    if wishes.option(part, "cores") or request or (part == "driver" and cores > 1):
        wishes.choose(member.path("coreRequest" if request else "cores"), part, "cores", wanted)
    if part == "executor" and cores > max(1, wanted):
        wishes.choose(member.path("cores"), part, "threads", cores)


def _take_memory(wishes: Wishes, part: str, member: Section, factor: float) -> None:
    def size(name: str) -> int | None:
        setting = f"spark.{part}.{name}"
        own = None if "." in name else member.text(name)
        try:
            return sizes.parse_mib(text) if (text := own or wishes.conf.get(setting)) else None
        except ValueError as error:
            path = member.path(name) if own else f"spec.sparkConf.{setting}"
            raise GatewayRequestError(f"{path} {error}.") from None

    heap = 1024 if (given := size("memory")) is None else given
    total = heap + (size("memoryOverhead") or sizes.overhead(heap, factor))
    if part == "executor":
        total += sizes.DAEMON + (size("pyspark.memory") or 0)
    wishes.conf[f"spark.{part}.memory"] = f"{heap}m"
    # An option that takes a number has a unit which only its admin knows. The gateway then still
    # checks that the heap fits.
    takes_text = wishes.offered.get("worker_memory", {}).get("type") == "string"
    if takes_text and (option := wishes.option(part, "memory")):
        wishes.options[option] = f"{total} MiB"


def _cores(member: Section, name: str, text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9})\s*(m?)", text.lower())):
        member.refuse(name, f"takes cores such as 2 or 1200m, not {text!r:.80}")
    cores = float(match[1]) / (1000 if match[2] else 1)
    return int(cores) if cores.is_integer() else cores
