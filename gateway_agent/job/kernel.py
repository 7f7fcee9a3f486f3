"""The kernel of a notebook. It has the job's modules and its cluster, as a script would."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from .call import begin
from .engine import job_engine


def main() -> None:
    _, directory, *arguments = sys.argv
    with job_engine(begin(Path(directory))).around_python():
        importlib.import_module("ipykernel.kernelapp").launch_new_instance(arguments)
