"""Translates a SparkApplication manifest into the request that submits a job."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gateway_agent.spark import sizes
from gateway_agent.spark.installation import RESERVED

from ..._engines import SparkEngine
from ..._errors import GatewayRequestError, GatewayWarning
from ..uploads import Uploads
from .document import Section, load
from .members import Translation, environment_of, translate_gpus, translate_member
from .pods import security_contexts, translate_placement

# Why each of these fields is skipped. They change no result, so that needs only a warning.
_HARMLESS_FIELDS = {
    r"metadata\..*|status": "A job is no Kubernetes object.",
    r"spec\.(driver|executor)\.(labels|annotations)|spec\.driver\.service(Labels|Annotations)"
    r"|spec\.sparkConf\.spark\.kubernetes\.(driver(\.service)?|executor)\.(label|annotation)\..*": (
        "Only an admin sets labels and annotations."
    ),
    r"spec\.(timeToLiveSeconds|(successful|failed)RunHistoryLimit)": (
        "The gateway keeps an ended job for as long as its admin has set."
    ),
    r"spec\.timestampPrecision": "Each job is named after its tick.",
    r"spec\.sparkConf\.log4j2?\..*": "Spark ignores it too, and reads log4j2.properties.",
}
# Why each of these fields cannot be honoured, and what to do instead.
_IMPOSSIBLE_FIELDS = {
    r"spec\.batchScheduler(Options)?|spec\.(driver|executor)\.schedulerName": (
        "The gateway starts each pod alone, with the Kubernetes scheduler that its admin has "
        "chosen. It makes no pod groups, so it cannot have them scheduled together."
    ),
    r"spec\.(driver|executor)\.template": (
        "Only an admin shapes whole pods. Use the fields beside it: env, volumeMounts, "
        "nodeSelector, tolerations, serviceAccount and securityContext."
    ),
    r"spec\.(driver|executor)\.(envFrom|envSecretKeyRefs|secrets|env\[\d+\]\.valueFrom)": (
        "Pods take nothing from other objects by this field, since other users' keys are among "
        "those. Write the value out, or mount a volume that your admin allows."
    ),
    r"spec\.(driver|executor)\.affinity": "Only an admin sets it. Use nodeSelector.",
    r"spec\.monitoring": (
        "The gateway sets up no exporter, and opens no port for one. "
        "Push metrics instead, with a sink in the spark.metrics.conf.* settings."
    ),
}
_API_VERSION = "sparkoperator.k8s.io/v1beta2"
_OVERLAPS = {"Allow": "allow", "Forbid": "skip", "Replace": "replace"}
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
    """Return the job's request, with a `schedule` if the manifest has one.

    `fields` are the gateway's options. The manifest's paths start beside `path`.
    """
    root, others = load(path)
    if (root.text("apiVersion") or root.require("apiVersion")).lower() != _API_VERSION:
        root.refuse("apiVersion", f"must be {_API_VERSION}")
    kind = (root.text("kind") or root.require("kind")).lower()
    if kind not in ("sparkapplication", "scheduledsparkapplication"):
        root.refuse("kind", "must be SparkApplication or ScheduledSparkApplication")
    spec, name, uploads = (
        root.section("spec"),
        root.section("metadata").text("name"),
        Uploads(path.parent),
    )
    identity: dict[str, Any] = {"id": name}
    if kind == "scheduledsparkapplication":
        identity, spec = {"schedule": _schedule(spec, name)}, spec.section("template")
    translation = Translation(
        {f["field"]: f for f in fields}, has_own_cluster, spec.pairs("sparkConf")
    )
    kind = spec.choice("type", "Scala", "Java", "Python", "R")
    if kind == "R":
        spec.refuse("type", "is R, and R jobs are not supported")
    members = {role: spec.section(role) for role in ("driver", "executor")}
    request = {
        **identity,
        "engine": "spark",
        **_program(spec, translation, uploads),
        **_members(spec, members, translation, kind),
        **_retries(spec.section("restartPolicy"), translation),
    }
    if expected := security_contexts(translation, members, is_strict):
        request["engine_arguments"] = {"expected_security_contexts": expected}
    _remove_reserved(translation)
    for name, hint in root.unread():
        why = _reason(name, _IMPOSSIBLE_FIELDS)
        translation.unsupported[name] = why or f"It is not supported.{hint}"
    translation.harmless |= dict.fromkeys(
        others, "The gateway does not create it, so it must exist already if the job needs it."
    )
    _report_skipped(path.name, translation, is_strict)
    request |= {"options": translation.options, **uploads.request()}
    request |= SparkEngine.job_fields(translation.conf, uploads.urls)
    return {name: value for name, value in request.items() if value is not None}


def _schedule(spec: Section, name: str | None) -> dict[str, Any]:
    """Return the fields that a schedule has beside those of its job."""
    return {
        "name": name,
        "cron": spec.text("schedule") or spec.require("schedule"),
        "timezone": spec.text("timeZone"),
        "overlap": _OVERLAPS[spec.choice("concurrencyPolicy", *_OVERLAPS)],
        "paused": spec.flag("suspend"),
    }


def _program(spec: Section, translation: Translation, uploads: Uploads) -> dict[str, Any]:
    spec.choice("mode", "cluster", "client")  # Either way, the driver runs on the backend.
    if (python := spec.text("pythonVersion")) not in (None, "3"):
        translation.unsupported[spec.path("pythonVersion")] = (
            f"Spark 4 runs Python 3, not {python!r:.20}."
        )
    main = spec.text("mainApplicationFile") or spec.require("mainApplicationFile")
    if main.lower().endswith(".r"):
        spec.refuse("mainApplicationFile", "is in R, and R jobs are not supported")
    deps = spec.section("deps")
    for name, setting in _LISTS.items():
        if values := deps.texts(name):
            translation.conf[setting] = ",".join(
                filter(None, [translation.conf.get(setting), *values])
            )
    translation.conf |= {
        f"spark.hadoop.{k}": value for k, value in spec.pairs("hadoopConf").items()
    }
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
        if "no file" not in str(error):
            raise
        hint = "Write local:///path for one that the members have."
        raise GatewayRequestError(f"{error} {hint}") from None


def _members(
    spec: Section, members: Mapping[str, Section], translation: Translation, kind: str
) -> dict[str, Any]:
    image = spec.text("image")
    translation.choose(spec.path("image"), None, "image", image)
    policy = spec.text("imagePullPolicy")
    translation.choose(spec.path("imagePullPolicy"), None, "image_pull_policy", policy)
    translation.choose(spec.path("volumes"), None, "volumes", spec.objects("volumes", "name"))
    usual = sizes.PYTHON_OVERHEAD if kind == "Python" else sizes.JVM_OVERHEAD
    factor = spec.fraction("memoryOverheadFactor")
    for role, member in members.items():
        own = translation.settings().fraction(f"spark.{role}.memoryOverheadFactor")
        translate_member(
            translation, role, member, next(f for f in (own, factor, usual) if f is not None)
        )
        if factor is not None:
            translation.need_memory(spec.path("memoryOverheadFactor"), role)
    translation.exempt_driver("image", image)
    translation.exempt_driver("service_account", None)
    translation.exempt_driver("volume_mounts", {})
    translate_gpus(translation, members)
    translate_placement(translation, spec, members)
    for name, value in environment_of(translation, members["executor"]).items():
        translation.conf[f"spark.executorEnv.{name}"] = value
    counts = _counts(spec.section("dynamicAllocation"), members["executor"], translation)
    if not translation.has_own_cluster:
        most = counts.get("max_workers") or counts["workers"]
        translation.conf.setdefault(
            "spark.cores.max", str(most * int(translation.conf["spark.executor.cores"]))
        )
        counts = {}
    return {"environment": environment_of(translation, members["driver"]), **counts}


def _counts(dynamic: Section, executor: Section, translation: Translation) -> dict[str, int]:
    """Return the request's numbers of workers. Each executor has a worker of its own."""
    prefix = "spark.dynamicAllocation."
    given = {
        "enabled": dynamic.flag("enabled"),
        "initialExecutors": dynamic.count("initialExecutors"),
        "minExecutors": dynamic.count("minExecutors"),
        "maxExecutors": dynamic.count("maxExecutors"),
        "shuffleTracking.enabled": dynamic.flag("shuffleTrackingEnabled"),
        "shuffleTracking.timeout": dynamic.count("shuffleTrackingTimeout"),
    }
    translation.conf |= {prefix + k: str(v).lower() for k, v in given.items() if v is not None}
    settings = translation.settings()
    instances = executor.count("instances", settings.count("spark.executor.instances"))
    translation.conf.pop("spark.executor.instances", None)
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
    translation.conf[f"{prefix}initialExecutors"] = str(first)
    return {"workers": least, "max_workers": most}


