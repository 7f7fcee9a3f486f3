"""A member's directory, which is all that is needed to find, read and stop it. Calls block.

control     a pipe that the keeper reads
order.json  what the keeper runs
output      a pipe that the member writes, and the keeper empties into the log
log, exit   the output and the exit status
files/      the launcher and credentials   } the member's account owns these two,
work/       its working directory          } and the gateway reads nothing in them
"""

import contextlib
import errno
import json
import logging
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import psutil

from gateway_server.backends import LogChunk, Observation, State

from .. import _log_file
from .._accounts import Account

log = logging.getLogger(__name__)

ASIDE = "aside"
"""Beside the members' directories, for those that are being made or deleted."""

GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"

_KEEPER = Path(__file__).with_name("_keeper.py")
_MARK = "CLUSTER_GATEWAY_HOME"

Order: TypeAlias = dict[str, Any]


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = path / "files"
        self.work = path / "work"
        self._aside = path.with_name(ASIDE)

    def furnish(self, order: Order, files: Mapping[str, bytes], account: Account | None) -> None:
        """It appears whole or not at all. If two gateways try, the first one's stands."""
        with tempfile.TemporaryDirectory(prefix=f"{self.path.name}.", dir=self._aside) as scratch:
            new = Home(Path(scratch, "home"))
            new.path.mkdir()
            new.path.chmod(0o711)
            new.files.mkdir(0o700)
            new.work.mkdir(0o700)
            for name, content in files.items():
                _write_private(new.files / name, content)
            _write_private(new.path / "order.json", json.dumps(order).encode())
            # Filled in later, when the disk may be full.
            _write_private(new.path / "exit", b" " * 8)
            os.mkfifo(new.path / "control", 0o600)
            if account:
                for path in (*new.files.iterdir(), new.files, new.work):
                    os.chown(path, account.uid, account.gid)
            try:
                new.path.rename(self.path)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise

    def launch(self) -> None:
        """Start the keeper, unless the member has had one."""
        subprocess.run(
            [sys.executable, "-P", _KEEPER, self.path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            start_new_session=True,
            check=True,
        )

    def order(
        self,
        command: list[str],
        environment: dict[str, str],
        account: Account | None,
        grace: float,
        log_limit: int,
    ) -> Order:
        process: dict[str, Any] = {
            "args": command,
            "env": environment | {_MARK: str(self.path)},
            "cwd": str(self.work),
        }
        if account:
            process |= {"user": account.uid, "group": account.gid, "extra_groups": account.groups}
        return {"process": process, "grace": grace, "log_limit": log_limit}

    def gpus(self) -> list[str]:
        try:
            environment = json.loads((self.path / "order.json").read_bytes())["process"]["env"]
        except FileNotFoundError:
            return []
        return str(environment.get(GPUS_VARIABLE, "")).split(",")

    def open_control(self) -> int | None:
        """A descriptor for writing to the keeper, or None if there is none. It never blocks."""
        try:
            return os.open(self.path / "control", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):
                return None
            raise

    def observe(self, host: str) -> Observation:
        # In this order, since a keeper opens the pipe before it makes the log.
        if not (self.path / "log").exists():
            return Observation(State.ABSENT)
        if (control := self.open_control()) is not None:
            os.close(control)
            return Observation(State.RUNNING, host=host)
        if (status := self._exit_status()) is not None:
            return Observation(State.EXITED, exit_status=status)
        message = "The process that watched it was killed, or the machine restarted."
        return Observation(State.EXITED, message)

    def read_log(self, limit: int, cursor: str | None) -> LogChunk:
        start = int(cursor) if cursor else None
        data, position, skipped = _log_file.read(self.path / "log", limit, start)
        return LogChunk(data, str(position), skipped)

    def remove(self) -> None:
        """Delete the directory. Its keeper must have ended."""
        if self.path.exists():
            if self._exit_status() is None:
                self._kill_orphans()
            # Out of the way first: what a task left in it must not keep the member from ending.
            try:
                self.path.rename(self._aside / f"{self.path.name}.{uuid.uuid4().hex}")
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                _delete(self.path)  # A new name can need a block, and this is what frees some.
        for trash in self._aside.glob(f"{self.path.name}.*"):
            _delete(trash)

    def _exit_status(self) -> int | None:
        try:
            return int((self.path / "exit").read_text())
        except (FileNotFoundError, ValueError):
            return None

    def _kill_orphans(self) -> None:
        """Find the processes that a killed keeper left. A forked one shows no environment."""
        orphans = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == str(self.path) or self._has_log(process):
                    orphans += [process, *process.children(recursive=True)]
        for process in orphans:
            # psutil compares the start time first, so a recycled id is not signalled.
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _has_log(self, process: psutil.Process) -> bool:
        try:
            target = Path(f"/proc/{process.pid}/fd/2").readlink()
        except OSError:
            return False
        # A member that the first release started writes to the log itself.
        return target in (self.path.resolve() / "output", self.path.resolve() / "log")


def _write_private(path: Path, content: bytes) -> None:
    path.touch(0o600, exist_ok=False)
    path.write_bytes(content)


def _delete(trash: Path) -> None:
    if os.geteuid() != 0:
        _fails("chmod", "-R", "u+rwX", trash)  # Only root can empty a read-only directory.
    if _fails("rm", "-rf", trash):
        log.warning("Could not delete %s", trash)


def _fails(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode != 0
