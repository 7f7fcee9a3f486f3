"""Gives a nanny its first worker from a fork that was made while the nanny had no threads yet.

The nanny spawns as ever. Only the new Python is replaced, and a worker that is restarted gets one.
"""

from __future__ import annotations

import fcntl
import multiprocessing.util
import os
import pickle
import site
import socket
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

_MOST_DESCRIPTORS = 128
# The first process that multiprocessing spawns is its resource tracker.
_SPAWNS_AT_START = 2


def can_fork() -> bool:
    """A fork loses all other threads, also those of libraries like CUDA. Only Linux lists them."""
    return len(list(Path("/proc/self/task").glob("*"))) == 1


def keep_standbys(suits: Callable[[], bool]) -> None:
    """Fork now for later spawns. At the worker's spawn, `suits` says whether a fork will do."""
    installed = _times_of_installs()
    standbys: list[tuple[int, socket.socket]] = []
    for _ in range(_SPAWNS_AT_START):
        ours, theirs = socket.socketpair()
        standbys.append((os.fork(), ours))
        if standbys[-1][0] == 0:
            for _, channel in standbys:
                channel.close()
            _stand_by(theirs)
        theirs.close()
    spawn = multiprocessing.util.spawnv_passfds

    def spawn_or_hand_over(path: bytes, args: Sequence[str], passfds: Sequence[int]) -> int:
        try:
            standby, channel = standbys.pop()
        except IndexError:
            return spawn(path, args, passfds)
        with channel:
            is_worker = args[-1] == "--multiprocessing-fork"
            # A nanny's plug-in may have replaced a package that the fork has loaded.
            if "-c" in args and (not is_worker or (suits() and installed == _times_of_installs())):
                socket.send_fds(channel, [b"!"], passfds)
                channel.sendall(
                    pickle.dumps((args[args.index("-c") :], passfds, dict(os.environb)))
                )
                return standby
        os.waitpid(standby, 0)
        return spawn(path, args, passfds)

    multiprocessing.util.spawnv_passfds = spawn_or_hand_over  # type: ignore[assignment]


def _times_of_installs() -> list[int]:
    return [path.stat().st_mtime_ns for path in map(Path, site.getsitepackages()) if path.exists()]


def _stand_by(nanny: socket.socket) -> NoReturn:
    with nanny, nanny.makefile("rb") as rest:
        is_wanted, received, _, _ = socket.recv_fds(nanny, 1, _MOST_DESCRIPTORS)
        if not is_wanted:
            os._exit(0)
        sys.argv, numbers, environment = pickle.load(rest)
    # Each descriptor must have the number that it has in the nanny, which another may hold for now.
    parked = [fcntl.fcntl(fd, fcntl.F_DUPFD, max(numbers) + 1) for fd in received]
    for fd in received:
        os.close(fd)
    for fd, number in zip(parked, numbers):
        os.dup2(fd, number)
        os.close(fd)
    os.environb.clear()
    os.environb.update(environment)
    exec(sys.argv.pop(1), {})
    sys.exit()