def _retries(policy: Section, translation: Translation) -> dict[str, Any]:
    kind = policy.choice("type", "Never", "OnFailure", "Always")
    if kind == "Always":
        translation.unsupported[policy.path("type")] = "A job that is done is never run again."
    given = {name: policy.count(name) for name in _RETRIES}
    if kind != "Never":
        return {_RETRIES[name]: count for name, count in given.items()}
    for name in filter(given.get, given):
        translation.unsupported[policy.path(name)] = "It needs type: OnFailure."
    return {}


def _remove_reserved(translation: Translation) -> None:
    if translation.conf.pop("spark.local.dir", None):
        translation.harmless["spec.sparkConf.spark.local.dir"] = (
            "Spark uses the mounts named spark-local-dir-*, or else the member's scratch directory."
        )
    for name in list(translation.conf):
        if RESERVED.fullmatch(name):
            why = "The gateway places and secures Spark itself."
        elif not name.startswith("spark."):
            why = "Spark's settings start with 'spark.'."
        else:
            continue
        del translation.conf[name]
        translation.unsupported[f"spec.sparkConf.{name}"] = why


def _reason(path: str, by_pattern: Mapping[str, str]) -> str | None:
    path = re.sub(r"^spec\.template\.", "spec.", path)  # A schedule's template is a job's spec.
    return next((why for pattern, why in by_pattern.items() if re.fullmatch(pattern, path)), None)


def _report_skipped(file: str, translation: Translation, is_strict: bool) -> None:
    harmless = translation.harmless | {
        path: why for path in translation.unsupported if (why := _reason(path, _HARMLESS_FIELDS))
    }
    serious = [
        f"\n  {path}: {why}"
        for path, why in translation.unsupported.items()
        if path not in harmless
    ]
    if serious and is_strict:
        raise GatewayRequestError(
            f"These fields of {file} cannot be honoured:{''.join(serious)}\n"
            "Remove them, or go on without them by --lenient (in Python, lenient=True)."
        )
    for path, why in (translation.unsupported | harmless).items():
        warnings.warn(f"{path} is left out. {why}", GatewayWarning, stacklevel=1)
