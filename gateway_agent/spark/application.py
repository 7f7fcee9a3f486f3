"""Settings for a Spark application: a job's driver, or the Connect server."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from ..member import MemberContext
from . import executors
from .installation import Spark


def environment_for(
    spark: Spark, member: MemberContext, master: str, given: Mapping[str, str]
) -> dict[str, str]:
    fallbacks = {
        "spark.ui.port": 0,
        "spark.jars.ivy": member.scratch / "ivy",
        "spark.sql.warehouse.dir": member.scratch / "warehouse",
    }
    settings: dict[str, object] = {
        **given,
        **executors.marked(),
        "spark.master": f"spark://{master}",
        "spark.driver.host": member.host,
    }
    if hidden := given.get("spark.redaction.regex"):  # Event logs would have the cluster's secrets.
        settings["spark.redaction.regex"] = f"{hidden}|(?i)secret"
    if count := int(given.get("spark.driver.resource.gpu.amount", 0)):
        settings["spark.driver.resourcesFile"] = gpus_file(member, "spark.driver", count)
    return spark.environment("application", settings, fallbacks)


def gpus_file(member: MemberContext, component: str, count: int) -> Path:
    """Write the file that lists a member's GPUs. It sees only its own, so they count from 0."""
    which = {"componentName": component, "resourceName": "gpu"}
    file = member.scratch / "gpus.json"
    file.write_text(json.dumps([{"id": which, "addresses": list(map(str, range(count)))}]))
    return file
