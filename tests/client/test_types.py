"""What a type checker, and so an editor, knows of programs that use the client."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

import gateway_client

REPOSITORY = Path(__file__).parents[2]
PROGRAMS = Path(__file__).parent / "typed_programs"
# Reading these libraries would take most of the time, and `make lint` checks our use of them.
CONFIG = """
[mypy]
strict = true
follow_imports = silent
mypy_path = {repository}
[mypy-aiohttp.*,dask.*,distributed.*,ipywidgets.*,numpy.*,pyspark.*,tornado.*,yarl.*]
follow_imports = skip
follow_imports_for_stubs = true
ignore_missing_imports = true
"""
AFTER_THE_README = """
from typing import assert_type
from gateway_client import Blocking, Event, GatewayCluster
assert_type(cluster, GatewayCluster[Blocking])
assert_type(cluster.events(), list[Event])
"""


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """Mypy's errors for all programs, as a list of `(line, code, message)` for each file's name."""
    directory = tmp_path_factory.mktemp("types")
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)[1]
    (directory / "readme.py").write_text(example + AFTER_THE_README)
    (directory / "mypy.ini").write_text(CONFIG.format(repository=REPOSITORY))
    paths = [directory / "readme.py", *PROGRAMS.glob("*.py")]
    mypy = subprocess.run(
        [sys.executable, "-m", "mypy", *paths], cwd=directory, capture_output=True, text=True
    )
    assert f"checked {len(paths)} source files" in mypy.stdout, mypy.stdout + mypy.stderr
    found = {path.name: [] for path in paths}
    pattern = r"^(.+):(\d+): error: (.*)  \[([\w-]+)\]$"
    for path, line, message, code in re.findall(pattern, mypy.stdout, re.M):
        found[Path(path).name].append((int(line), code, message))
    return found


@pytest.mark.parametrize("name", ["readme", "blocking", "asynchronous", "without_modes"])
def test_a_correct_program_has_the_types_that_it_asserts(errors, name):
    assert errors[f"{name}.py"] == []


def test_each_mistake_is_an_error(errors):
    lines = (PROGRAMS / "mistakes.py").read_text().splitlines()
    expected = [
        (number, text.rpartition("# error: ")[2])
        for number, text in enumerate(lines, 1)
        if "# error: " in text
    ]
    assert expected
    assert [(line, code) for line, code, _ in errors["mistakes.py"]] == expected


def test_ipythons_completer_knows_results_and_signatures(tmp_path, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))

    def script(code):
        code = f"from gateway_client import Gateway\nGateway().{code}"
        environment = jedi.InterpreterEnvironment()
        return jedi.Script(code, project=jedi.Project(REPOSITORY), environment=environment)

    assert [one.name for one in script("get_cluster('a').dash").complete()] == ["dashboard_link"]
    [signature] = script("new_cluster().scale(").get_signatures()
    assert signature.params[0].name == "n"


def public_members(cls):
    """Those that this package defines, as opposed to those inherited from Python's classes."""
    for base in cls.__mro__:
        if base.__module__.startswith("gateway_client"):
            for name, member in vars(base).items():
                is_code = inspect.isfunction(member) or isinstance(member, property | classmethod)
                if is_code and not name.startswith("_"):
                    yield name, getattr(cls, name)


@pytest.mark.parametrize("name", ["Gateway", "GatewayCluster", "Job"])
def test_a_method_that_can_return_a_coroutine_is_marked(name):
    """Without the mark, a method would have its blocking type in asynchronous programs too."""
    runs = re.compile(r"return self\.(_gateway\.)?(_run|_change|_close_with)\(")
    sources = {
        attribute: inspect.getsource(member)
        for attribute, member in public_members(getattr(gateway_client, name))
        if inspect.isfunction(member)
    }
    running = {attribute for attribute, source in sources.items() if runs.search(source)}
    assert running
    assert [one for one in running if "@blocking_or_async" not in sources[one]] == []


def test_all_that_is_public_has_a_docstring():
    """The manual's reference is generated from them."""
    classes = [getattr(gateway_client, name) for name in gateway_client.__all__]
    for cls in filter(inspect.isclass, classes):
        # A dataclass without a docstring gets its signature as one.
        assert cls.__doc__ and not cls.__doc__.startswith(f"{cls.__name__}("), cls
        for name, member in public_members(cls):
            assert inspect.getdoc(member), (cls, name)
