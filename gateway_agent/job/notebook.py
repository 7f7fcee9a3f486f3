"""Runs a notebook with its parameters. The executed copy is saved after each cell."""

from __future__ import annotations

import importlib.util
import json
import os
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

from .call import note_failure
from .paths import executed_copy

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# These two tags are papermill's, so notebooks that were written for it work here.
_DEFAULTS, _INJECTED = "parameters", "injected-parameters"
_TIME_TO_START = 300


def main() -> None:
    archive, directory, name, *item = sys.argv
    scratch = Path(directory)
    if missing := [one for one in ("nbclient", "ipykernel") if not importlib.util.find_spec(one)]:
        _fail(scratch, f"A notebook needs {' and '.join(missing)}. Add that to the job's software.")
    parameters = json.loads((scratch / "orders.json").read_bytes())["parameters"]
    for value in map(json.loads, item):
        parameters.update(value if isinstance(value, dict) else {"item": value})
    notebook = _read(scratch, name)
    if odd := [key for key in parameters if not key.isidentifier()]:
        _fail(scratch, f"A parameter's name is a Python variable, unlike {odd[0][:80]!r}.")
    _inject(notebook, parameters)
    _execute(notebook, Path(executed_copy(name)), [sys.executable, archive, "job.kernel"], scratch)


def _read(scratch: Path, name: str) -> Any:
    nbformat = importlib.import_module("nbformat")
    try:
        notebook = nbformat.reads(Path(name).read_text("utf-8-sig"), as_version=4)
    except Exception as error:  # Each version of the format refuses in its own way.
        _fail(scratch, f"{name} cannot be read as a notebook: {str(error)[:200]}")
    if (language := notebook.metadata.get("kernelspec", {}).get("language", "python")) != "python":
        _fail(scratch, f"{name} is in {language}, and only Python notebooks can be jobs.")
    # Or else the cells after a failure would show what they gave on somebody's laptop.
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return notebook


def _inject(notebook: Any, parameters: dict[str, Any]) -> None:
    """Add a cell with the parameters, after the one that has their defaults or else first."""
    if not parameters:
        return
    cells = [cell for cell in notebook.cells if _INJECTED not in cell.metadata.get("tags", ())]
    tagged = (n for n, cell in enumerate(cells, 1) if _DEFAULTS in cell.metadata.get("tags", ()))
    if not (place := next(tagged, 0)):
        print(f"No cell has the tag {_DEFAULTS!r}, so the parameters come first.", file=sys.stderr)
    source = "\n".join(f"{name} = {value!r}" for name, value in parameters.items())
    cell = importlib.import_module("nbformat").v4.new_code_cell(
        source, metadata={"tags": [_INJECTED]}
    )
    if notebook.nbformat_minor < 5:
        del cell["id"]
    notebook.cells = [*cells[:place], cell, *cells[place:]]


def _execute(notebook: Any, copy: Path, kernel: list[str], scratch: Path) -> None:
    nbclient, nbformat = map(importlib.import_module, ("nbclient", "nbformat"))
    latest = [0]

    def on_start(cell_index: int, **_: Any) -> None:
        latest[0] = cell_index + 1

    def on_end(cell: Any, **_: Any) -> None:
        for output in cell.outputs:
            text = output.get("text") or "".join(
                f"{line}\n" for line in output.get("traceback", ())
            )
            print(_COLOUR.sub("", text), end="")
        nbformat.write(notebook, copy)

    client = nbclient.NotebookClient(
        notebook,
        _kernel_manager(kernel, scratch),
        startup_timeout=_TIME_TO_START,
        on_cell_execute=on_start,
        on_cell_executed=on_end,
    )
    try:
        client.execute(cleanup_kc=True)
    except nbclient.exceptions.CellExecutionError as error:
        _fail(scratch, f"{error.ename}: {error.evalue} (in cell {latest[0]})", is_final=False)
    except nbclient.exceptions.DeadKernelError:
        cause = f"The kernel died in cell {latest[0]}. If for memory, raise driver_memory."
        _fail(scratch, cause, is_final=False)
    finally:
        nbformat.write(notebook, copy)


def _kernel_manager(kernel: list[str], scratch: Path) -> Any:
    jupyter = importlib.import_module("jupyter_client")
    os.environ.setdefault("IPYTHONDIR", str(scratch / "ipython"))  # The home may be read-only.
    words = [*kernel, str(scratch), "-f", "{connection_file}", "--HistoryManager.enabled=False"]

    class OwnKernel(jupyter.kernelspec.KernelSpecManager):  # type: ignore[name-defined,misc]
        def get_kernel_spec(self, kernel_name: str) -> Any:
            return jupyter.kernelspec.KernelSpec(argv=words, language="python")

    # Any account on the node could listen in on a TCP port. A socket's whole path may be too long.
    return jupyter.AsyncKernelManager(
        kernel_spec_manager=OwnKernel(),
        transport="ipc",
        ip="../kernel",
        connection_file=str(scratch / "kernel.json"),
    )


def _fail(scratch: Path, cause: str, *, is_final: bool = True) -> NoReturn:
    note_failure(scratch, cause, is_final=is_final)
    sys.exit(cause)
