"""Runs one member as a child of this process, stops it when told to, and leaves no process."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .processes import descendants, find_process

_PR_SET_CHILD_SUBREAPER = 36
_KILL_AGAIN_AFTER = 1


class StartFailure(Exception):
    """The member cannot be started. The message goes into its log."""

    def __init__(self, message: str, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class Supervisor:
    """Takes over this process's signals and children. It must be made in the main thread.

    A stop is one of `stop_signals`, or a byte on the descriptor `stop_pipe`. The member then
    gets SIGTERM, and after `grace` seconds it is killed with all that it has started.
    """

    def __init__(
        self,
        grace: float,
        stop_signals: Iterable[int] = (signal.SIGTERM,),
        stop_pipe: int | None = None,
    ) -> None:
        self.is_told_to_stop = False
        self._grace, self._stop_pipe = grace, stop_pipe
        if sys.platform == "linux":
            # Daemons that the member starts then become our children, and not those of init.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._signal_pipe, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in stop_signals:
            signal.signal(number, self._note_stop)

    def run(self, start: Callable[[], int]) -> int:
        """Call `start` for the member's process id. Returns its exit status, negative for a signal.

        Nothing here is in a `finally`: a member that `start` forks unwinds through this frame.
        """
        try:
            status = self._wait_for(start())
        except StartFailure as failure:
            print(failure, file=sys.stderr, flush=True)
            status = failure.exit_status
        except OSError as error:
            print(error, file=sys.stderr, flush=True)
            status = 1
        except Exception as error:
            # The traceback is printed now, while the log is still collected.
            sys.excepthook(type(error), error, error.__traceback__)
            status = 1
        while _reap()[1]:
            _kill_descendants()
            time.sleep(0.005)
        return status

    def _wait_for(self, member: int) -> int:
        # Until the member is reaped, its id cannot pass to another process.
        deadline = None
        while (status := _reap()[0].get(member)) is None:
            if deadline is None and self.is_told_to_stop:
                os.kill(member, signal.SIGTERM)
                deadline = time.monotonic() + self._grace
            if deadline is not None and time.monotonic() >= deadline:
                os.kill(member, signal.SIGKILL)
                _kill_descendants()
                deadline = time.monotonic() + _KILL_AGAIN_AFTER
            self._sleep(deadline)
        return status

    def _sleep(self, deadline: float | None) -> None:
        """Return at the deadline, or sooner for a signal or a byte in the stop pipe."""
        pipes = [pipe for pipe in (self._signal_pipe, self._stop_pipe) if pipe is not None]
        timeout = None if deadline is None else max(0, deadline - time.monotonic())
        for pipe in select.select(pipes, [], [], timeout)[0]:
            os.read(pipe, 1024)
            if pipe == self._stop_pipe:
                self._note_stop()

    def _note_stop(self, *_: object) -> None:
        self.is_told_to_stop = True


def start_process(args: Sequence[str], **options: Any) -> int:
    """Start a member and return its process id. `options` are those of `subprocess.Popen`."""
    try:
        member = subprocess.Popen(args, stdin=subprocess.DEVNULL, **options)
    except OSError as error:
        raise StartFailure(f"Cannot run {error.filename!r}: {error.strerror}.", 127) from None
    member.returncode = 0  # Or else its finalizer would reap it, and take its status.
    return member.pid


def start_script(script: Path, variables: Mapping[str, str], cwd: str | None = None) -> int:
    """Start a member with this Python, in this process's environment with `variables` added."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    environment = {**os.environ, "PATH": path, **variables}
    # It is passed as bytes, so that text arrives as UTF-8 whatever the locale here.
    encoded = {_utf8(name): _utf8(value) for name, value in environment.items()}
    return start_process([sys.executable, str(script)], env=encoded, cwd=cwd)


def shell_status(exit_status: int) -> int:
    """Return an exit status as a shell would give it, with 128 added to a signal's number."""
    return exit_status if exit_status >= 0 else 128 - exit_status


def _reap() -> tuple[dict[int, int], bool]:
    """Collect the children that have exited. Returns their statuses, and whether others live."""
    statuses: dict[int, int] = {}
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return statuses, False
        if not pid:
            return statuses, True
        statuses[pid] = os.waitstatus_to_exitcode(status)


def _kill_descendants() -> None:
    for process in descendants(os.getpid()):
        # A grandchild may have ended since it was listed, and its id passed to a stranger.
        now = find_process(process.pid)
        if now and now.started_at == process.started_at:
            with contextlib.suppress(OSError):
                os.kill(process.pid, signal.SIGKILL)


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
