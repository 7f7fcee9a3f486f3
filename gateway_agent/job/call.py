"""Runs a job's Python script or callable."""

from __future__ import annotations

import asyncio
import json
import pickle
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

from . import results
from .engine import job_engine
from .files import read_input


def main() -> None:
    _, directory, *words = sys.argv
    scratch = Path(directory)
    orders = json.loads((scratch / "orders.json").read_bytes())
    sys.path[1:1] = [str(Path.cwd()), *(str(Path(name).absolute()) for name in orders["py_files"])]
    try:
        with job_engine(orders).around_python():
            if words:
                _run_script(words)
            else:
                _call(orders, scratch)
    except Exception as error:
        _print_users_part(error)
        sys.exit(1)


def _run_script(words: list[str]) -> None:
    script = Path(words[0]).absolute()
    sys.argv = words
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


def _call(orders: dict[str, Any], scratch: Path) -> None:
    class WithResults(pickle.Unpickler):
        def persistent_load(self, job: str) -> Any:
            return read_input(orders, scratch, job)

    with (scratch / "callable").open("rb") as file:
        theirs, ours = file.readline().decode().strip(), "{}.{}".format(*sys.version_info)
        if theirs != ours:
            sys.exit(f"The function comes from Python {theirs}, but the cluster has {ours}.")
        function, args, kwargs = WithResults(file).load()
    value = function(*args, **kwargs)
    if (value := asyncio.run(value) if asyncio.iscoroutine(value) else value) is not None:
        format, data = results.dump(value)
        (scratch / "result").write_bytes(data)
        (scratch / "result-format").write_text(format)


def _print_users_part(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
