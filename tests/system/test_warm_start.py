"""Members of other accounts that are forked from root's process."""

import pytest

from tests.rigs.accounts import as_user, home, run, shared_directory
from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.portraits import portraits_of


@pytest.fixture
def server(tmp_path, wheel_environment):
    config = f"""
        c.SimpleAuthenticator.allow_impersonation = True
        c.LocalBackend.clusters_directory = {str(shared_directory() / "warm-members")!r}
        c.LocalBackend.inherited_environment = ["PATH", "LANG", "DASK_ROOT_CONFIG"]
        c.DaskGateway.backends = {{
            "warm": {{"backend_class": "local-per-user"}},
            "cold": {{"backend_class": "local-per-user", "warm_start": False}},
        }}
    """
    server = GatewayProcess(tmp_path, config)
    server.command[0] = wheel_environment / "gateway-server"
    (settings := shared_directory() / "dask-settings").mkdir(mode=0o755)
    (settings / "all.yaml").write_text("for-all: 1")
    (settings / "root.yaml").touch(0o600)
    (settings / "root.yaml").write_text("password: only-for-root")
    server.environment |= {"DASK_ROOT_CONFIG": str(settings), "LANG": "C.UTF-8"}
    yield server.start()
    server.close()


def test_a_fork_is_the_same_as_a_cold_member_or_else_the_start_is_cold(server):
    def portraits(user, backend):
        with server.client(user).new_cluster(n_workers=1, backend=backend) as cluster:
            return portraits_of(cluster)

    warm, cold = portraits("gw-alice", "warm"), portraits("gw-alice", "cold")
    assert [one["is_warm"] for one in warm + cold] == [True, True, False, False]
    assert [one["same"] for one in warm] == [one["same"] for one in cold]
    assert "for-all" in warm[0]["same"]["settings"]
    assert "only-for-root" not in warm[0]["same"]["settings"]

    own = home("gw-bob") / ".config/dask"
    run(*as_user("gw-bob", "sh", "-c", f"mkdir -p {own}; echo 'of-bob: 1' > {own}/own.yaml"))
    try:
        for one in portraits("gw-bob", "warm"):
            assert not one["is_warm"]
            assert "of-bob" in one["same"]["settings"]
    finally:
        (own / "own.yaml").unlink()
