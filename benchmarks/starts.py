"""From asking for a cluster of two workers until its first result."""

import contextlib
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tests.rigs.accounts import open_to_all, run

from .gateways import OURS, THEIRS, Kind, running
from .software import FROM_WHEELS
from .tools import REPOSITORY, judge, show

AT_CREATE = {"n_workers": 2}
CUSTOM_COMMANDS = """
c.ClusterConfig.scheduler_cmd = ["env", "dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["env", "dask", "worker"]
"""
ACCOUNT = "gw-alice"
"""`tests/rigs/with-accounts` provides it."""

_PER_USER = """
import os
c.DaskGateway.backend_class = "local-per-user"
c.SimpleAuthenticator.allow_impersonation = True
c.LocalBackend.clusters_directory = os.environ["TEST_HOMES"] + "/members"
"""


class Way(NamedTuple):
    kind: Kind
    config: str = ""
    keywords: Mapping[str, Any] = {}
    user: str = "alice"


def first_results(ways: Mapping[str, Way], rounds: int) -> list[float]:
    """Show and return each way's median. They take turns, since the machine's speed drifts."""
    times: dict[str, list[float]] = {what: [] for what in ways}
    with contextlib.ExitStack() as stack:
        gateways = {
            w: stack.enter_context(running(way.kind, way.config)) for w, way in ways.items()
        }
        for what, way in [*ways.items()] * math.ceil(rounds / 2):
            times[what] += gateways[what].client("first_result", 2, way.keywords, user=way.user)
    return [show(what, values, "s") for what, values in times.items()]


def start(rounds: int) -> None:
    """new_cluster(), scale(2), first result"""
    ways = {
        "local": (Way(OURS), 12),
        "local, with cached software": (Way(OURS, FROM_WHEELS, {"software": ["joblib"]}), 7),
        "a custom command, workers at create": (Way(OURS, CUSTOM_COMMANDS, AT_CREATE), 2.2),
    }
    if "INSIDE_ACCOUNTS_NAMESPACE" in os.environ:
        run("mount", "-t", "tmpfs", "tmpfs", "/run")
        open_to_all(Path(sys.base_prefix), REPOSITORY)
        ways["local-per-user"] = Way(OURS, _PER_USER, user=ACCOUNT), 7
    else:
        print("  local-per-user is left out. It needs root: tests/rigs/with-accounts make bench")
    everything = {"dask-gateway": Way(THEIRS)} | {what: way for what, (way, _) in ways.items()}
    theirs, *ours = first_results(everything, rounds)
    for (what, (_, target)), seconds in zip(ways.items(), ours, strict=True):
        judge(f"{what}: times as fast", theirs / seconds, least=target)
