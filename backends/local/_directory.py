"""A local member's directory. Beside what every member's directory has, there are:

control   a pipe that the keeper reads
output    a pipe that the member writes, and the keeper empties into the log
work/     its working directory

The member's account owns `files/` and `work/`, and the gateway reads nothing in them. The rest is
the gateway's, which may be root. So unlike a remote directory, this one can be trusted.
"""

import contextlib
import errno
import logging
import os
import subprocess
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from gateway_server.backends import Observation, State

from .._accounts import Account
from .._node.directory import MemberDirectory, initial_contents

log = logging.getLogger(__name__)

DRAFTS_AND_TRASH = "aside"
"""The directory, beside those of the members, for any that are being made or deleted."""

GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"

_KEEPER = Path(__file__).with_name("_keeper.py")
_DIRECTORY_VARIABLE = "CLUSTER_GATEWAY_HOME"


class LocalDirectory(MemberDirectory):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.work = path / "work"
        self._aside = path.with_name(DRAFTS_AND_TRASH)

    def stage(
        self,
        command: list[str],
        environment: dict[str, str],
        files: Mapping[str, bytes],
        account: Account | None,
        grace: float,
        log_limit: int,
    ) -> None:
        """Create the directory, with all that its keeper needs. If two gateways try, one wins."""
        process: dict[str, Any] = {
            "args": command,
            "env": environment | {_DIRECTORY_VARIABLE: str(self.path)},
            "cwd": str(self.work),
        }
        if account:
            process |= {"user": account.uid, "group": account.gid, "extra_groups": account.groups}

        def complete(path: Path) -> None:
            draft = LocalDirectory(path)
            path.chmod(0o711)
            draft.work.mkdir(0o700)
            os.mkfifo(path / "control", 0o600)
            if account:
                for owned in (*draft.files.iterdir(), draft.files, draft.work):
                    os.chown(owned, account.uid, account.gid)

        spec = {"process": process, "grace": grace, "log_limit": log_limit}
        self.create(initial_contents(spec, files), self._aside / f"{self.path.name}.", complete)

    def start_keeper(self) -> None:
        """Start a keeper in a new Python. It ends at once if the member has had one."""
        subprocess.run(
            [sys.executable, "-P", _KEEPER, self.path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            start_new_session=True,
            check=True,
        )

    def gpus(self) -> list[str]:
        try:
            environment = self.spec()["process"]["env"]
        except FileNotFoundError:
            return []
        return str(environment.get(GPUS_VARIABLE, "")).split(",")

    def open_control(self) -> int | None:
        """Return a descriptor for writing to the keeper, or None if there is no keeper."""
        try:
            return os.open(self.path / "control", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENXIO):
                return None
            raise

    def observe(self, host: str) -> Observation:
        # The log is looked at first, since a keeper opens the pipe before it makes the log.
        if not self.has_started():
            return Observation(State.ABSENT)
        if (control := self.open_control()) is not None:
            os.close(control)
            return Observation(State.RUNNING, host=host)
        if (status := self.exit_status()) is not None:
            return Observation(State.EXITED, exit_status=status)
        message = "The process that watched it was killed, or the machine restarted."
        return Observation(State.EXITED, message)

    def remove(self) -> None:
        """Delete the directory. Its keeper must have ended."""
        if self.path.exists():
            if self.exit_status() is None:
                self._kill_orphans()
            # It is moved first, so that nothing which a task left in it keeps the member alive.
            try:
                self.path.rename(self._aside / f"{self.path.name}.{uuid.uuid4().hex}")
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
                _delete(self.path)  # A new name can need a block, and this is what frees some.
        for trash in self._aside.glob(f"{self.path.name}.*"):
            _delete(trash)

    def _kill_orphans(self) -> None:
        """Kill what a killed keeper left. A warm member is known only by its standard error."""
        orphans = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_DIRECTORY_VARIABLE) == str(
                    self.path
                ) or self._writes_here(process):
                    orphans += [process, *process.children(recursive=True)]
        for process in orphans:
            # psutil compares the start time first, so a recycled id is not signalled.
            with contextlib.suppress(psutil.Error):
                process.kill()

    def _writes_here(self, process: psutil.Process) -> bool:
        try:
            target = Path(f"/proc/{process.pid}/fd/2").readlink()
        except OSError:
            return False
        # A member that the first release started writes to the log itself.
        return target in (self.path.resolve() / "output", self.path.resolve() / "log")


def _delete(trash: Path) -> None:
    if os.geteuid() != 0:
        _fails("chmod", "-R", "u+rwX", trash)  # Only root can empty a read-only directory.
    if _fails("rm", "-rf", trash):
        log.warning("Could not delete %s", trash)


def _fails(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode != 0
