"""The two ways to run one item of a map: in a process of its own, or in one that stays."""

from __future__ import annotations

import signal
import socket
import subprocess
import sys
import time
from typing import Any, NamedTuple

from ..durations import format_duration
from ..words import how_it_exited
from . import results
from .command import Command
from .ending import Ending
from .files import read_items
from .program import end_group, start

_LOOK_EVERY = 0.5


class Outcome(NamedTuple):
    """`format` and `data` are those of the result or, after a failure, of the exception."""

    failure: str | None
    format: str | None = None
    data: bytes = b""


class ItemRunner:
    count: int

    def run(self, index: int, variables: dict[str, str]) -> Outcome:
        raise NotImplementedError

    def close(self) -> None:
        pass


def item_runner(command: Command) -> ItemRunner:
    """Exits with a sentence if no item could ever run."""
    return _Calls(command) if command.orders["kind"] == "callable" else _Programs(command)


class _Programs(ItemRunner):
    def __init__(self, command: Command) -> None:
        self._command, self._items = command, read_items(command.orders, command.scratch) or []
        self.count = len(self._items)

    def run(self, index: int, variables: dict[str, str]) -> Outcome:
        command, result = self._command, self._command.scratch / "result"
        as_word = results.as_json if command.is_notebook else results.as_argument
        ending = command.run([as_word(self._items[index])], variables)
        try:
            if ending.exit_status != 0:
                return Outcome(_failure(ending, command.orders))
            if not result.is_file():
                return Outcome(None)
            with result.open("rb") as file:
                return Outcome(None, "bytes", file.read(command.orders["largest_result"] + 1))
        finally:
            result.unlink(missing_ok=True)  # Or else it would pass for the result of the whole map.


class _Calls(ItemRunner):
    """The function is loaded once, and again only after an item has ended its process."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        if isinstance(count := self._start(), str):
            sys.exit(count)
        self.count = count

    def run(self, index: int, variables: dict[str, str]) -> Outcome:
        if self._process is None and isinstance(problem := self._start(), str):
            return Outcome(problem)
        answer = self._ask((index, variables), self._command.orders["time_limit"])
        if isinstance(answer, Ending):
            return Outcome(_failure(answer, self._command.orders))
        return Outcome(*answer)

    def close(self) -> None:
        if self._process:
            self._connection.close()
            end_group(self._process)
            self._process.wait()
            self._process = None

    def _start(self) -> int | str:
        """Return the number of items, or why the function cannot be loaded."""
        from multiprocessing.connection import Connection  # Most drivers do without it.

        command, (ours, theirs) = self._command, socket.socketpair()
        with theirs:
            words = [*command.module("job.call_items"), str(theirs.fileno())]
            self._process = start(words, command.environment, command.work, None, theirs.fileno())
        self._connection: Connection[Any, Any] = Connection(ours.detach())
        answer: int | str | Ending = self._ask(None, 0)
        if not isinstance(answer, int):
            self.close()
        return _failure(answer, command.orders) if isinstance(answer, Ending) else answer

    def _ask(self, question: object, time_limit: float) -> Any:
        """Return the process's answer or, if none comes, an `Ending`."""
        process, began = self._process, time.monotonic()
        assert process is not None
        try:
            self._connection.send(question)
            # A process that it has forked may hold the connection open after its death.
            while not self._connection.poll(_LOOK_EVERY) and process.poll() is None:
                if time_limit and time.monotonic() > began + time_limit:
                    self.close()
                    return Ending(problem="time_limit")
            if self._connection.poll():
                return self._connection.recv()
        except (EOFError, OSError):
            time.sleep(_LOOK_EVERY / 5)  # Its own exit status says more than that of our signal.
        self.close()
        return Ending(process.returncode)


def _failure(ending: Ending, orders: dict[str, Any]) -> str:
    if ending.problem == "time_limit":
        return f"It reached its time limit of {format_duration(orders['time_limit'])}."
    if ending.exit_status is None or not ending.has_run:
        return ending.cause or str(ending.problem)
    text = f"Its program {how_it_exited(ending.exit_status)}."
    if ending.exit_status == -signal.SIGKILL:
        text += " It may have run out of memory; if so, raise driver_memory."
    return f"{ending.cause.rstrip('.')}. {text}" if ending.cause else text
