"""Runs a job's Python script or callable."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import json
import pickle
import runpy
import sys
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any

from . import results
from .ending import FAILURE_FILE, LONGEST_CAUSE
from .engine import job_engine
from .files import read_input


class Hopeless(Exception):
    """No attempt can succeed. The exception that showed it, if any, is the `__cause__`."""


def main() -> None:
    _, directory, *words = sys.argv
    scratch = Path(directory)
    orders = begin(scratch)
    try:
        with job_engine(orders).around_python():
            if words:
                _run_script(words)
            else:
                _call(orders, scratch)
    except Hopeless as error:
        if error.__cause__:
            print_users_part(error.__cause__)
        note_failure(scratch, str(error), is_final=True)
        sys.exit(str(error))
    except Exception as error:
        has_users_frames = print_users_part(error)
        # Without a frame of the user's, it is the script itself that does not compile.
        is_final = isinstance(error, SyntaxError) and not has_users_frames
        note_failure(scratch, last_line(error), is_final=is_final)
        sys.exit(1)
    except SystemExit as leaving:
        if not (leaving.code is None or isinstance(leaving.code, int)):
            note_failure(scratch, str(leaving.code), is_final=False)
        raise


def begin(scratch: Path) -> dict[str, Any]:
    """Let this process import the job's modules, and return its orders."""
    orders: dict[str, Any] = json.loads((scratch / "orders.json").read_bytes())
    sys.path[1:1] = [str(Path.cwd()), *(str(Path(name).absolute()) for name in orders["py_files"])]
    return orders


def _run_script(words: list[str]) -> None:
    script = Path(words[0]).absolute()
    sys.argv = words
    sys.path.insert(0, str(script.parent))
    runpy.run_path(str(script), run_name="__main__")


def _call(orders: dict[str, Any], scratch: Path) -> None:
    [(function, args, kwargs)] = load_callable(orders, scratch, 1)
    if result := dumped(function(*args, **kwargs)):
        (scratch / "result").write_bytes(result[1])
        (scratch / "result-format").write_text(result[0])


def load_callable(orders: dict[str, Any], scratch: Path, count: int) -> list[Any]:
    """Return so many of the file's pickles: the call, and then a map's items."""

    class WithResults(pickle.Unpickler):
        def persistent_load(self, job: str) -> Any:
            return read_input(orders, scratch, job)

    with (scratch / "callable").open("rb") as file:
        theirs, ours = file.readline().decode().strip(), "{}.{}".format(*sys.version_info)
        if theirs != ours:
            raise Hopeless(f"The function comes from Python {theirs}, but the cluster has {ours}.")
        try:
            return [WithResults(file).load() for _ in range(count)]
        except (ImportError, AttributeError) as error:
            raise Hopeless(
                f"{last_line(error)}. The cluster lacks something that the function or an "
                "argument needs. Send it with software or py_files."
            ) from error


def dumped(value: Any) -> tuple[str, bytes] | None:
    """Return the format and the bytes of what a function has returned, which may be a coroutine."""
    if (value := asyncio.run(value) if inspect.iscoroutine(value) else value) is None:
        return None
    try:
        return results.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise Hopeless(f"{last_line(error)}. So the function's result is lost.") from error


def print_users_part(error: BaseException) -> bool:
    """Print the traceback without our own frames, and return whether any frame was left."""
    traceback.print_exception(type(error), error, frames := users_frames(error))
    return frames is not None


def users_frames(error: BaseException) -> TracebackType | None:
    frames, ours = error.__traceback__, (__name__, f"{__name__}_items", "runpy")
    while frames and frames.tb_frame.f_globals.get("__name__") in ours:
        frames = frames.tb_next
    return frames


def last_line(error: BaseException) -> str:
    """Return what a traceback ends in, without the module of the exception's class."""
    name = type(error).__name__
    with contextlib.suppress(Exception):  # The user's class may fail to describe itself.
        if text := str(error).strip():
            return f"{name}: {text}"
    return name


def note_failure(scratch: Path, cause: str, *, is_final: bool) -> None:
    with contextlib.suppress(OSError):  # On a full disk, the driver reads the output instead.
        (scratch / FAILURE_FILE).write_text(json.dumps([cause[:LONGEST_CAUSE], is_final]))
