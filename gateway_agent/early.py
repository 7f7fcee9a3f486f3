"""How a worker that was started beside its scheduler learns that scheduler's address."""

from __future__ import annotations

import sys
import time
from collections.abc import MutableMapping
from pathlib import Path

from .requests import Gateway, Refused
from .ticket import own_link

EARLY_VARIABLE = "CLUSTER_GATEWAY_IS_EARLY"

# The launcher puts this where the address belongs.
_PLACEHOLDER = "scheduler.invalid:0"
# A worker that gives up is replaced by one that is given the address, and so needs no gateway.
_PATIENCE = 15
_ASK_AGAIN_AFTER = 0.5


def with_scheduler(
    words: list[str], environment: MutableMapping[str, str], files: Path
) -> list[str]:
    """Wait for the address, add it to `environment`, and return `words` with it. May exit."""
    if not environment.pop(EARLY_VARIABLE, None):
        return words
    environment.update(variables := _wait_for_variables(files))
    host, port = (variables[f"CLUSTER_GATEWAY_SCHEDULER_{part}"] for part in ("HOST", "PORT"))
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return [word.replace(_PLACEHOLDER, address) for word in words]


def _wait_for_variables(files: Path) -> dict[str, str]:
    settings, path = own_link(files)
    settings["orphan_timeout"] = _PATIENCE
    gateway = Gateway(settings, "worker", path)
    try:
        while not (variables := gateway.call("GET", "/scheduler", b"")):
            time.sleep(_ASK_AGAIN_AFTER)
    except Refused:
        raise
    except SystemExit as failure:
        sys.exit(f"{failure} If a firewall is in between, an admin can turn parallel_start off.")
    return dict(variables)
