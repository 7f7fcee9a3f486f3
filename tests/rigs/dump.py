"""Prints a dump of today's stored format, for `tests/end_to_end/stored`.

Usage: python -m tests.rigs.dump > tests/end_to_end/stored/NUMBER.sql
"""

import contextlib
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

from .gateway_process import BIN, GatewayProcess
from .waiting import until

KEY = "A" * 43 + "="
# Nothing in a dump may expire, since it is opened for as long as the project lives.
CONFIG = f"""
c.DaskGateway.db_encrypt_keys = [{KEY!r}]
c.DaskGateway.update(db_cluster_max_age="99999 days", job_max_age="99999 days")
c.DaskGateway.update(audit_max_age="99999 days", token_max_lifetime="99999 days")
c.SimpleAuthenticator.admin_password = "admin"
c.Backend.builtin_options = True
"""


def drain(server, *flags):
    command = [BIN / "gateway", "drain", "local", *flags]
    admin = server.client_environment("ada") | {"DASK_GATEWAY__AUTH__KWARGS__PASSWORD": "admin"}
    subprocess.run(command, env=admin, stdout=subprocess.DEVNULL, check=True)


def fill(server):
    """Store a cluster that has ended, a job that is done and one that waits. Returns a token."""
    gateway = server.client()
    asked = {"expires_in": "99999 days"}
    token = gateway._run(lambda: gateway._api.call("POST", "/tokens", body=asked))["token"]
    with gateway.get_or_create("old", environment={"A": "é"}) as cluster:
        cluster.share("bob", access="view")
        script = 'echo working; echo 41 > "$CLUSTER_GATEWAY_RESULT"'
        done = gateway.submit_job(["sh", "-c", script], id="done", cluster=cluster)
        done.result(60)
        cluster.shutdown()
    until(lambda: not gateway.list_clusters(["running", "stopping"]))
    drain(server)
    script = 'echo "$0" "$(cat note)" > "$CLUSTER_GATEWAY_RESULT"'
    waiting = gateway.submit_job(
        ["sh", "-c", script, done], id="waiting", files={"note": b"from a file"}, n_workers=0
    )
    until(lambda: waiting.report().waiting)
    return token


def main():
    with tempfile.TemporaryDirectory() as directory:
        with contextlib.closing(GatewayProcess(Path(directory), CONFIG).start()) as server:
            print("-- Token:", fill(server))
            server.end(signal.SIGTERM)  # Ctrl-C would stop the waiting job.
        with contextlib.closing(sqlite3.connect(f"{directory}/state/gateway.db")) as database:
            print(*database.iterdump(), sep="\n")


if __name__ == "__main__":
    main()
