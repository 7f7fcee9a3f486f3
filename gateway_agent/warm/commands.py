"""Makes a process that has loaded Dask into what `dask scheduler` or `dask worker` would be."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import shutil
import sys
import types
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NoReturn

import dask.config

from . import loading
from .home import can_move_home, move_home
from .loading import conflicts, started_with
from .path import add_to_path, can_add_to_path
from .standby import keep_standbys

_SENT_PACKAGE = "cluster_gateway_agent"

# A nanny sets these for its worker, unless they are set.
_LEFT_TO_NANNY = ["MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"]
_LEFT_TO_NANNY += [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS")]


def can_run(command: list[str], environment: Mapping[str, str], read_late: Collection[str]) -> bool:
    """Return whether this process would behave like a new one that runs the command."""
    is_loaded = f"distributed.cli.dask_{command[1]}" in sys.modules
    if not (is_loaded and _is_dask_of_this_python(_program(command, environment))):
        return False
    has_nanny = "--no-nanny" not in command
    as_worker = {n: value for n in _LEFT_TO_NANNY if has_nanny and (value := started_with(n))}
    return _honours({**as_worker, **environment}, read_late)


def _program(command: list[str], environment: Mapping[str, str]) -> str:
    return shutil.which(command[0], path=environment.get("PATH")) or ""


def _is_dask_of_this_python(program: str) -> bool:
    if Path(program) == Path(sys.executable).with_name("dask"):
        return True
    # A system's Python has its scripts elsewhere, such as in /usr/local/bin.
    with contextlib.suppress(OSError), Path(program).open("rb") as file:
        interpreter, _, source = file.read(1000).partition(b"\n")
        return interpreter == b"#!" + os.fsencode(sys.executable) and b"dask.__main__" in source
    return False


def _honours(environment: Mapping[str, str], read_late: Collection[str]) -> bool:
    differing = set(conflicts(environment)).difference(read_late)
    if "PYTHONPATH" in differing and can_add_to_path(environment):
        differing.remove("PYTHONPATH")
    # The loading runs only programs such as `uname`, which software does not replace.
    if environment.get("PATH", "").endswith(f"{os.pathsep}{started_with('PATH')}"):
        differing -= {"PATH"}
    if "HOME" in differing and can_move_home(environment):
        differing.remove("HOME")
    return not differing


def run(command: list[str], environment: Mapping[str, str], read_late: Collection[str]) -> NoReturn:
    """Run a command in this process, for which `can_run` has said yes."""
    program, cli = _program(command, environment), sys.modules[f"distributed.cli.dask_{command[1]}"]
    os.environ.clear()
    os.environ.update(environment)
    add_to_path(environment)
    move_home(environment)
    dask.config.update(dask.config.config, dask.config.collect_env())
    _reseed()
    sys.argv, sys.path[0] = [program, *command[1:]], str(Path(program).parent)
    # A process that multiprocessing spawns runs this file again.
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    main.__file__ = program
    multiprocessing.process.ORIGINAL_DIR = str(Path.cwd())  # type: ignore[attr-defined]
    if command[1] == "worker" and "--no-nanny" not in command:
        keep_standbys(lambda: _honours(os.environ, read_late))
    sys.exit(cli.main(command[2:], prog_name=f"dask {command[1]}"))


def reuse_agent(digest: str) -> None:
    """Spare compiling the agent that was sent, if the one that is loaded has the same digest."""
    package = __name__.partition(".")[0]
    for name in ("dask.agent", "early", "software.start") if digest == loading.digest else ():
        if module := sys.modules.get(f"{package}.{name}"):
            sys.modules[f"{_SENT_PACKAGE}.{name}"] = module


def _reseed() -> None:
    """Give the fork randomness of its own. `random` and OpenSSL see to that by themselves."""
    multiprocessing.current_process().authkey = os.urandom(32)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
