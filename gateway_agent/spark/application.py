"""Settings for a Spark application: a job's driver, or the Connect server."""

from __future__ import annotations

import json
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..place import Place
from . import executors
from .installation import Spark
from .keys import Keys
from .pages import Pages


def environment_for(
    spark: Spark, place: Place, master: str, given: Mapping[str, str]
) -> dict[str, str]:
    fallbacks = {
        "spark.ui.port": 0,
        "spark.jars.ivy": place.scratch / "ivy",
        "spark.sql.warehouse.dir": place.scratch / "warehouse",
    }
    settings: dict[str, object] = {
        **given,
        **executors.marked(),
        "spark.master": f"spark://{master}",
        "spark.driver.host": place.host,
    }
    if hidden := given.get("spark.redaction.regex"):  # Event logs would have the cluster's secrets.
        settings["spark.redaction.regex"] = f"{hidden}|(?i)secret"
    if count := int(given.get("spark.driver.resource.gpu.amount", 0)):
        settings["spark.driver.resourcesFile"] = gpus_file(place, "spark.driver", count)
    return spark.environment("application", settings, fallbacks)


def prepare(place: Place, orders: dict[str, Any], environment: dict[str, str]) -> list[str]:
    """Complete a job's environment. Returns the command that goes before its script."""
    spark = Spark(place, _keys(place), environment)
    wanted = (orders["spark_version"] or spark.version).split(".")
    if wanted[0] != spark.version.split(".")[0]:
        sys.exit(f"The job is for Spark {orders['spark_version']}, but this is {spark.version}.")
    if wanted != spark.version.split(".")[: len(wanted)]:
        print(f"Note: the job names Spark {orders['spark_version']}, and this is {spark.version}.")
    environment.update(environment_for(spark, place, orders["scheduler"], orders["spark_conf"]))
    main_class = ["--class", orders["main_class"]] if orders["main_class"] else []
    return spark.command("spark-submit", *main_class)


def watch_executors(place: Place, orders: dict[str, Any]) -> executors.ExecutorWatch:
    """For a job's driver, which reaches the master's pages through the agent."""
    door = ssl.create_default_context(cafile=place.files / "ca.pem")
    door.check_hostname = False  # The cluster has a CA of its own.
    door.load_cert_chain(place.files / "cert.pem", place.files / "key.pem")
    return executors.ExecutorWatch(Pages(orders["dashboard"], _keys(place), door))


def _keys(place: Place) -> Keys:
    return Keys.of((place.files / "key.pem").read_text())


def gpus_file(place: Place, component: str, count: int) -> Path:
    """Backends show a member only its own GPUs, so they count from 0."""
    which = {"componentName": component, "resourceName": "gpu"}
    file = place.scratch / "gpus.json"
    file.write_text(json.dumps([{"id": which, "addresses": list(map(str, range(count)))}]))
    return file
