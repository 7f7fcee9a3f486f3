"""The gateway's side of a fork server. Calls block."""

import contextlib
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from gateway_server.backends import WarmUp

log = logging.getLogger(__name__)

_SCRIPT = Path(__file__).with_name("_fork_server.py")
_NOBODY = 65534
_TIMEOUT = 20
_FAILURES_BEFORE_GIVING_UP = 3


class ForkServer:
    def __init__(
        self, warm_up: WarmUp, environment: Mapping[str, str], *, is_for_others: bool = False
    ) -> None:
        """`is_for_others` says that members run under other accounts than this one, root."""
        self._function = warm_up.function
        self._environment = {**environment, **warm_up.environment}
        self._command = [sys.executable, str(_SCRIPT), self._function]
        if is_for_others:
            self._command.append(str(_NOBODY))
            self._environment["HOME"] = "/nonexistent"
        self._lock = threading.Lock()
        self._failures = 0
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._start()

    def fork_keeper(self, directory: Path) -> bool:
        """Returns whether a keeper was forked. If not, the caller starts one cold.

        That is safe even if the fork did happen, since the second of two keepers gives way.
        A server that is still loading is waited for, since a cold start would take longer.
        """
        with self._lock:
            if self._running is None:
                return False
            process, channel = self._running
            with contextlib.suppress(OSError):
                channel.send(os.fsencode(directory))
                if answer := channel.recv(1):
                    self._failures = 0
                    return answer == b"+"
            output = self._end()
            # The server exits with 0 once what it has loaded has changed on disk.
            if process.returncode != 0:
                self._failures += 1
            if self._failures < _FAILURES_BEFORE_GIVING_UP:
                self._start()
            else:
                cause = output.decode(errors="replace").strip().rpartition("\n")[2]
                log.warning("Members start cold, since %s keeps failing: %s", self._function, cause)
            return False

    def close(self) -> None:
        with self._lock:
            self._end()

    def _start(self) -> None:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            process = subprocess.Popen(
                self._command,
                stdin=theirs.fileno(),
                # Python notes at its start whether these can seek, and a member's cannot.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                env=self._environment,
                start_new_session=True,
            )
        ours.settimeout(_TIMEOUT)
        self._running = process, ours

    def _end(self) -> bytes:
        """End the server, and return what it has printed."""
        if not self._running:
            return b""
        (process, channel), self._running = self._running, None
        channel.close()
        process.kill()
        process.wait()
        assert process.stdout
        with process.stdout as output:
            os.set_blocking(output.fileno(), False)  # A process that it started may hold the pipe.
            return output.read() or b""
