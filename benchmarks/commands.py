"""How quickly the `gateway` command answers."""

import subprocess
import time
from pathlib import Path

from .gateways import FIRST_RELEASE, OURS, first_release, running
from .tools import judge, settle, show


def commands(rounds: int) -> None:
    """The command line, with one cluster to list"""
    ways: dict[str, list[str | Path]] = {
        "python -c ''": [OURS.bin / "python", "-c", ""],
        "gateway --help": [OURS.bin / "gateway", "--help"],
        "gateway list": [OURS.bin / "gateway", "list"],
        f"gateway list, {FIRST_RELEASE}": [first_release().bin / "gateway", "list"],
    }
    times: dict[str, list[float]] = {what: [] for what in ways}
    with running(OURS) as gateway:
        name = gateway.call("POST", "/api/v1/clusters/", {})["name"]
        gateway.call("GET", f"/api/v1/clusters/{name}?wait")
        environment = gateway.environment | {"USER": "alice", "LOGNAME": "alice"}
        settle()
        # In turn, since the machine's speed drifts.
        for what, command in [*ways.items()] * 2 * rounds:
            began = time.perf_counter()
            output = subprocess.check_output(command, env=environment, text=True)
            times[what].append(time.perf_counter() - began)
            assert name in output or "list" not in what, output
    *_, ours, before = (show(what, values, "s") for what, values in times.items())
    judge(f"gateway list, share of {FIRST_RELEASE}'s time", ours / before, most=0.5)
