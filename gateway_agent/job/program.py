"""Runs a job's program until it ends, runs out of time, or cannot succeed any more."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

from ..member import MemberContext
from . import failures
from .ending import Ending
from .engine import JobEngine, Problem
from .relay import OutputRelay

_GRACE = 3
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


def supervise(
    command: list[str], environment: dict[str, str], engine: JobEngine, member: MemberContext
) -> Ending:
    work, relay = member.scratch / "work", OutputRelay()
    memory_kills = failures.count_memory_kills()
    try:
        program = start(command, environment, work, relay.sink)
    except (OSError, ValueError) as error:
        return failures.cannot_run(command[0], error, work, environment)
    try:
        outcome = _wait(program, engine, member)
    finally:
        end_group(program)
        output = relay.finish()
    if isinstance(outcome, Problem):
        if outcome.details:
            # It is printed only now, so that it follows whatever the program says as it is stopped.
            print(outcome.details, file=sys.stderr)
        return Ending(problem=outcome.code, cause=outcome.cause)
    if outcome in _KILLED:
        return Ending(outcome, is_out_of_memory=failures.count_memory_kills() > memory_kills)
    if outcome != 0 and (cause := engine.cause_in(output, outcome)):
        return Ending(outcome, cause=cause, is_final=engine.is_hopeless(cause))
    return Ending(outcome)


def start(
    command: list[str], environment: dict[str, str], work: Path, output: int | None, *inherited: int
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [_utf8(word) for word in command],
        env={_utf8(name): _utf8(value) for name, value in environment.items()},
        cwd=work,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        pass_fds=inherited,
    )


def _wait(
    program: subprocess.Popen[bytes], engine: JobEngine, member: MemberContext
) -> int | Problem:
    """Return the program's exit status, or why it must be ended."""
    outcomes: queue.Queue[int | Problem] = queue.Queue()
    _in_background(lambda: outcomes.put(program.wait()))
    _problem_of(engine, member).add_done_callback(lambda found: outcomes.put(found.result()))
    limit = engine.orders["time_limit"] or None
    try:
        return outcomes.get(timeout=limit and min(limit, threading.TIMEOUT_MAX))
    except queue.Empty:
        return Problem("time_limit", "")


@functools.cache
def _problem_of(engine: JobEngine, member: MemberContext) -> Future[Problem]:
    """One watch serves all the items that a map's driver runs."""

    def watch() -> None:
        if problem := engine.wait_for_problem(member):
            found.set_result(problem)

    found: Future[Problem] = Future()
    _in_background(watch)
    return found


def end_group(program: subprocess.Popen[bytes]) -> None:
    """A process that has left the group is ended later, together with the member."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(program.pid, signal.SIGTERM)
        program.wait(_GRACE)
    with contextlib.suppress(OSError):
        os.killpg(program.pid, signal.SIGKILL)


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
