"""A request for a job, and the checks that need nothing but the request."""

import base64
import hashlib
import io
import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from .._engines import Engines
from .._errors import Invalid, TooLarge
from .._model import Program, ResultOf, Retries, job_request_form
from .._text import is_one_line, shown
from .._units import format_size
from ..traits import _fits_a_process
from .cluster_requests import CreateRequest, as_json, fields_of, folded

MOST_FILES = 1000
MOST_NEEDED = 100
_LONGEST_ID = 100
_LONGEST_NAME = 1000
LARGEST_ORDERS = 512 * 1024
MOST_MARKS = LARGEST_ORDERS + MOST_FILES * (_LONGEST_NAME + 2)
"""The most brackets, commas and colons that the JSON of a job within its limits can have."""
_EXECUTABLE = b"#!", b"\x7fELF"


@dataclass(frozen=True, slots=True)
class JobRequest:
    id: str | None
    title: str | None
    program: Program
    callable: str | None
    """This and the files are in base64."""
    files: dict[str, str]
    after: tuple[str, ...]
    engine: str | None
    cluster: str | None
    own_cluster: CreateRequest
    max_workers: int | None
    time_limit: float
    failed_runs: Retries
    failed_submissions: Retries

    def digest(self) -> str:
        released = job_request_form(fields_of(self.program), fields_of(self.own_cluster))
        form = fields_of(self) | released | {"id": None}
        return hashlib.sha256(as_json(form).encode()).hexdigest()

    def check_script(self, engines: Engines) -> str | None:
        """Raise if no engine could run the script, and return any warning about it. It blocks."""
        if (name := self.program.script) is None or name not in self.files:
            return None
        script, suffixes = _decoded(name, self.files[name]), engines.script_suffixes
        if not (name.lower().endswith(suffixes) or script.startswith(_EXECUTABLE)):
            kinds = " or ".join(suffixes)
            raise Invalid(f"{shown(name)} is no {kinds} file, so it needs a '#!' line first.")
        if self.engine or self.cluster or engines.implied_by(self.program):
            return None
        return engines.warning_for(name, script)

    def check_size(self) -> None:
        """A body may be large for its files alone: the rest is held in memory, and read often."""
        if len(as_json(replace(self, files={}, callable=None))) > LARGEST_ORDERS:
            raise orders_too_large()

    def needed(self) -> list[str]:
        inputs = (word.job for word in self.program.words if isinstance(word, ResultOf))
        ids = list(dict.fromkeys(map(folded, (*self.after, *inputs))))
        if len(ids) > MOST_NEEDED:
            raise Invalid(f"A job can wait for {MOST_NEEDED} others.")
        return ids

    def checked_title(self) -> str:
        first = next(iter(self.program.words), "callable")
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

    def archive(self, largest: int) -> bytes:
        """What the driver unpacks. It blocks."""
        if len(self.files) > MOST_FILES:
            raise TooLarge(f"A job may have {MOST_FILES} files. Pack them into an archive.")
        contents = {f"work/{_checked_name(name)}": text for name, text in self.files.items()}
        folders = {str(folder) for name in contents for folder in PurePosixPath(name).parents}
        if both := folders & contents.keys():
            raise Invalid(f"{shown(both.pop()[5:])} cannot be both a file and a directory.")
        contents |= {"callable": self.callable} if self.callable else {}
        buffer, size = io.BytesIO(), 0
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, text in contents.items():
                data = _decoded(name.removeprefix("work/"), text)
                if (size := size + len(data)) > largest:
                    raise TooLarge(f"A job's files may take {format_size(largest)} together.")
                archive.writestr(name, data)
        return buffer.getvalue()


def orders_too_large() -> TooLarge:
    return TooLarge(f"Arguments and settings may take {format_size(LARGEST_ORDERS)}.")


def checked_id(given: str) -> str:
    job_id = folded(given)
    if not re.fullmatch(rf"\w[\w.:@+-]{{0,{_LONGEST_ID - 1}}}", job_id):
        raise Invalid(
            f"A job's id starts with a letter or digit and has at most {_LONGEST_ID} letters, "
            f"digits and '_.:@+-', unlike {shown(given)}."
        )
    return job_id


def _checked_name(name: str) -> str:
    parts = name.split("/")
    is_plain = is_one_line(name) and not name.startswith("-") and len(name) <= _LONGEST_NAME
    if not is_plain or any(p in ("", ".", "..") or len(p.encode()) > 255 for p in parts):
        raise Invalid(
            f"A file's name is a plain relative path such as 'data/a.csv', not {shown(name)}."
        )
    return name


def _decoded(name: str, text: str) -> bytes:
    try:
        data = base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Invalid(f"The content of {shown(name)} is not base64.") from None
    # With Windows' line ends, neither the interpreter nor a shell's keywords would be found.
    is_script = data.startswith(b"#!") and data.partition(b"\n")[0].endswith(b"\r")
    return data.replace(b"\r\n", b"\n") if is_script else data
