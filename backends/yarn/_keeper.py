"""Runs one member in its container, on the cluster's Python. It travels inside the start script.

YARN ends only a container's process group, and skein does not pass on exit statuses. So this ends
all that the member started, and writes the status as the log's last line. It also bounds the log.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import traceback
import urllib.request
from pathlib import Path
from typing import Any

from .._log_file import Collector

EXIT_LINE = "cluster-gateway: exit status"
ENVIRONMENT_VARIABLE = "CLUSTER_GATEWAY_ENCODED_ENVIRONMENT"
_PR_SET_CHILD_SUBREAPER = 36


def main(order: dict[str, Any]) -> None:
    with contextlib.ExitStack() as stack:
        # The container has a log directory on each of the node's disks, and the log is in one.
        for directory in os.environ["LOG_DIRS"].split(","):
            if (log := Path(directory, order["log"])).is_file():
                stack.callback(Collector.take_over(log, order["log_limit"]).finish)
        try:
            status = _keep(order)
        except Exception:
            traceback.print_exc()  # After `finish`, nobody would read it.
            status = 1
        print(EXIT_LINE, status, flush=True)
    sys.exit(status if status >= 0 else 128 - status)


def _keep(order: dict[str, Any]) -> int:
    directory = Path("cluster-gateway").absolute()
    directory.mkdir(0o700)
    for name, content in order["files"].items():
        (directory / name).write_bytes(base64.b64decode(content))
    told = os.environ
    # Encoded, because YARN would let the shell expand the values.
    environment = {**told, **json.loads(base64.b64decode(told[ENVIRONMENT_VARIABLE]))}
    memory_mb, cores = _granted()
    environment.update(
        PATH=os.pathsep.join([str(Path(sys.executable).parent), told.get("PATH", os.defpath)]),
        CLUSTER_GATEWAY_HOST=told["NM_HOST"],
        CLUSTER_GATEWAY_SCRATCH=str(Path.cwd()),
        CLUSTER_GATEWAY_MEMORY=str(memory_mb * 2**20),
        CLUSTER_GATEWAY_CORES=str(cores),
    )
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # SIGKILL follows within a quarter of a second, so there is no time to be gentle.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return subprocess.call(
            [sys.executable, directory / order["script"]],
            stdin=subprocess.DEVNULL,
            env={
                name.encode(): text.encode(errors="surrogateescape")
                for name, text in environment.items()
            },
        )
    finally:
        _kill_descendants()


def _granted() -> tuple[int, int]:
    """Memory in MiB, and cores. skein passes on the request, which YARN may have rounded up."""
    told = os.environ
    memory_mb, cores = int(told["SKEIN_RESOURCE_MEMORY"]), int(told["SKEIN_RESOURCE_VCORES"])
    node = f"http://{told['NM_HOST']}:{told['NM_HTTP_PORT']}/ws/v1/node"
    url = f"{node}/containers/{told['CONTAINER_ID']}?user.name={told['USER']}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Accept", "application/json")]
    with contextlib.suppress(Exception), opener.open(url, timeout=3) as reply:
        container = json.load(reply)["container"]
        # A YARN that schedules by memory alone grants one core, whatever was asked for.
        return container["totalMemoryNeededMB"], max(container["totalVCoresNeeded"], cores)
    return memory_mb, cores


def _kill_descendants() -> None:
    """As each child dies, its own children become ours."""
    with contextlib.suppress(ChildProcessError):
        while True:
            for stat in Path("/proc").glob("[0-9]*/stat"):
                with contextlib.suppress(OSError, IndexError):
                    if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(stat.parent.name), signal.SIGKILL)
            os.wait()
