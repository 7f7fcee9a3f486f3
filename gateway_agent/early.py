"""How a worker that was started beside its scheduler learns that scheduler's address."""

from __future__ import annotations

import random
import sys
import time
from collections.abc import MutableMapping
from pathlib import Path

from .requests import Gateway, Refused
from .ticket import link_of

EARLY_VARIABLE = "CLUSTER_GATEWAY_IS_EARLY"
PLACEHOLDER = "scheduler.invalid:0"
"""The launcher puts this where the address belongs."""
NO_ROUTE_STATUS = 75
"""A worker that exits with this is replaced by one that is given the address."""

_PATIENCE, _TIME_FOR_EACH_TRY = 10, 5
_LONGEST_PAUSE = 5


def with_scheduler(
    words: list[str], environment: MutableMapping[str, str], files: Path, member: str
) -> list[str]:
    """Wait for the address, add it to `environment`, and return `words` with it. May exit."""
    environment.pop(EARLY_VARIABLE, None)
    environment.update(variables := _ask(files, member) or _wait(files, member))
    host, port = (variables[f"CLUSTER_GATEWAY_SCHEDULER_{part}"] for part in ("HOST", "PORT"))
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return [word.replace(PLACEHOLDER, address) for word in words]


def _ask(files: Path, member: str) -> dict[str, str] | None:
    """The first question is answered at once, and so shows soon if a firewall is in between."""
    settings, path = link_of(files, member)
    settings["orphan_timeout"] = _PATIENCE
    gateway = Gateway(settings, "worker", path, _TIME_FOR_EACH_TRY)
    try:
        variables: dict[str, str] | None = gateway.call("GET", "/scheduler", b"")
    except Refused:
        raise
    except SystemExit as failure:
        print(failure, file=sys.stderr)
        sys.exit(NO_ROUTE_STATUS)
    return variables


def _wait(files: Path, member: str) -> dict[str, str]:
    settings, path = link_of(files, member)
    gateway, pause = Gateway(settings, "worker", path), 0.25
    while True:
        asked_at = time.monotonic()
        if variables := gateway.call("GET", "/scheduler?wait", b""):
            return dict(variables)
        # A gateway that holds too many requests of this user answers at once.
        pause = min(2 * pause, _LONGEST_PAUSE)
        time.sleep(max(0, asked_at + random.uniform(pause, 2 * pause) - time.monotonic()))
