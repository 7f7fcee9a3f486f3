"""The keeper of a local member. It outlives the gateway, and records how the member ended.

Usage: _keeper.py DIRECTORY. The gateway never signals a process id: the member's control pipe has
a reader exactly as long as the keeper lives, and one byte in it means stop.
"""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

# This runs as a script, and mypy knows the package only by its folder's name.
if TYPE_CHECKING:
    from .._node.directory import MemberDirectory
    from .._node.log_reader import DEFAULT_LIMIT
    from .._node.log_writer import Collector
    from .._node.supervisor import Supervisor, start_process
else:
    from gateway_backends._node.directory import MemberDirectory
    from gateway_backends._node.log_reader import DEFAULT_LIMIT
    from gateway_backends._node.log_writer import Collector
    from gateway_backends._node.supervisor import Supervisor, start_process


def _start_cold(process: dict[str, Any]) -> int:
    return start_process(process_group=0, **process)


def _detach() -> None:
    if os.fork():
        os._exit(0)  # The gateway waits for this parent only, so it has nothing to reap later.


def main(
    path: Path,
    start: Callable[[dict[str, Any]], int] = _start_cold,
    detach: Callable[[], None] = _detach,
) -> None:
    """`detach` is called once the member counts as running. `start` returns its process id."""
    os.chdir(path)
    directory = MemberDirectory(path)
    spec = directory.spec()
    # The pipe is opened for writing too, so that it never reads an end of file.
    os.dup2(os.open(path / "control", os.O_RDWR), 0)
    # This pipe has a name, by which the members of a killed keeper are found.
    output = path / "output"
    with contextlib.suppress(FileExistsError):
        os.mkfifo(output, 0o600)
    # The member's account can then open it as /dev/stderr.
    os.chown(output, spec["process"].get("user", -1), -1)
    try:
        directory.log.touch(0o600, exist_ok=False)
    except FileExistsError:
        return  # Another keeper came first.
    pipe = os.open(output, os.O_RDONLY | os.O_NONBLOCK), os.open(output, os.O_WRONLY)
    detach()
    log = Collector(directory.log, spec.get("log_limit", DEFAULT_LIMIT), pipe, (1, 2))

    def start_and_collect() -> int:
        member = start(spec["process"])
        log.start()  # Only now, since a process that has a thread must not fork.
        return member

    status = Supervisor(spec["grace"], stop_pipe=0).run(start_and_collect)
    log.finish()
    directory.record_exit(status)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
