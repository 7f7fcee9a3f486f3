"""A fork server that has loaded something stale forks nothing."""

import os

import pytest

from gateway_backends.local._warm import ForkServer
from gateway_server.backends import WarmUp

LOADING = """
from pathlib import Path

def load():
    settings = Path(__file__).with_name("settings")
    if settings.read_text() == "about to change":
        settings.write_text("changed")
    return [str(settings)]
"""


@pytest.mark.parametrize(("text", "is_replaced"), [("about to change", True), ("steady", False)])
def test_a_change_while_it_loads_counts_as_a_change(tmp_path, text, is_replaced):
    (tmp_path / "loading.py").write_text(LOADING)
    (tmp_path / "settings").write_text(text)
    environment = {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    server = ForkServer(WarmUp("loading:load", environment), os.environ)
    try:
        first, _ = server._running
        server.fork_keeper(tmp_path / "no-member")
        assert (server._running[0] is not first) == is_replaced
    finally:
        server.close()
