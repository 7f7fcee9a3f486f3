"""A process that has loaded what members need, and forks their keepers.

Usage: _fork_server.py FUNCTION [ID], with a socket as standard input. It is told only a member's
directory, and opens nothing in it, so it never holds a secret. It ends when the socket closes.

Members of other accounts can read its memory in their own. So it then loads as the user and group
ID, which can read only what everybody can.
"""

import contextlib
import ctypes
import functools
import gc
import importlib
import os
import pkgutil
import runpy
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

_PR_SET_DUMPABLE = 4

_Keep = Callable[[Path, Callable[[dict[str, Any]], int], Callable[[], None]], None]


class _IsMember(BaseException):
    """Unwinds the server's and the keeper's frames in the process that has become the member."""


def main(function: str, loader: str | None = None) -> None:
    began = time.time_ns()
    gc.disable()  # Loading makes little garbage.
    keep: _Keep = importlib.import_module("_keeper").main
    del sys.modules["_keeper"], sys.path[0]
    given = [
        pair.partition(b"=")[0] for pair in Path("/proc/self/environ").read_bytes().split(b"\0")
    ]
    with _acting_as(int(loader)) if loader else contextlib.nullcontext():
        sources = [*pkgutil.resolve_name(function)(), *sys.path, *_module_files()]
    # A fork would lose a thread, and share a file. The fourth descriptor is the listing's own.
    if threading.active_count() > 1 or len(list(Path("/proc/self/fd").iterdir())) > 4:
        sys.exit("Loading the members' packages left a thread or an open file.")
    gc.freeze()  # Otherwise each collection would make members copy the pages that they share.
    gc.enable()
    try:
        _serve(keep, sources, began)
        return
    except _IsMember as member:
        [process] = member.args
    for name in filter(None, given):
        os.environb.pop(name)
    _run(process)


@contextlib.contextmanager
def _acting_as(account: int) -> Iterator[None]:
    own_group = os.getegid()
    os.setgroups([])
    os.setegid(account)
    os.seteuid(account)
    yield
    os.seteuid(0)
    os.setegid(own_group)


def _serve(keep: _Keep, sources: list[str], began: int) -> None:
    loaded = _fingerprint(sources)
    # What changed during the loading may have been read before the change. A time that lies ahead
    # is no such change, but a file server's clock.
    if any(began <= changed <= time.time_ns() for _, changed in filter(None, loaded)):
        os._exit(0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps the keepers.
    while (directory := os.read(0, 4096)) and _fingerprint(sources) == loaded:
        reader, writer = os.pipe()
        if os.fork() == 0:
            os.setsid()
            with contextlib.suppress(OSError):  # The cold start that follows says why.
                keep(
                    Path(os.fsdecode(directory)), _fork_member, functools.partial(_started, writer)
                )
            os._exit(0)
        os.close(writer)
        os.write(0, os.read(reader, 1) or b"-")
        os.close(reader)
    os._exit(0)


def _started(writer: int) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(writer, b"+")


def _module_files() -> list[str]:
    return [file for module in sys.modules.values() if (file := vars(module).get("__file__"))]


def _fingerprint(paths: Iterable[str]) -> list[tuple[int, int] | None]:
    def of(path: str) -> tuple[int, int] | None:
        try:
            status = os.stat(path)  # noqa: PTH116
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    return [of(path) for path in paths]


def _fork_member(process: dict[str, Any]) -> int:
    # SIGTERM is held back, so that an early stop is not swallowed by the keeper's handler.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        if member := os.fork():
            return member
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    raise _IsMember(process)


def _run(process: dict[str, Any]) -> None:
    """Go on as the Python that the keeper would otherwise have started."""
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    os.closerange(3, 64)
    if "user" in process:
        _become(process)
    os.chdir(process["cwd"])
    os.environ.update(process["env"])
    _python, *sys.argv = process["args"]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")


def _become(process: dict[str, Any]) -> None:
    os.setgroups(process["extra_groups"])
    os.setgid(process["group"])
    os.setuid(process["user"])
    # An exec would do this. Without it, the process's own files in /proc would stay root's.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
