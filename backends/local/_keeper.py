"""Runs one member, outlives the gateway, records how the member ended, and leaves no child.

Usage: _keeper.py DIRECTORY. The gateway never signals a process id: the member's control pipe has
a reader exactly as long as the keeper lives, and one byte in it means stop.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

# This runs as a script, and mypy knows the package only by its folder's name.
if TYPE_CHECKING:
    from .._log_file import DEFAULT_LIMIT, Collector
else:
    from gateway_backends._log_file import DEFAULT_LIMIT, Collector

_PR_SET_CHILD_SUBREAPER = 36


def _start_process(process: dict[str, Any]) -> int:
    member = subprocess.Popen(stdin=subprocess.DEVNULL, process_group=0, **process)
    member.returncode = 0  # Or else its finalizer would reap it, and take its status.
    return member.pid


def _detach() -> None:
    if os.fork():
        os._exit(0)  # The gateway waits for this parent only, so it has nothing to reap later.


def main(
    directory: Path,
    start: Callable[[dict[str, Any]], int] = _start_process,
    detach: Callable[[], None] = _detach,
) -> None:
    os.chdir(directory)
    order = json.loads((directory / "order.json").read_bytes())
    # For writing too, so that it never reads an end of file.
    os.dup2(os.open(directory / "control", os.O_RDWR), 0)
    # It has a name, by which the members of a killed keeper are found.
    output = directory / "output"
    with contextlib.suppress(FileExistsError):
        os.mkfifo(output, 0o600)
    # The member's account can then open it as /dev/stderr.
    os.chown(output, order["process"].get("user", -1), -1)
    try:
        (directory / "log").touch(0o600, exist_ok=False)
    except FileExistsError:
        return  # Another keeper came first.
    pipe = os.open(output, os.O_RDONLY | os.O_NONBLOCK), os.open(output, os.O_WRONLY)
    detach()
    log = Collector(directory / "log", order.get("log_limit", DEFAULT_LIMIT), pipe, (1, 2))
    if sys.platform == "linux":
        # Daemons that the member starts become our children, not init's.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    status = _keep(order, start, log)
    _kill_descendants()
    log.finish()
    with (directory / "exit").open("r+") as file:
        file.write(str(status))


def _keep(order: dict[str, Any], start: Callable[[dict[str, Any]], int], log: Collector) -> int:
    """Run the member until it exits or has been told to, and return its exit status."""
    signals = _signal_pipe()
    try:
        member = start(order["process"])
    except OSError as error:
        print(f"Cannot run {error.filename!r}: {error.strerror}.", file=sys.stderr)
        return 127
    log.start()  # Only now, since a process that has a thread must not fork.
    deadline = None
    while (status := _reap(member)) is None:
        wait = None if deadline is None else max(0, deadline - time.monotonic())
        ready, _, _ = select.select([0, signals], [], [], wait)
        received = b"".join(os.read(source, 1024) for source in ready)
        # Until it is reaped, the member's id cannot pass to another process.
        if not ready:
            os.kill(member, signal.SIGKILL)
            deadline = time.monotonic() + 1
        elif deadline is None and set(received) != {signal.SIGCHLD}:
            os.kill(member, signal.SIGTERM)
            deadline = time.monotonic() + order["grace"]
    return status


def _signal_pipe() -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reader


def _reap(member: int | None = None) -> int | None:
    """Collect every child that has exited. Returns the member's status if it is among them."""
    status = None
    with contextlib.suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if child[0] == member:
                status = os.waitstatus_to_exitcode(child[1])
    return status


def _kill_descendants() -> None:
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
        _reap()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
