"""Makes a forked process what `dask scheduler` or `dask worker` would be after its imports."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import sys
import types
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import dask.config

from .loading import conflicts, started_with
from .standby import keep_standbys

_SENT_PACKAGE = "cluster_gateway_agent"

# A nanny sets these for its worker, unless they are set.
_LEFT_TO_NANNY = ["MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"]
_LEFT_TO_NANNY += [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS")]


def run(command: list[str], environment: Mapping[str, str], read_late: Collection[str]) -> None:
    """Run the command in this process and exit. Returns if only a new process could run it."""
    program = shutil.which(command[0], path=environment.get("PATH"))
    cli = sys.modules.get(f"distributed.cli.dask_{command[1]}")
    if not (cli and program and Path(program) == Path(sys.executable).with_name("dask")):
        return
    has_nanny = "--no-nanny" not in command
    as_worker = {n: value for n in _LEFT_TO_NANNY if has_nanny and (value := started_with(n))}
    if set(conflicts({**as_worker, **environment})) - set(read_late):
        return
    os.environ.update(environment)
    dask.config.update(dask.config.config, dask.config.collect_env())
    _reseed()
    sys.argv, sys.path[0] = [program, *command[1:]], str(Path(program).parent)
    # A process that multiprocessing spawns runs this file again.
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    main.__file__ = program
    multiprocessing.process.ORIGINAL_DIR = str(Path.cwd())  # type: ignore[attr-defined]
    if command[1] == "scheduler":
        _reuse_agent(Path(environment["CLUSTER_GATEWAY_FILES"]))
    elif has_nanny:
        keep_standbys(lambda: not set(conflicts(os.environ)) - set(read_late))
    cli.main(command[2:], prog_name=f"dask {command[1]}")


def _reuse_agent(files: Path) -> None:
    """Spare compiling the agent that was sent, if the one that is loaded is the same."""
    loaded = Path(__file__).parents[1]
    with zipfile.ZipFile(files / "agent.zip") as archive:
        for name in archive.namelist():
            package, _, module = name.partition("/")
            if package != _SENT_PACKAGE:
                continue
            path = loaded / module
            if path.exists() and path.read_bytes() != archive.read(name):
                return
    sys.modules[f"{_SENT_PACKAGE}.dask.agent"] = sys.modules["gateway_agent.dask.agent"]


def _reseed() -> None:
    """Give the fork randomness of its own. `random` and OpenSSL see to that by themselves."""
    multiprocessing.current_process().authkey = os.urandom(32)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
