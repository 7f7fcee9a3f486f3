import subprocess

import pytest

from tests.rigs.gateway_process import BIN


@pytest.fixture(autouse=True)
def in_a_directory_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def run(server):
    """Runs the `gateway` command, and returns all that it has printed."""

    def run(*words, status=0, input=None):
        done = subprocess.run(
            [BIN / "gateway", *words],
            env=server.client_environment(),
            input=input or "",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
