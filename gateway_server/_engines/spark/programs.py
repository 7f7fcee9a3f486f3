"""Checks a Spark job's program, and tells Spark of its files."""

import itertools
import re
from collections.abc import Collection
from dataclasses import replace

from ..._errors import Invalid
from ..._model import Program
from ..._text import shown
from ...traits import _fits_a_process
from ..base import require_files
from .settings import own_settings

_URL = re.compile(r"[a-z][a-z0-9+.-]*:/.+", re.IGNORECASE)
# Spark reads these as separators, as parts of a URL or as wildcards.
_SPECIAL = re.compile(r"[\s,#:%?*\[\]{}]")


def parse_word(value: object) -> str:
    if not _fits_a_process(value):
        raise ValueError("takes text of up to 100 KiB, with no NUL character")
    return str(value)


def parse_words(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError(f"takes a list, not {type(value).__name__}")
    return [parse_word(word) for word in value]


def with_files_in_settings(program: Program, files: Collection[str]) -> Program:
    """Return the program with its jars and files added to Spark's lists of them.

    Executors get each file that has no other purpose, unless it is in a directory. Spark fetches
    URLs itself, so one may stand in for a file.
    """
    arguments = dict(program.engine_arguments)
    jars = arguments.pop("jars", [])
    named = [*program.named_files, *jars]
    require_files((name for name in named if not _URL.fullmatch(name)), files)
    taken = set(named)
    plain = [name for name in files if name not in taken and "/" not in name]
    lists = {"spark.jars": jars, "spark.submit.pyFiles": program.py_files, "spark.files": plain}
    # The script is in no list, so its name may have spaces.
    script = (program.script or "").replace(" ", "_")
    for name in itertools.chain([script], *lists.values()):
        if _SPECIAL.search(name) and not _URL.fullmatch(name):
            raise Invalid(f"Spark would misread the name {shown(name)}. Rename the file.")
    settings = own_settings(arguments)
    for setting, names in lists.items():
        if joined := ",".join(filter(None, [settings.get(setting), *names])):
            settings[setting] = joined
    if settings:
        arguments["spark_conf"] = settings
    return replace(program, engine_arguments=arguments)
