"""The local backend with members that run as the user who asks."""

import os
import pwd
import signal
import subprocess

import pytest

from gateway_backends.local import LocalBackend
from gateway_client import GatewayRequestError
from gateway_server.backends.conformance import BackendConformance
from tests.rigs.accounts import SYSTEM_PYTHON, as_user, run, shared_directory
from tests.rigs.floods import BoundsItsLogs, check_a_stop_frees, small_disk
from tests.rigs.gateway_process import member_processes

pytestmark = pytest.mark.timeout(900)


class TestAsTheRequestingUser(BackendConformance, BoundsItsLogs):
    @pytest.fixture
    def owner(self):
        return "gw-alice"

    @pytest.fixture
    def make_backend(self):
        members = str(shared_directory() / "members")
        return lambda: LocalBackend(
            python=SYSTEM_PYTHON, clusters_directory=members, sigterm_timeout=0.3
        )

    async def test_a_member_that_has_filled_the_disk_is_stopped(self, bench):
        with small_disk(shared_directory() / "small") as disk:
            await bench.backend.cleanup()
            bench.backend.clusters_directory = str(disk)
            await bench.backend.setup(bench.context)
            await check_a_stop_frees(bench, disk)


JOB = """
import os, sys
from gateway_client import BasicAuth, Gateway

gateway = Gateway(sys.argv[1], auth=BasicAuth(password=sys.argv[2]))
cluster = gateway.new_cluster(n_workers=1, shutdown_on_close=False, environment={"MINE": "1"})
who = lambda: (os.getresuid(), sorted(os.getgroups()), os.environ["HOME"], os.environ["MINE"])
with cluster.get_client() as client:
    print(client.submit(who).result() == client.run_on_scheduler(who), client.submit(who).result())
"""


def test_members_have_the_users_identity_and_are_kept_from_others(launch, wheel_environment):
    members = shared_directory() / "members"
    server = launch(f"""
        c.DaskGateway.backend_class = "local-per-user"
        c.SimpleAuthenticator.allow_impersonation = True
        c.Backend.builtin_options = True
        c.LocalBackend.python = "{wheel_environment}/python"
        c.LocalBackend.clusters_directory = "{members}"
    """)
    alice = pwd.getpwnam("gw-alice")
    password = server.client().auth.password
    printed = run(
        *as_user("gw-alice", wheel_environment / "python", "-c", JOB, server.url, password)
    )
    assert printed == f"True {((alice.pw_uid,) * 3, [alice.pw_gid, 52100], alice.pw_dir, '1')}\n"

    [key] = members.glob("*/*scheduler/files/key.pem")
    assert "PRIVATE KEY" in run(*as_user("gw-alice", "cat", key))
    for user, path in [("gw-bob", key), ("gw-alice", server.directory / "state/encryption-key")]:
        assert subprocess.run(as_user(user, "cat", path), capture_output=True).returncode
    keepers = [p for p in member_processes(shared_directory()) if p.uids().real == os.getuid()]
    assert len(keepers) == 2 and not any("MINE" in keeper.environ() for keeper in keepers)

    for user in ("root", "gw-nobody"):
        with pytest.raises(GatewayRequestError, match="account"):
            server.client(user).submit()
    server.end(signal.SIGINT)
    assert not member_processes(shared_directory())
