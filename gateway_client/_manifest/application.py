from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gateway_agent.spark import sizes

from .._errors import GatewayRequestError, GatewayWarning
from .._uploads import Uploads
from .document import Section, load
from .members import Wishes, environment_of, take_gpus, take_member

# They change nothing about what runs, so they are worth a warning and no more.
_REMARKS = re.compile(r"metadata\..*|status|spec\.(driver|executor)\.(labels|annotations)")
_LISTS = {
    "packages": "spark.jars.packages",
    "excludePackages": "spark.jars.excludes",
    "repositories": "spark.jars.repositories",
}


def manifest_request(
    path: Path, fields: Iterable[Mapping[str, Any]], *, has_own_cluster: bool, is_strict: bool
) -> dict[str, Any]:
    """`fields` are the gateway's options. Files are looked for beside the manifest."""
    root = load(path)
    for name, value in (
        ("apiVersion", "sparkoperator.k8s.io/v1beta2"),
        ("kind", "SparkApplication"),
    ):
        if (root.text(name) or "").lower() != value.lower():
            root.refuse(name, f"must be {value}")
    spec, uploads = root.section("spec"), Uploads(path.parent)
    wishes = Wishes(
        {f["field"]: f["spec"] for f in fields}, has_own_cluster, spec.pairs("sparkConf")
    )
    kind = spec.choice("type", "Scala", "Java", "Python", "R")
    if kind == "R":
        spec.refuse("type", "is R, and R jobs are not supported")
    request = {
        "id": root.section("metadata").text("name"),
        "engine": "spark",
        **_program(spec, wishes, uploads),
        **_members(spec, wishes, _overhead_factor(spec, kind)),
        **_retries(spec.section("restartPolicy"), wishes),
    }
    for name in [
        name for name in wishes.conf if name.startswith(("spark.kubernetes.", "spark.yarn."))
    ]:
        del wishes.conf[name]
        wishes.unmet[f"spec.sparkConf.{name}"] = "The gateway, not Spark, places the members."
    unread = {name: f"It is not supported.{hint}" for name, hint in root.unread()}
    _name_unmet(path.name, wishes.unmet | unread, is_strict)
    request |= {"options": wishes.options, **uploads.request(wishes.conf)}
    return {name: value for name, value in request.items() if value is not None}


def _program(spec: Section, wishes: Wishes, uploads: Uploads) -> dict[str, Any]:
    spec.choice("mode", "cluster", "client")  # Either way, the driver runs on the backend.
    if (python := spec.text("pythonVersion")) not in (None, "3"):
        wishes.unmet[spec.path("pythonVersion")] = f"Spark 4 runs Python 3, not {python!r:.20}."
    main = spec.text("mainApplicationFile") or spec.refuse("mainApplicationFile", "is required")
    deps = spec.section("deps")
    for name, setting in _LISTS.items():
        if values := deps.texts(name):
            wishes.conf[setting] = ",".join(filter(None, [wishes.conf.get(setting), *values]))
    wishes.conf |= {f"spark.hadoop.{k}": value for k, value in spec.pairs("hadoopConf").items()}
    try:
        uploads.add_data(map(str.strip, deps.texts("files")))
        return {
            "script": uploads.add_file(main),
            "jars": uploads.add_each(map(str.strip, deps.texts("jars"))),
            "py_files": uploads.add_each(map(str.strip, deps.texts("pyFiles"))),
            "main_class": spec.text("mainClass"),
            "arguments": spec.texts("arguments"),
            "spark_version": spec.text("sparkVersion"),
        }
    except GatewayRequestError as error:
        hint = " Write local:///path for one that the members have." * ("no file" in str(error))
        raise GatewayRequestError(f"{error}{hint}") from None


def _members(spec: Section, wishes: Wishes, factor: float) -> dict[str, Any]:
    members = {part: spec.section(part) for part in ("driver", "executor")}
    for name, option in (("image", "image"), ("imagePullPolicy", "image_pull_policy")):
        wishes.choose(spec.path(name), None, option, spec.text(name))
    wishes.choose(spec.path("volumes"), None, "volumes", spec.objects("volumes", "name"))
    for part, member in members.items():
        take_member(wishes, part, member, factor)
    if "volume_mounts" in wishes.options:
        wishes.options.setdefault("driver_volume_mounts", {})
    take_gpus(wishes, members)
    for name, value in environment_of(members["executor"]).items():
        wishes.conf[f"spark.executorEnv.{name}"] = value
    counts = _counts(spec.section("dynamicAllocation"), members["executor"], wishes.conf)
    if not wishes.has_own_cluster:
        most = counts.get("max_workers") or counts["workers"]
        wishes.conf.setdefault(
            "spark.cores.max", str(most * int(wishes.conf["spark.executor.cores"]))
        )
        counts = {}
    return {"environment": environment_of(members["driver"]), **counts}


def _counts(dynamic: Section, executor: Section, conf: dict[str, str]) -> dict[str, int]:
    """Each executor has a worker of its own."""
    for name in ("enabled", "initialExecutors", "minExecutors", "maxExecutors"):
        if (value := dynamic.text(name)) is not None:
            conf[f"spark.dynamicAllocation.{name}"] = value
    settings = Section(conf, "spec.sparkConf.")
    instances = executor.count("instances", settings.count("spark.executor.instances", 1))
    conf.pop("spark.executor.instances", None)
    if settings.choice("spark.dynamicAllocation.enabled", "false", "true") == "false":
        return {"workers": instances or executor.refuse("instances", "must be at least 1")}
    most = settings.count("spark.dynamicAllocation.maxExecutors")
    least = settings.count("spark.dynamicAllocation.minExecutors") or 0
    return {"workers": least, "max_workers": most or dynamic.refuse("maxExecutors", "is required")}


def _overhead_factor(spec: Section, kind: str) -> float:
    if (text := spec.text("memoryOverheadFactor")) is None:
        return sizes.PYTHON_OVERHEAD if kind == "Python" else sizes.JVM_OVERHEAD
    if not re.fullmatch(r"[0-9]?\.?[0-9]{1,9}", text):
        spec.refuse("memoryOverheadFactor", f"takes a number such as 0.1, not {text!r:.80}")
    return float(text)


def _retries(policy: Section, wishes: Wishes) -> dict[str, Any]:
    kind = policy.choice("type", "Never", "OnFailure", "Always")
    if kind == "Always":
        wishes.unmet[policy.path("type")] = "A job that is done is never run again."
    given = {
        "retries": policy.count("onFailureRetries"),
        "retry_interval": policy.count("onFailureRetryInterval"),
        "submit_retries": policy.count("onSubmissionFailureRetries"),
        "submit_retry_interval": policy.count("onSubmissionFailureRetryInterval"),
    }
    return {} if kind == "Never" else given


def _name_unmet(file: str, unmet: Mapping[str, str], is_strict: bool) -> None:
    serious = [f"\n  {path}: {why}" for path, why in unmet.items() if not _REMARKS.fullmatch(path)]
    if serious and is_strict:
        raise GatewayRequestError(
            f"These fields of {file} cannot be honoured:{''.join(serious)}\n"
            "Remove them, or go on without them by --lenient (in Python, lenient=True)."
        )
    for path, why in unmet.items():
        warnings.warn(f"{path} is left out. {why}", GatewayWarning, stacklevel=1)
