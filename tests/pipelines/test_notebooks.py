"""Notebooks as jobs, on a real kernel."""

from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from gateway_client import GatewayRequestError, JobError


def write_notebook(name, *sources):
    stale = [new_output("stream", text="from the laptop")]
    defaults = new_code_cell("day = 'none'\nsize = 1", metadata={"tags": ["parameters"]})
    cells = [defaults, *(new_code_cell(source, outputs=stale) for source in sources)]
    nbformat.write(new_notebook(cells=cells), name)
    return name


def printed(path):
    cells = nbformat.read(path, 4).cells
    return [one.get("text") or one.ename for cell in cells for one in cell.outputs]


def test_a_notebook_gets_its_parameters_and_its_cluster(gateway):
    on_a_worker = "import dask, os\nprint(dask.delayed(os.getpid)().compute() != os.getpid())"
    name = write_notebook("day [1].ipynb", "print(day, size)", on_a_worker)
    job = gateway.submit_job(name, parameters={"day": 'it\'s\n"Monday"'})
    [copy] = job.download("out", 120)
    assert job.status() == "done", job.logs()
    assert copy.name == "day [1].executed.ipynb"
    assert printed(copy) == ['it\'s\n"Monday" 1\n', "True\n"]
    assert job.logs() == "".join(printed(copy))


def test_a_map_of_notebooks_keeps_each_copy_and_names_the_cell_that_failed(gateway):
    name = write_notebook("share.ipynb", "print(day)", "print(6 // size)", "print('end')")
    sweep = gateway.map_jobs(name, [{"size": 2}, {"size": 0}], parameters={"day": 5}, max_running=2)
    done, failed = sweep.results("return", 120)
    assert done is None
    assert "ZeroDivisionError: integer division or modulo by zero (in cell 4)" in str(failed)
    sweep.download()
    assert printed("0/share.executed.ipynb") == ["5\n", "3\n", "end\n"]
    assert printed("1/share.executed.ipynb") == ["5\n", "ZeroDivisionError"]


@pytest.mark.filterwarnings("ignore::gateway_client.GatewayWarning")
def test_what_is_no_notebook_or_no_parameter_is_refused_with_the_cause(gateway):
    Path("broken.ipynb").write_text("{")
    with pytest.raises(JobError, match=r"cannot be read as a notebook.*not retried"):
        gateway.submit_job("broken.ipynb", cluster=False, retries=2).result(60)
    with pytest.raises(GatewayRequestError, match="takes parameters, and no arguments"):
        gateway.submit_job("broken.ipynb", ["--day", "5"])
    with pytest.raises(GatewayRequestError, match="unlike 'a; b'"):
        gateway.submit_job("broken.ipynb", parameters={"a; b": 1})
