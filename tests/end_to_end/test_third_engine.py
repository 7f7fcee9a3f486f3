"""An engine that is installed beside the gateway and its client, on the real local backend."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from gateway_client import GatewayRequestError
from gateway_client._engines import catalog
from tests.rigs.gateway_process import BIN, GatewayProcess
from tests.rigs.shout.client import connect, shout
from tests.rigs.waiting import until

ROOT = Path(__file__).parents[2]
ENTRY_POINTS = """\
[cluster_gateway.engines]
shout = tests.rigs.shout.server:ShoutEngine

[cluster_gateway.client_engines]
shout = tests.rigs.shout.client:ShoutEngine
"""
CONFIG = """
    c.Backend.engines = {"shout": {}}
    c.ShoutEngine.mark = "?"
    c.UnsafeLocalBackend.warm_start = False
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Let this process, and those that it starts, find the engine's entry points."""
    packages = tmp_path_factory.mktemp("packages")
    (record := packages / "shout-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: shout\nVersion: 1\n")
    (record / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(packages)
        patch.setenv("PYTHONPATH", f"{packages}{os.pathsep}{ROOT}", prepend=os.pathsep)
        catalog._installed.cache_clear()
        yield
    catalog._installed.cache_clear()


@pytest.fixture(scope="module")
def site(installed, tmp_path_factory):
    with contextlib.closing(GatewayProcess(tmp_path_factory.mktemp("shout"), CONFIG)) as server:
        yield server.start()


def test_a_cluster_is_created_scaled_used_and_stopped(site):
    with site.client().new_cluster(engine="shout", times=2, n_workers=1) as cluster:
        assert (cluster.report.versions, cluster.dashboard_link) == ({"shout": "1"}, None)
        with pytest.raises(GatewayRequestError, match=r"engine is shout. Use shout.connect"):
            cluster.get_client()
        cluster.wait_for_workers(1, 60)
        scheduler = connect(cluster)
        assert shout(scheduler, "hello") == (f"{cluster.name}-worker-1", "HELLO??")

        # The stream resumes, and the next gateway finds the workers' endpoint in its database.
        site.end(signal.SIGKILL)
        site.start()
        cluster.scale(2)
        cluster.wait_for_workers(2, 60)
        assert len({shout(scheduler, "who")[0] for _ in range(2)}) == 2

        cluster.scale(1)
        until(lambda: not site.members(f"{cluster.name}-worker-2"))
        with site.client(resumable=False).connect(cluster.name) as passed_through:
            answer = shout(connect(passed_through), "again")
            assert answer == (f"{cluster.name}-worker-1", "AGAIN??")
        assert site.members(cluster.name)
    assert scheduler.fileno() == -1
    until(lambda: not site.members(cluster.name))


def test_the_command_gives_a_job_the_engines_arguments(site):
    def submit(setting):
        program = "--command", "--", "sh", "-c", 'echo "volume $SHOUT_VOLUME"'
        choices = "--engine", "shout", "--conf", setting, "-n", "0", "--follow"
        command = [BIN / "gateway", "job", "submit", *choices, *program]
        return subprocess.run(
            command, env=site.client_environment(), capture_output=True, text=True
        )

    done = submit("volume=3")
    assert (done.returncode, done.stdout) == (0, "volume 3\n"), done.stderr
    assert "--conf takes times, volume here, not 'loud'" in submit("loud=1").stderr
