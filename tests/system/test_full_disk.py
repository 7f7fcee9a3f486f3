import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import urllib.error
import urllib.request

import pytest

from gateway_client import GatewayServerError
from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.waiting import until


@pytest.fixture
def server(tmp_path):
    """Its state directory is a small disk, mounted in this suite's own namespace."""
    server = GatewayProcess(tmp_path)
    (state := tmp_path / "state").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48M,mode=700", "none", state], check=True)
    try:
        yield server.start()
    finally:
        server.close()
        subprocess.run(["umount", "--lazy", state], check=True)


def health(server):
    try:
        return urllib.request.urlopen(f"{server.url}/api/health").status
    except urllib.error.HTTPError as error:
        return error.code


def fill(server):
    with (
        pytest.raises(OSError, match="No space"),
        (server.directory / "state/filler").open("ab") as f,
    ):
        while True:
            f.write(bytes(4096))
            f.flush()


def test_on_a_full_disk_stop_and_delete_work_and_make_room(server):
    gateway, state = server.client(retry_time=0), server.directory / "state"
    job = gateway.submit_job(os.urandom, [6 * 2**20], n_workers=0)
    job.wait()
    with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(1)
        fill(server)
        with pytest.raises(GatewayServerError, match="disk is full"):
            gateway.new_cluster()
        with pytest.raises(GatewayServerError, match="disk is full"):
            gateway.submit_job(abs, [-1])
        assert health(server) == 503
        assert client.submit(abs, -1).result() == 1
        # These are enough to outgrow the journal, while something else takes all that comes free.
        for number in range(400):
            cluster.adapt(minimum=1, maximum=1 + number % 2)
            fill(server)
    until(lambda: gateway.get_cluster(cluster.name).status.name == "STOPPED")
    fill(server)
    job.delete()
    until(lambda: health(server) == 200 and shutil.disk_usage(state).free > 2**20)
    assert gateway.submit_job(abs, [-1], n_workers=0).result() == 1

    server.end(signal.SIGINT)
    with contextlib.closing(sqlite3.connect(state / "gateway.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_gateway_that_was_killed_starts_on_a_full_disk(server):
    name = server.client().submit()
    until((server.directory / "state/gateway.db.reserve").exists)
    server.end(signal.SIGKILL)
    fill(server)
    gateway = server.start().client()
    gateway.stop_cluster(name)
    until(lambda: gateway.get_cluster(name).status.name == "STOPPED")
