"""The keeper of a member that a batch queue or an SSH host runs. It lies in the member's directory.

It is stopped by a signal, since that is all that a queue can send. It also finds out what only the
node knows: the member's address and its scratch directory.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

from .._node.directory import MemberDirectory
from .._node.log_writer import Collector
from .._node.supervisor import StartFailure, Supervisor, shell_status, start_script

_SIOCGIFADDR = 0x8915
# LSF ends a job with the last two.
_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT, signal.SIGUSR2


def main() -> None:
    directory = MemberDirectory(Path(sys.argv[0]).absolute().parent)
    spec = directory.spec()
    log = Collector.take_over(directory.log, spec["log_limit"])
    with contextlib.ExitStack() as cleanup:

        def start() -> int:
            scratch = _make_scratch(spec["local_directory"])
            cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
            variables = {"CLUSTER_GATEWAY_HOST": _host(spec), "CLUSTER_GATEWAY_SCRATCH": scratch}
            script = directory.files / spec["script"]
            return start_script(script, {**variables, **spec["environment"]}, scratch)

        status = Supervisor(spec["grace"], _STOP_SIGNALS).run(start)
        log.finish()
        with contextlib.suppress(OSError):  # The gateway may have removed the directory.
            directory.record_exit(status)
    sys.exit(shell_status(status))


def _host(spec: dict[str, Any]) -> str:
    if not (interface := spec["interface"]):
        return str(spec["host"] or os.environ.get("SLURMD_NODENAME") or socket.gethostname())
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            answer = fcntl.ioctl(probe, _SIOCGIFADDR, interface.encode().ljust(256, b"\0"))
    except OSError:
        known = ", ".join(name for _, name in socket.if_nameindex())
        raise StartFailure(
            f"There is no interface {interface} with an address. Here are: {known}."
        ) from None
    return socket.inet_ntoa(answer[20:24])


def _make_scratch(template: str) -> str:
    parent = Path(os.path.expandvars(template or tempfile.gettempdir())).expanduser()
    if "$" in str(parent):
        raise StartFailure(f"local_directory is {template}, but that variable is not set here.")
    parent.mkdir(parents=True, exist_ok=True)
    return tempfile.mkdtemp(prefix="cluster-gateway-", dir=parent.absolute())
