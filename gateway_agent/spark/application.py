"""Settings for a Spark application: a job's driver, or the Connect server."""

from __future__ import annotations

import json
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..member import MemberContext
from . import executors
from .installation import Spark
from .keys import Keys
from .pages import Pages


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


def prepare(
    member: MemberContext, orders: dict[str, Any], environment: dict[str, str]
) -> list[str]:
    """Complete a job's environment. Returns the command that goes before its script."""
    spark = Spark(member, _keys(member), environment)
    wanted = (orders["spark_version"] or spark.version).split(".")
    if wanted[0] != spark.version.split(".")[0]:
        sys.exit(f"The job is for Spark {orders['spark_version']}, but this is {spark.version}.")
    if wanted != spark.version.split(".")[: len(wanted)]:
        print(f"Note: the job names Spark {orders['spark_version']}, and this is {spark.version}.")
    environment.update(environment_for(spark, member, orders["scheduler"], orders["spark_conf"]))
    main_class = ["--class", orders["main_class"]] if orders["main_class"] else []
    return spark.command("spark-submit", *main_class)


def watch_executors(member: MemberContext, orders: dict[str, Any]) -> executors.ExecutorWatch:
    """For a job's driver, which reaches the master's pages through the agent."""
    ssl_context = ssl.create_default_context(cafile=member.files / "ca.pem")
    ssl_context.check_hostname = False  # The cluster has a CA of its own.
    ssl_context.load_cert_chain(member.files / "cert.pem", member.files / "key.pem")
    return executors.ExecutorWatch(Pages(orders["dashboard"], _keys(member), ssl_context))


def _keys(member: MemberContext) -> Keys:
    return Keys.of((member.files / "key.pem").read_text())


def gpus_file(member: MemberContext, component: str, count: int) -> Path:
    """Backends show a member only its own GPUs, so they count from 0."""
    which = {"componentName": component, "resourceName": "gpu"}
    file = member.scratch / "gpus.json"
    file.write_text(json.dumps([{"id": which, "addresses": list(map(str, range(count)))}]))
    return file
