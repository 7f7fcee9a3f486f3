"""Runs the member that `order.json` beside it describes, leaves no child, and records its exit."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

from .._log_file import Collector

_PR_SET_CHILD_SUBREAPER = 36
_SIOCGIFADDR = 0x8915


def main() -> None:
    home = Path(__file__).absolute().parent
    order = json.loads((home / "order.json").read_bytes())
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    log = Collector.take_over(home / "log", order["log_limit"])
    scratch = None
    try:
        scratch = _scratch(order["local_directory"])
        status = _keep(home / "files" / order["script"], scratch, order)
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    except Exception:
        traceback.print_exc()  # After `finish`, nobody would read it.
        status = 1
    _kill_descendants()
    log.finish()
    with contextlib.suppress(OSError), (home / "exit").open("r+") as file:
        file.write(str(status))
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    sys.exit(status if status >= 0 else 128 - status)


def _keep(script: Path, scratch: str, order: dict[str, Any]) -> int:
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "CLUSTER_GATEWAY_HOST": _host(order),
        "CLUSTER_GATEWAY_SCRATCH": scratch,
        **order["environment"],
    }
    member = subprocess.Popen(
        [sys.executable, script],
        stdin=subprocess.DEVNULL,
        cwd=scratch,
        env={n.encode(): text.encode(errors="surrogateescape") for n, text in environment.items()},
    )

    def stop(*_: object) -> None:
        member.terminate()
        signal.signal(signal.SIGALRM, lambda *_: member.kill())
        signal.setitimer(signal.ITIMER_REAL, max(order["grace"], 0.01))

    # LSF ends a job with the last two.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR2):
        signal.signal(number, stop)
    return member.wait()


def _host(order: dict[str, Any]) -> str:
    if not (interface := order["interface"]):
        return str(order["host"] or os.environ.get("SLURMD_NODENAME") or socket.gethostname())
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            answer = fcntl.ioctl(probe, _SIOCGIFADDR, interface.encode().ljust(256, b"\0"))
    except OSError:
        known = ", ".join(name for _, name in socket.if_nameindex())
        raise OSError(
            f"There is no interface {interface} with an address. Here are: {known}."
        ) from None
    return socket.inet_ntoa(answer[20:24])


def _scratch(template: str) -> str:
    parent = Path(os.path.expandvars(template or tempfile.gettempdir())).expanduser()
    if "$" in str(parent):
        raise OSError(f"local_directory is {template}, but that variable is not set here.")
    parent.mkdir(parents=True, exist_ok=True)
    return tempfile.mkdtemp(prefix="cluster-gateway-", dir=parent.absolute())


def _kill_descendants() -> None:
    """As each child dies, its own children become ours."""
    with contextlib.suppress(ChildProcessError):
        while True:
            for stat in Path("/proc").glob("[0-9]*/stat"):
                with contextlib.suppress(OSError, IndexError):
                    if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                        os.kill(int(stat.parent.name), signal.SIGKILL)
            os.wait()


if __name__ == "__main__":
    main()
