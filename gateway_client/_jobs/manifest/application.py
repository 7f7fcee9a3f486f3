from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gateway_agent.spark import sizes
from gateway_agent.spark.installation import RESERVED

from ..._errors import GatewayRequestError, GatewayWarning
from ..uploads import Uploads
from .document import Section, load
from .members import Wishes, environment_of, take_gpus, take_member

# They change nothing about what runs, so they are worth a warning and no more.
_REMARKS = re.compile(r"metadata\..*|status|spec\.(driver|executor)\.(labels|annotations)")
_RETRIES = {
    "onFailureRetries": "retries",
    "onFailureRetryInterval": "retry_interval",
    "onSubmissionFailureRetries": "submit_retries",
    "onSubmissionFailureRetryInterval": "submit_retry_interval",
}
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
        if (root.text(name) or root.require(name)).lower() != value.lower():
            root.refuse(name, f"must be {value}")
    spec, uploads = root.section("spec"), Uploads(path.parent)
    wishes = Wishes({f["field"]: f for f in fields}, has_own_cluster, spec.pairs("sparkConf"))
    kind = spec.choice("type", "Scala", "Java", "Python", "R")
    if kind == "R":
        spec.refuse("type", "is R, and R jobs are not supported")
    request = {
        "id": root.section("metadata").text("name"),
        "engine": "spark",
        **_program(spec, wishes, uploads),
        **_members(spec, wishes, kind),
        **_retries(spec.section("restartPolicy"), wishes),
    }
    _remove_reserved(wishes)
    unread = {name: f"It is not supported.{hint}" for name, hint in root.unread()}
    _name_unmet(path.name, wishes.unmet | unread, is_strict)
    request |= {"options": wishes.options, **uploads.request(wishes.conf)}
    return {name: value for name, value in request.items() if value is not None}


def _program(spec: Section, wishes: Wishes, uploads: Uploads) -> dict[str, Any]:
    spec.choice("mode", "cluster", "client")  # Either way, the driver runs on the backend.
    if (python := spec.text("pythonVersion")) not in (None, "3"):
        wishes.unmet[spec.path("pythonVersion")] = f"Spark 4 runs Python 3, not {python!r:.20}."
    main = spec.text("mainApplicationFile") or spec.require("mainApplicationFile")
    if main.lower().endswith(".r"):
        spec.refuse("mainApplicationFile", "is in R, and R jobs are not supported")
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


def _members(spec: Section, wishes: Wishes, kind: str) -> dict[str, Any]:
    members = {part: spec.section(part) for part in ("driver", "executor")}
    image = spec.text("image")
    wishes.choose(spec.path("image"), None, "image", image)
    policy = spec.text("imagePullPolicy")
    wishes.choose(spec.path("imagePullPolicy"), None, "image_pull_policy", policy)
    wishes.choose(spec.path("volumes"), None, "volumes", spec.objects("volumes", "name"))
    usual = sizes.PYTHON_OVERHEAD if kind == "Python" else sizes.JVM_OVERHEAD
    factor = spec.fraction("memoryOverheadFactor")
    for part, member in members.items():
        own = wishes.settings().fraction(f"spark.{part}.memoryOverheadFactor")
        take_member(wishes, part, member, next(f for f in (own, factor, usual) if f is not None))
        if factor is not None:
            wishes.need_memory(spec.path("memoryOverheadFactor"), part)
    wishes.spare_driver("image", image)
    wishes.spare_driver("service_account", None)
    wishes.spare_driver("volume_mounts", {})
    take_gpus(wishes, members)
    for name, value in environment_of(wishes, members["executor"]).items():
        wishes.conf[f"spark.executorEnv.{name}"] = value
    counts = _counts(spec.section("dynamicAllocation"), members["executor"], wishes)
    if not wishes.has_own_cluster:
        most = counts.get("max_workers") or counts["workers"]
        wishes.conf.setdefault(
            "spark.cores.max", str(most * int(wishes.conf["spark.executor.cores"]))
        )
        counts = {}
    return {"environment": environment_of(wishes, members["driver"]), **counts}


def _counts(dynamic: Section, executor: Section, wishes: Wishes) -> dict[str, int]:
    """Each executor has a worker of its own."""
    prefix = "spark.dynamicAllocation."
    given = {
        "enabled": dynamic.flag("enabled"),
        "initialExecutors": dynamic.count("initialExecutors"),
        "minExecutors": dynamic.count("minExecutors"),
        "maxExecutors": dynamic.count("maxExecutors"),
        "shuffleTracking.enabled": dynamic.flag("shuffleTrackingEnabled"),
        "shuffleTracking.timeout": dynamic.count("shuffleTrackingTimeout"),
    }
    wishes.conf |= {prefix + k: str(v).lower() for k, v in given.items() if v is not None}
    settings = wishes.settings()
    instances = executor.count("instances", settings.count("spark.executor.instances"))
    wishes.conf.pop("spark.executor.instances", None)
    if not settings.flag(f"{prefix}enabled"):
        if instances == 0:
            executor.refuse("instances", "must be at least 1")
        return {"workers": instances or 1}
    if (most := settings.count(f"{prefix}maxExecutors")) is None:
        dynamic.require("maxExecutors")
    least = settings.count(f"{prefix}minExecutors") or 0
    first = max(instances or 0, settings.count(f"{prefix}initialExecutors") or 0, least)
    if most < max(first, 1):
        dynamic.refuse("maxExecutors", f"must be at least {max(first, 1)}")
    wishes.conf[f"{prefix}initialExecutors"] = str(first)
    return {"workers": least, "max_workers": most}


def _retries(policy: Section, wishes: Wishes) -> dict[str, Any]:
    kind = policy.choice("type", "Never", "OnFailure", "Always")
    if kind == "Always":
        wishes.unmet[policy.path("type")] = "A job that is done is never run again."
    given = {name: policy.count(name) for name in _RETRIES}
    if kind != "Never":
        return {_RETRIES[name]: count for name, count in given.items()}
    for name in filter(given.get, given):
        wishes.unmet[policy.path(name)] = "It needs type: OnFailure."
    return {}


def _remove_reserved(wishes: Wishes) -> None:
    for name in list(wishes.conf):
        if RESERVED.fullmatch(name):
            why = "The gateway places and secures Spark itself."
        elif not name.startswith("spark."):
            why = "Spark's settings start with 'spark.'."
        else:
            continue
        del wishes.conf[name]
        wishes.unmet[f"spec.sparkConf.{name}"] = why


def _name_unmet(file: str, unmet: Mapping[str, str], is_strict: bool) -> None:
    serious = [f"\n  {path}: {why}" for path, why in unmet.items() if not _REMARKS.fullmatch(path)]
    if serious and is_strict:
        raise GatewayRequestError(
            f"These fields of {file} cannot be honoured:{''.join(serious)}\n"
            "Remove them, or go on without them by --lenient (in Python, lenient=True)."
        )
    for path, why in unmet.items():
        warnings.warn(f"{path} is left out. {why}", GatewayWarning, stacklevel=1)
