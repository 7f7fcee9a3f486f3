"""A request for a job, and the checks that need nothing but the request."""

import glob
import hashlib
import keyword
import re
import secrets
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import PurePosixPath
from typing import Any

from gateway_agent.job.paths import executed_copy, is_notebook, is_plain_path

from .._engines import Engines
from .._errors import Invalid, TooLarge
from .._model import Outcome, OutputsOf, Program, ResultOf, Retries, RunIf, job_request_form
from .._text import is_one_line, shown
from .._units import format_size
from ..traits import _fits_a_process
from .cluster_requests import CreateRequest, as_json, fields_of, folded
from .job_files import JobFiles, as_text

MOST_NEEDED = 100
_LONGEST_ID = 100
LARGEST_SETTINGS = 512 * 1024
"""The most that a job's arguments and settings may take: all of its request but the files."""
_EXECUTABLE = b"#!", b"\x7fELF"


@dataclass(frozen=True, slots=True)
class MapRequest:
    """`_api.models.jobs.NewMap` explains the fields."""

    items: list[Any] | None = None
    result_of: str | None = None
    count: int | None = None
    max_running: int | None = None


@dataclass(frozen=True, slots=True)
class JobRequest:
    """All but the files. Schedules store it as JSON, so a new field needs a default."""

    id: str | None
    title: str | None
    program: Program
    after: tuple[str, ...]
    engine: str | None
    cluster: str | None
    own_cluster: CreateRequest
    max_workers: int | None
    time_limit: float
    failed_runs: Retries
    failed_submissions: Retries
    # The first release has none of the fields that have a default.
    without_cluster: bool = False
    outputs: tuple[str, ...] = ()
    outputs_of: tuple[OutputsOf, ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict)
    run_if: RunIf | None = None
    map: MapRequest | None = None
    steps: "dict[str, JobRequest]" = field(default_factory=dict)
    notify: tuple[str, ...] = ()
    notify_on: tuple[Outcome, ...] = ()
    priority: int = 0
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def needs_upgraded_replicas(self) -> bool:
        is_notebook_job = is_notebook(self.program.script or "")
        return is_notebook_job or any(getattr(self, name) for name in _LATER_FIELDS)

    def digest(self, given: JobFiles) -> str:
        """Return the hash of the request's JSON, as the first release stored it. It blocks."""
        # The JSON is made with numbered gaps for the files, which are then hashed piece by piece.
        gap, named, callable = secrets.token_hex(16), given.named, given.callable
        files = [*named.values(), *filter(None, [callable])]
        form = {name: v for name, v in fields_of(self).items() if v or name not in _LATER_FIELDS}
        form |= {
            **job_request_form(fields_of(self.program), fields_of(self.own_cluster)),
            "id": None,
            "files": {name: f"{gap}{number}{gap}" for number, name in enumerate(named)},
            "callable": f"{gap}{len(named)}{gap}" if callable else None,
        }
        digest = hashlib.sha256()
        for index, part in enumerate(as_json(form).split(gap)):
            for piece in as_text(files[int(part)]) if index % 2 else [part.encode()]:
                digest.update(piece)
        return digest.hexdigest()

    def check_script(self, engines: Engines, name: str, script: bytes) -> str | None:
        """Raise if no engine could run a script that begins so, and return any warning about it."""
        suffixes = engines.script_suffixes
        if not (name.lower().endswith(suffixes) or script.startswith(_EXECUTABLE)):
            kinds = " or ".join(suffixes)
            raise Invalid(f"{shown(name)} is no {kinds} file, so it needs a '#!' line first.")
        if self.engine or self.cluster or engines.implied_by(self.program):
            return None
        return engines.warning_for(name, script)

    def check_size(self) -> None:
        """Raise if the request is large without its files. That part stays in memory."""
        if len(as_json(self)) > LARGEST_SETTINGS:
            raise settings_too_large()

    def needed(self) -> list[str]:
        """Return the ids of the jobs that this one waits for."""
        inputs = (word.job for word in self.program.words if isinstance(word, ResultOf))
        others = [one.job for one in self.outputs_of]
        others += [self.map.result_of] if self.map and self.map.result_of else []
        ids = list(dict.fromkeys(map(folded, (*self.after, *inputs, *others))))
        if len(ids) > MOST_NEEDED:
            raise Invalid(f"A job can wait for {MOST_NEEDED} others.")
        return ids

    def checked_title(self) -> str:
        first = next(iter(self.program.words), self.program.kind)
        title = " ".join((self.title or str(first)).split())[:100]
        return "".join(filter(is_one_line, title))

    def checked_program(self) -> Program:
        """Return the program, once it has passed the checks that hold for every engine."""
        program = self.program
        texts = [word for word in program.words if isinstance(word, str)]
        if not all(map(_fits_a_process, [*texts, *program.py_files])):
            raise Invalid("An argument has up to 100 KiB, and no NUL character.")
        if program.kind == "command" and not texts[0].strip():
            raise Invalid("command starts with the name of a program.")
        words = (ResultOf(folded(w.job)) if isinstance(w, ResultOf) else w for w in program.words)
        return replace(program, words=tuple(words))

    def checked_outputs(self) -> tuple[str, ...]:
        """Return the patterns of the outputs. A notebook's executed copy is always among them."""
        patterns = [_relative("outputs", pattern) or "*" for pattern in self.outputs]
        if is_notebook(script := self.program.script or ""):
            patterns.append(glob.escape(executed_copy(script)))
        return tuple(dict.fromkeys(patterns))

    def checked_outputs_of(self) -> tuple[OutputsOf, ...]:
        return tuple(
            OutputsOf(folded(one.job), _relative("outputs_of", one.directory))
            for one in self.outputs_of
        )

    def checked_parameters(self) -> dict[str, Any]:
        if not is_notebook(self.program.script or ""):
            if self.parameters:
                raise Invalid("parameters are for a notebook. Any other program takes arguments.")
        elif self.program.words[1:]:
            raise Invalid("A notebook takes parameters, and no arguments.")
        for name in self.parameters:
            if not name.isidentifier() or keyword.iskeyword(name):
                raise Invalid(f"A parameter's name is a Python variable, unlike {shown(name)}.")
        return self.parameters


_LATER_FIELDS = [
    one.name for one in fields(JobRequest) if (one.default, one.default_factory) != (MISSING,) * 2
]


def _relative(what: str, given: str) -> str:
    """Return a path in the working directory in its plain form, or "" for that itself."""
    path = str(PurePosixPath(given.strip().replace("\\", "/")))
    if path != "." and not is_plain_path(path):
        raise Invalid(
            f"{what} takes paths in the working directory, such as 'out', not {shown(given)}."
        )
    return "" if path == "." else path


def settings_too_large() -> TooLarge:
    return TooLarge(f"Arguments and settings may take {format_size(LARGEST_SETTINGS)}.")


def checked_id(given: str) -> str:
    job_id = folded(given)
    if not re.fullmatch(rf"\w[\w.:@+-]{{0,{_LONGEST_ID - 1}}}", job_id):
        raise Invalid(
            f"A job's id starts with a letter or digit and has at most {_LONGEST_ID} letters, "
            f"digits and '_.:@+-', unlike {shown(given)}."
        )
    return job_id
