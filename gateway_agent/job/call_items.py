"""The process in which a map's function runs, for one item after another."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from . import results
from .call import Hopeless, begin, dumped, last_line, load_callable, print_users_part, users_frames
from .engine import job_engine
from .files import read_items


def main() -> None:
    _, directory, descriptor = sys.argv
    orders, scratch = begin(Path(directory)), Path(directory)
    driver: Connection[Any, Any] = Connection(int(descriptor))
    os.set_inheritable(driver.fileno(), False)
    driver.recv()
    with job_engine(orders).around_python(), contextlib.suppress(EOFError):
        try:
            items = read_items(orders, scratch)
            (function, args, kwargs), *rest = load_callable(orders, scratch, 1 + (items is None))
        except (Hopeless, SystemExit) as refusal:
            driver.send(str(refusal))
            return
        items = rest[0] if items is None else items
        driver.send(len(items))
        while True:
            index, variables = driver.recv()
            os.environ.update(variables)
            driver.send(_outcome(functools.partial(function, items[index], *args, **kwargs)))


def _outcome(call: Callable[[], Any]) -> tuple[Any, ...]:
    """Return the fields of an `Outcome`."""
    try:
        return None, *(dumped(call()) or ())
    except Hopeless as error:
        return (str(error),)
    except SystemExit as leaving:
        return (None,) if leaving.code in (0, None) else (last_line(leaving),)
    except Exception as error:
        print_users_part(error)
        # A pickle has no traceback. Python prints notes where the exception is raised again.
        frames = "".join(traceback.format_tb(users_frames(error)))
        with contextlib.suppress(Exception):  # Each class refuses in its own way.
            note = f"In item {os.environ['CLUSTER_GATEWAY_ITEM']}:\n{frames.rstrip()}"
            error.__notes__ = [*getattr(error, "__notes__", ()), note]
            return last_line(error), *_dumped_exception(error)
        return (last_line(error),)


def _dumped_exception(error: Exception) -> tuple[str, bytes]:
    """Pickle calls the class with the exception's `args`, which many classes do not expect."""
    with contextlib.suppress(Exception):
        if str(results.load(*(plain := results.dump(error)))) == str(error):
            return plain
    return results.dump(_WithoutInit(error))


class _WithoutInit:
    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self._error
        return type(error).__new__, (type(error),), {**vars(error), "args": error.args}
