"""Dask's `PipInstall` plug-in, where the site has another version of the package."""

import pytest

from tests.rigs.accounts import run, shared_directory
from tests.rigs.packages import pip_install

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize(
    ("backend", "options"),
    [("local", []), ("local-per-user", ["--user"])],
    ids=["the account may change the site's packages", "it may not"],
)
def test_the_sites_version_is_hidden_and_stays(launch, wheel_environment, backend, options):
    python = wheel_environment / "python"
    server = launch(f"""
        c.DaskGateway.backend_class = "{backend}"
        c.SimpleAuthenticator.allow_impersonation = True
        c.LocalBackend.python = "{python}"
        c.LocalBackend.clusters_directory = "{shared_directory() / "members"}"
    """)
    sites = run(python, "-m", "pip", "freeze")
    assert "alembic==" in sites

    gateway = server.client("gw-alice")
    with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(1)
        for version in (998, 999):
            pip_install(client, "alembic", version, *options, restart_workers=True)
            found = client.submit(lambda: __import__("alembic").VERSION, pure=False).result()
            assert found == version
    assert run(python, "-m", "pip", "freeze") == sites
