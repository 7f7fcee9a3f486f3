"""A request for a job, and the checks that need nothing but the request."""

import base64
import hashlib
import io
import itertools
import re
import zipfile
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from .._errors import Invalid, TooLarge
from .._model import Program, ResultOf, Retries
from .._text import is_one_line, shown
from .._units import format_size
from ..traits import _fits_a_process
from .cluster_requests import CreateRequest, as_json, folded

MOST_FILES = 1000
MOST_NEEDED = 100
_LONGEST_ID = 100
_LONGEST_NAME = 1000
LARGEST_ORDERS = 512 * 1024
MOST_MARKS = LARGEST_ORDERS + MOST_FILES * (_LONGEST_NAME + 2)
"""The most brackets, commas and colons that the JSON of a job within its limits can have."""
_EXECUTABLE = b"#!", b"\x7fELF"
_URL = re.compile(r"[a-z][a-z0-9+.-]*:/.+", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class JobRequest:
    id: str | None
    title: str | None
    program: Program
    callable: str | None
    """This and the files are in base64."""
    files: dict[str, str]
    jars: tuple[str, ...]
    after: tuple[str, ...]
    engine: str | None
    cluster: str | None
    own_cluster: CreateRequest
    max_workers: int | None
    time_limit: float
    failed_runs: Retries
    failed_submissions: Retries

    @property
    def spark_fields(self) -> list[str]:
        """Those that are given, and mean something only to Spark."""
        program = self.program
        given = {
            "main_class": program.main_class,
            "jars": self.jars,
            "spark_conf": program.spark_conf,
            "spark_version": program.spark_version,
            "a jar": program.kind == "script" and str(program.words[0]).lower().endswith(".jar"),
        }
        return [name for name, value in given.items() if value]

    def digest(self) -> str:
        return hashlib.sha256(as_json(replace(self, id=None)).encode()).hexdigest()

    def check_script(self) -> str | None:
        """Returns a warning, or raises. It blocks."""
        if self.program.kind != "script" or (name := str(self.program.words[0])) not in self.files:
            return None
        script = _decoded(name, self.files[name])
        if not (name.lower().endswith((".py", ".jar")) or script.startswith(_EXECUTABLE)):
            raise Invalid(f"{shown(name)} is no .py or .jar file, so it needs a '#!' line first.")
        is_undecided = not (self.engine or self.cluster or self.spark_fields)
        if is_undecided and re.search(rb"(?m)^[ \t]{0,40}(import|from) pyspark\b", script):
            return f"{name} uses pyspark, but its cluster is Dask's. Choose the engine spark."
        return None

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

    def checked_program(self, engine: str) -> Program:
        program = self.program
        if engine != "spark" and self.spark_fields:
            raise Invalid(
                f"{self.spark_fields[0]} is for Spark, but this job's engine is {engine}."
            )
        texts = [word for word in program.words if isinstance(word, str)]
        others = program.main_class or "", *program.py_files, *self.jars
        if not all(map(_fits_a_process, [*texts, *others])):
            raise Invalid("An argument has up to 100 KiB, and no NUL character.")
        if program.kind == "command" and not texts[0].strip():
            raise Invalid("command starts with the name of a program.")
        for name in (*texts[: program.kind == "script"], *program.py_files, *self.jars):
            if name not in self.files and not (engine == "spark" and _URL.fullmatch(name)):
                raise Invalid(f"{shown(name)} is not among the job's files.")
        words = (ResultOf(folded(w.job)) if isinstance(w, ResultOf) else w for w in program.words)
        program = replace(program, words=tuple(words))
        return replace(program, spark_conf=self._with_files()) if engine == "spark" else program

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

    def _with_files(self) -> dict[str, str]:
        """Executors get each file that has no other purpose, if it is not in a directory."""
        program = self.program
        taken = {*program.words[: program.kind == "script"], *program.py_files, *self.jars}
        plain = [name for name in self.files if name not in taken and "/" not in name]
        lists = {"jars": self.jars, "submit.pyFiles": program.py_files, "files": plain}
        settings = dict(program.spark_conf)
        script = [str(word).replace(" ", "_") for word in program.words[: program.kind == "script"]]
        for name in (*script, *itertools.chain(*lists.values())):
            if not _URL.fullmatch(name) and re.search(r"[\s,#:%?*\[\]{}]", name):
                raise Invalid(f"Spark would misread the name {shown(name)}. Rename the file.")
        for part, names in lists.items():
            if joined := ",".join(filter(None, [settings.get(f"spark.{part}"), *names])):
                settings[f"spark.{part}"] = joined
        return settings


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
