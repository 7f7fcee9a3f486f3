"""What each released format stored still opens. A dump is never changed; a new format adds one."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from gateway_client import BasicAuth, Gateway, TokenAuth
from tests.rigs.gateway_process import GatewayProcess

DUMPS = sorted(Path(__file__).with_name("stored").glob("*.sql"))
CONFIG = """
c.DaskGateway.db_encrypt_keys = ["A" * 43 + "="]
c.DaskGateway.update(db_cluster_max_age="99999 days", job_max_age="99999 days")
c.DaskGateway.update(audit_max_age="99999 days", token_max_lifetime="99999 days")
c.SimpleAuthenticator.admin_password = "admin"
c.Backend.builtin_options = True
"""


@pytest.mark.parametrize("dump", DUMPS, ids=lambda path: path.stem)
def test_clusters_jobs_and_tokens_come_back_and_a_waiting_job_runs(dump, tmp_path):
    server, script = GatewayProcess(tmp_path, CONFIG), dump.read_text()
    (tmp_path / "state").mkdir(0o700)
    with contextlib.closing(sqlite3.connect(tmp_path / "state/gateway.db")) as database:
        database.executescript(script)
    with contextlib.closing(server.start()):
        gateway = Gateway(server.url, auth=TokenAuth(script.split()[2]))
        cluster = gateway.get_cluster("old")
        assert cluster.options["environment"] == {"A": "é"}
        assert (cluster.reason.code, cluster.shares[0].name) == ("requested", "bob")
        assert "Scheduler at" in gateway.get_logs("old")["scheduler"]
        done = gateway.get_job("done")
        assert (done.result(), done.logs()) == (b"41\n", "working\n")
        admin = Gateway(server.url, auth=BasicAuth("ada", "admin"))
        admin._run(admin._api.call, "DELETE", "/backends", "local", "drain")
        assert gateway.get_job("waiting").result(60) == b"41 from a file\n"
