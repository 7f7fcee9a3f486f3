"""The README, the examples and the sample configs, run as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from gateway_server._config import build_site, read_config
from tests.rigs.certificates import self_signed

REPOSITORY = Path(__file__).parents[2]
SECRETS = "PASSWORD", "PROXY_SECRET", "CLIENT_SECRET"
LAST_LINES = {
    "adaptive.py": "pi is about 3.14",
    "asynchronous.py": "5050",
    "sweep.py": "10 timings are in timings.csv",
}


def last_line(server, *arguments):
    output = subprocess.check_output([sys.executable, *arguments], env=server.client_environment())
    return output.decode().splitlines()[-1]


@pytest.mark.parametrize(
    ("page", "line"),
    [
        ("README.md", "100000000.0"),
        ("docs/how-to/users/retry-and-chain-jobs.md", "2500.0"),
        ("docs/how-to/users/maps.md", "[2.0, ZeroDivisionError('division by zero'), 0.25]"),
    ],
)
def test_the_first_example_of_a_page(server, page, line):
    code = re.search(r"```python\n(.*?)```", (REPOSITORY / page).read_text(), re.S)[1]
    assert last_line(server, "-c", code) == line


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("examples/*.py")), ids=lambda p: p.name)
def test_an_example(server, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert last_line(server, path) == LAST_LINES[path.name]


@pytest.mark.parametrize("path", sorted(REPOSITORY.glob("config/*.py")), ids=lambda p: p.name)
def test_a_sample_config_loads_without_warnings(path, tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    variables = {"TLS_CERT": certificate, "TLS_KEY": key, **dict.fromkeys(SECRETS, "x")}
    for name, value in variables.items():
        monkeypatch.setenv(f"GATEWAY_{name}", value)
    assert build_site(read_config(path)).warnings == []
