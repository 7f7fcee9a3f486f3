"""The keeper of a member in a YARN container. It travels inside the container's start script.

It has no directory that the gateway could read, and skein does not pass on exit statuses. So it
writes the member's files itself, and the exit status as the log's last line.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import signal
import sys
import urllib.request
from pathlib import Path
from typing import Any

from .._node.log_writer import Collector
from .._node.supervisor import Supervisor, shell_status, start_script

EXIT_LINE = "cluster-gateway: exit status"
ENVIRONMENT_VARIABLE = "CLUSTER_GATEWAY_ENCODED_ENVIRONMENT"
MARKER_PREFIX = "member."
"""An empty file beside the log has this and the member's name, and is aggregated with it."""


def main(spec: dict[str, Any]) -> None:
    # These are encoded, because YARN would let the shell expand the values.
    given = json.loads(base64.b64decode(os.environ[ENVIRONMENT_VARIABLE]))
    with contextlib.ExitStack() as cleanup:
        # The container has a log directory on each of the node's disks, and the log is in one.
        for directory in os.environ["LOG_DIRS"].split(","):
            if (log := Path(directory, spec["log"])).is_file():
                cleanup.callback(Collector.take_over(log, spec["log_limit"]).finish)
                with contextlib.suppress(OSError, KeyError):
                    log.with_name(MARKER_PREFIX + given["CLUSTER_GATEWAY_MEMBER"]).touch()
        # YARN's SIGKILL follows its SIGTERM within a quarter of a second.
        supervisor = Supervisor(grace=0)
        status = supervisor.run(lambda: _start(spec, given))
        if supervisor.is_told_to_stop:
            status = -signal.SIGTERM  # No exit line is written, since YARN can say why.
        else:
            print(EXIT_LINE, status, flush=True)
    sys.exit(shell_status(status))


def _start(spec: dict[str, Any], given: dict[str, str]) -> int:
    files = Path("cluster-gateway").absolute()
    files.mkdir(0o700)
    for name, content in spec["files"].items():
        (files / name).touch(0o600)
        (files / name).write_bytes(base64.b64decode(content))
    memory_mb, cores = _granted()
    variables = {
        **given,
        "CLUSTER_GATEWAY_HOST": os.environ["NM_HOST"],
        "CLUSTER_GATEWAY_SCRATCH": str(Path.cwd()),
        "CLUSTER_GATEWAY_MEMORY": str(memory_mb * 2**20),
        "CLUSTER_GATEWAY_CORES": str(cores),
    }
    return start_script(files / spec["script"], variables)


def _granted() -> tuple[int, int]:
    """Return MiB and cores. skein passes on only the request, which YARN may have rounded up."""
    environ = os.environ
    memory_mb, cores = int(environ["SKEIN_RESOURCE_MEMORY"]), int(environ["SKEIN_RESOURCE_VCORES"])
    node = f"http://{environ['NM_HOST']}:{environ['NM_HTTP_PORT']}/ws/v1/node"
    url = f"{node}/containers/{environ['CONTAINER_ID']}?user.name={environ['USER']}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Accept", "application/json")]
    with contextlib.suppress(Exception), opener.open(url, timeout=3) as reply:
        container = json.load(reply)["container"]
        # A YARN that schedules by memory alone grants one core, whatever was asked for.
        return container["totalMemoryNeededMB"], max(container["totalVCoresNeeded"], cores)
    return memory_mb, cores
