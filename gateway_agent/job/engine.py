"""What a job's driver leaves to the engine.

Each engine's sub-package has a module `job`, whose `ENGINE` is a subclass of `JobEngine`.
"""

from __future__ import annotations

import contextlib
import importlib
from pathlib import Path
from typing import Any, NamedTuple

from ..member import MemberContext
from . import failures


class Problem(NamedTuple):
    """Why the engine ends a program that is still running."""

    code: str
    """One of the `job_problems` of the engine's part in the gateway."""
    details: str
    """This becomes the end of the job's log."""
    cause: str = ""
    """One line of the details, with which the job's reason then begins."""


class JobEngine:
    """One lives in the driver. A Python program that the driver runs itself has a second one."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self.orders = orders

    def prepare(self, member: MemberContext, environment: dict[str, str]) -> None:
        """Add to the program's `environment` what leads it to its cluster. This is called first.

        If the program can never run here, exit with a sentence. The job is then not retried.
        """

    def command_for(self, script: Path) -> list[str] | None:
        """Return the command to put before a script's name, or None to leave it to the driver."""
        return None

    def wait_for_problem(self, member: MemberContext) -> Problem | None:
        """Block, in a thread, until the program cannot succeed. None means that nothing watches."""
        return None

    def cause_in(self, output: str, status: int) -> str | None:
        """Return the line, from the end of a failed program's output, that says why it failed."""
        return failures.cause_in(output, status)

    def is_hopeless(self, cause: str) -> bool:
        """Return whether a cause from `cause_in` would be that of every attempt."""
        return False

    def around_python(self) -> contextlib.AbstractContextManager[object]:
        """Return the context in which a callable, or a Python script with no command, runs."""
        return contextlib.nullcontext()


def job_engine(orders: dict[str, Any]) -> JobEngine:
    if orders["engine"] is None:  # The job has no cluster.
        return JobEngine(orders)
    module = importlib.import_module(f"..{orders['engine']}.job", __package__)
    engine: JobEngine = module.ENGINE(orders)
    return engine
