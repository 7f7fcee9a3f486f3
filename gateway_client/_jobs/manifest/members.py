"""The driver's and the executors' fields, as the options of a gateway and Spark's settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway_agent.spark import sizes

from ..._errors import GatewayRequestError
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

    def settings(self) -> Section:
        return Section(self.conf, "spec.sparkConf.")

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

    def spare_driver(self, name: str, value: Any) -> None:
        """It would inherit what only the executors asked for. None stands for the default."""
        if name in self.options:
            value = self.offered[name].get("default") if value is None else value
            if value not in (None, self.options[name]):
                self.options.setdefault(f"driver_{name}", value)

    def memory_option(self, part: str) -> str | None:
        """One that takes a number is of no use: only its admin knows its unit."""
        takes_text = self.offered.get("worker_memory", {}).get("spec", {}).get("type") == "string"
        return self.option(part, "memory") if takes_text else None

    def need_memory(self, path: str, part: str) -> None:
        if part != "driver" and not self.has_own_cluster:
            self.unmet[path] = "The cluster exists already."
        elif not self.memory_option(part):
            self.unmet[path] = "It needs a size as the option worker_memory, which is not offered."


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
        name, count = gpu.text("name"), gpu.count("quantity")
        if count is None and name:
            gpu.require("quantity")
        wishes.choose(member.path("gpu"), part, "gpus", count)
        if count:
            kinds[name or _USUAL_GPU] = gpu.path("name")
    if len(kinds) > 1:
        raise GatewayRequestError(f"{' and '.join(kinds.values())} differ, but a job has one type.")
    for kind, path in kinds.items():
        wishes.choose(path, None, "gpu_resource", kind != _USUAL_GPU and kind)


def environment_of(wishes: Wishes, member: Section) -> dict[str, str]:
    variables = member.pairs("envVars")
    for entry in member.sections("env"):
        name = entry.text("name") or entry.require("name")
        value = entry.exact_text("value")
        if name in variables:
            wishes.unmet[entry.path("name")] = f"{name} is set already."
        elif variables.keys() & re.findall(r"\$\(([\w.-]+)\)", value):
            wishes.unmet[entry.path("value")] = "$(NAME) is not expanded. Write the value out."
        elif not any(entry.unread()):
            variables[name] = value
    return variables


def _take_cores(wishes: Wishes, part: str, member: Section) -> None:
    setting = f"spark.{part}.cores"
    cores = member.count("cores", wishes.settings().count(setting, 1))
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
    if (overhead := size("memoryOverhead")) is None:
        overhead = sizes.overhead(heap, factor)
    else:
        wishes.need_memory(member.path("memoryOverhead"), part)
    total = heap + overhead
    if part == "executor":
        total += sizes.DAEMON + (size("pyspark.memory") or 0) + _off_heap(wishes.conf)
    wishes.conf[f"spark.{part}.memory"] = f"{heap}m"
    # Without the option, the gateway still checks that the heap fits.
    if option := wishes.memory_option(part):
        wishes.options[option] = f"{total} MiB"


def _off_heap(conf: Mapping[str, str]) -> int:
    if conf.get("spark.memory.offHeap.enabled", "").strip().lower() != "true":
        return 0
    try:
        return sizes.parse_mib(conf.get("spark.memory.offHeap.size", 0), bare_unit="b")
    except ValueError as error:
        raise GatewayRequestError(f"spec.sparkConf.spark.memory.offHeap.size {error}.") from None


def _cores(member: Section, name: str, text: str) -> float:
    if not (match := re.fullmatch(r"([0-9]{0,9}\.?[0-9]{1,9})\s*(m?)", text.lower())):
        member.refuse(name, f"takes cores such as 2 or 1200m, not {text!r:.80}")
    cores = float(match[1]) / (1000 if match[2] else 1)
    if not cores:
        member.refuse(name, "must be more than 0")
    return int(cores) if cores.is_integer() else cores
