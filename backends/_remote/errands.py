"""What the gateway has done in a member's directory, by the account that the member runs as.

It reads one errand as JSON, and prints the result as JSON on its last line. A directory holds:

job.sh, keeper.py, order.json, files/    what runs
log, exit                                its output and exit status
queue.log                                what a batch queue had to say
process                                  on an SSH host, which process runs the script
"""

from __future__ import annotations

import base64
import contextlib
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .._log_file import read

_LONGEST_ERRAND = 55
_LONGEST_OUTPUT = 8192


def furnish(home: Path, files: dict[str, str]) -> bool:
    """It appears whole or not at all, and for this account alone. False if it was there."""
    home.parent.mkdir(parents=True, exist_ok=True)
    new = Path(tempfile.mkdtemp(prefix=".new-", dir=home.parent))
    try:
        (new / "files").mkdir()
        for name, content in files.items():
            (new / name).write_bytes(base64.b64decode(content))
        new.rename(home)
    except OSError as error:
        shutil.rmtree(new, ignore_errors=True)
        if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
            raise
        return False
    return True


def run(home: Path, command: list[str], stdin: str = "") -> dict[str, Any]:
    done = subprocess.run(
        command,
        input=stdin,
        cwd=home if home.is_dir() else "/",
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_LONGEST_ERRAND - 2,
    )
    out, err = done.stdout[-_LONGEST_OUTPUT:], done.stderr[-_LONGEST_OUTPUT:]
    return {"status": done.returncode, "out": out, "err": err}


def submit(home: Path, files: dict[str, str], command: list[str], stdin: str) -> dict[str, Any]:
    furnish(home, files)
    return run(home, command, stdin)


def read_log(home: Path, limit: int, cursor: int | None) -> list[Any]:
    log = home / "log"
    data, position, skipped = read(log, limit, cursor) if log.is_file() else (b"", cursor or 0, 0)
    return [base64.b64encode(data).decode(), position, skipped]


def ending(home: Path) -> dict[str, Any]:
    status = _head(home / "exit", 8).strip()
    return {
        "has_run": (home / "log").exists(),
        "exit_status": int(status) if status.lstrip(b"-").isdigit() else None,
        "queue_log": _head(home / "queue.log", _LONGEST_OUTPUT).decode(errors="replace"),
    }


def remove(home: Path, keys_only: bool = False) -> None:
    # The keys first: a job that is still ending may keep the directory from going.
    shutil.rmtree(home / "files", ignore_errors=True)
    if not keys_only:
        shutil.rmtree(home, ignore_errors=True)


def launch(home: Path, files: dict[str, str]) -> None:
    """Run the script apart from this session, so that it outlives the connection."""
    furnish(home, files)
    with contextlib.suppress(FileExistsError), (home / "process").open("x") as record:
        quiet = subprocess.DEVNULL
        script = subprocess.Popen(
            ["bash", "job.sh"],
            cwd=home,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        try:
            record.write(f"{script.pid} {_birth(script.pid)}")
            record.flush()
        except OSError:
            # On a full disk. Without its record, nothing could stop it later.
            os.killpg(script.pid, signal.SIGKILL)
            remove(home)
            raise


def end(home: Path, grace: float) -> None:
    for how, patience in ((signal.SIGTERM, grace + 2), (signal.SIGKILL, 2)):
        if leader := _leader(home):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(leader, how)
        deadline = time.monotonic() + patience
        while _leader(home) and time.monotonic() < deadline:
            time.sleep(0.02)
    if _leader(home):
        raise OSError(errno.EBUSY, "Its process does not end")
    _kill_orphans(home)
    remove(home)


def survey(home: Path) -> dict[str, Any]:
    """Of all members under `home`."""
    found = {}
    for member in home.glob("[!.]*"):
        with contextlib.suppress(OSError, ValueError):
            # In this order, so that a member which starts or ends meanwhile is not misjudged.
            was_launched = bool(_head(member / "process", 1))
            is_running = _leader(member) is not None
            holds = json.loads((member / "order.json").read_bytes())["holds"]
            state = {"is_running": is_running, "was_launched": was_launched, "holds": holds}
            found[member.name] = {**ending(member), **state}
    return found


def _leader(home: Path) -> int | None:
    pid, _, birth = _head(home / "process", 100).decode().partition(" ")
    return int(pid) if pid and _birth(int(pid)) == birth else None


def _kill_orphans(home: Path) -> None:
    """Of a keeper that was killed. Their group's id passes to nobody while one of them lives."""
    pid, _, birth = _head(home / "process", 100).decode().partition(" ")
    if (
        pid
        and birth.startswith(_boot())
        and _birth(int(pid)) is None
        and ending(home)["exit_status"] is None
    ):
        with contextlib.suppress(OSError):
            os.killpg(int(pid), signal.SIGKILL)


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _birth(pid: int) -> str | None:
    """What tells a process from a later one with the same id. None if it has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    return None if state == b"Z" else f"{_boot()}/{int(fields[18])}"


def _head(path: Path, limit: int) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(limit)


def main() -> None:
    signal.alarm(_LONGEST_ERRAND)  # The gateway cannot end a process of another account.
    os.umask(0o077)
    arguments = json.load(sys.stdin)
    errands: list[Any] = [run, submit, read_log, ending, remove, launch, end, survey]
    errand = {one.__name__: one for one in errands}[arguments.pop("errand")]
    try:
        reply = {"result": errand(Path(arguments.pop("home")).expanduser(), **arguments)}
    except (OSError, subprocess.TimeoutExpired) as error:
        reply = {"error": str(error)}
    print(f"\n{json.dumps(reply)}")


if __name__ == "__main__":
    main()
