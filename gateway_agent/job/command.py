"""The command line and the environment with which a job's program runs."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ..member import MemberContext
from . import results
from .ending import FAILURE_FILE, Ending
from .engine import job_engine
from .files import read_input
from .paths import is_notebook
from .program import supervise


class Command:
    def __init__(self, orders: dict[str, Any], member: MemberContext) -> None:
        """Exits with a sentence if the program can never run here."""
        self.orders, self.scratch, self.work = orders, member.scratch, member.scratch / "work"
        self._member, self._engine = member, job_engine(orders)
        sys.path += [str(self.work / name) for name in ("", *orders["py_files"])]  # For pickles.
        words = [w if isinstance(w, str) else self._result_of(w["job"]) for w in orders["words"]]
        self.environment = {
            **os.environ,
            **orders["environment"],
            "CLUSTER_GATEWAY_JOB": orders["job"],
            "CLUSTER_GATEWAY_ATTEMPT": str(orders["attempt"]),
            "CLUSTER_GATEWAY_RESULT": str(self.scratch / "result"),
        }
        self._engine.prepare(member, self.environment)
        self.is_notebook = orders["kind"] == "script" and is_notebook(words[0])
        self._words = self._with_runner(words)

    def module(self, name: str) -> list[str]:
        """Return the words that run one of the agent's modules in a process of its own."""
        return [sys.executable, str(self._member.files / "agent.zip"), name, str(self.scratch)]

    def run(self, words: Sequence[str] = (), variables: Mapping[str, str] | None = None) -> Ending:
        """Run the program to its end, with these arguments and variables on top of its own."""
        for left_over in ("result", FAILURE_FILE):
            (self.scratch / left_over).unlink(missing_ok=True)
        environment = {**self.environment, **(variables or {})}
        ending = supervise([*self._words, *words], environment, self._engine, self._member)
        if ending.exit_status == 1:
            # Where Python ran under our own code, that knows the exception better than the output.
            with contextlib.suppress(OSError, ValueError):
                failure = json.loads((self.scratch / FAILURE_FILE).read_bytes())
                ending.cause, ending.is_final = failure
        return ending

    def _with_runner(self, words: list[str]) -> list[str]:
        if self.orders["kind"] != "script":
            return self.module("job.call") if self.orders["kind"] == "callable" else words
        if self.is_notebook:
            return [*self.module("job.notebook"), *words]
        if runner := self._engine.command_for(self.work / words[0]):
            return [*runner, *words]
        if words[0].lower().endswith(".py"):
            return [*self.module("job.call"), *words]
        return [f"./{words[0]}", *words[1:]]

    def _result_of(self, job: str) -> str:
        try:
            return results.as_argument(read_input(self.orders, self.scratch, job))
        except Exception as error:  # Unpickling may raise anything.
            sys.exit(f"The result of the job {job!r} cannot be made an argument: {error!r}")
