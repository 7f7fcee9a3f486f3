"""A gateway on SQLite is upgraded in place, under clusters, jobs, and a client of each version."""

import contextlib
import signal
import sqlite3

import pytest

from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.recorded_job import has_finished, has_whole_log, let_finish, runs_of
from tests.rigs.versions import LATEST_SCHEMA, WORKING_TREE, Installed
from tests.rigs.waiting import until
from tests.upgrade.checks import (
    CONFIG,
    check_job,
    check_nothing_is_left,
    scale,
    stop,
    wait_for_workers,
)
from tests.upgrade.user import user_of


@pytest.fixture
def site(commit, tmp_path):
    """The gateway's own installation, so that the upgrade leaves the old client as it is."""
    return Installed(commit, tmp_path / "site")


@pytest.fixture
def server(site, tmp_path):
    with contextlib.closing(site.start(GatewayProcess(tmp_path / "gateway", CONFIG))) as server:
        yield server


@pytest.fixture
def users(release, server, tmp_path):
    """One account, with the release's client and with the working tree's."""
    with user_of(release, server, tmp_path) as old, user_of(WORKING_TREE, server, tmp_path) as new:
        yield old, new


@pytest.mark.timeout(600)
def test_everything_goes_on_after_an_upgrade(release, site, server, users, tmp_path):
    old, new = users
    fixed, adaptive = old.call("submit", n_workers=2), new.call("submit")
    new.call("adapt_cluster", adaptive, 0, 1)
    old.submit_job("done", 10)
    old.submit_job("running", 100, waits=True)
    new.submit_job("ends-unheard", 5, waits=True, cluster=fixed)
    old.submit_job("waiting", 10, adds_to="running")
    token = release.command(server, "token", "create")
    wait_for_workers(old, fixed, 2)
    on_fixed, on_adaptive = old.hold_futures(fixed), new.hold_futures(adaptive)
    old.print_on_members(fixed, "before the upgrade")
    check_job(old, tmp_path, "done", 45)
    until(lambda: runs_of(tmp_path, "running") and runs_of(tmp_path, "ends-unheard"))
    assert old.jobs() == {
        "done": "done",
        "running": "running",
        "ends-unheard": "running",
        "waiting": "waiting",
    }

    site.upgrade()
    assert server.end(signal.SIGTERM) == 0
    let_finish(tmp_path, "ends-unheard")
    until(lambda: has_finished(tmp_path, "ends-unheard"))
    site.start(server)
    assert schema_of(server) == LATEST_SCHEMA

    assert old.held_values(fixed) == on_fixed
    assert new.held_values(adaptive) == on_adaptive
    check_the_running_and_the_waiting_job(release, server, old, tmp_path)
    for user in users:
        assert {fixed, adaptive} <= user.clusters(token)
        results = {"done": 45, "ends-unheard": 10, "running": 4950, "waiting": 4950 + 45}
        for job, result in results.items():
            check_job(user, tmp_path, job, result)
    check_the_fixed_cluster(release, server, old, fixed, on_fixed)
    check_the_adaptive_cluster(server, new, adaptive)
    check_new_work_from_the_old_client(release, server, old, tmp_path)
    check_nothing_is_left(new, server)


def schema_of(server):
    with contextlib.closing(sqlite3.connect(server.directory / "state/gateway.db")) as database:
        return database.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def check_the_running_and_the_waiting_job(release, server, user, directory):
    assert user.jobs()["waiting"] == "waiting"
    with release.following(server, "job", "logs", "running") as output:
        until(lambda: "running began" in output())
        let_finish(directory, "running")
    assert has_whole_log("running", output())


def check_the_fixed_cluster(release, server, user, cluster, values):
    logs = user.logs(cluster)
    assert logs.keys() == {"scheduler", "worker-1", "worker-2"}
    assert all("before the upgrade" in log for log in logs.values()), logs

    with release.following(server, "logs", cluster, "worker-1") as output:
        until(lambda: "before the upgrade" in output())
        user.print_on_members(cluster, "after the upgrade")
        until(lambda: "after the upgrade" in output())

        scale(user, cluster, 3)
        scale(user, cluster, 1)
        assert user.held_values(cluster) == values
        stop(user, cluster)
    assert output().count("before the upgrade") == output().count("after the upgrade") == 1
    assert "after the upgrade" in user.logs(cluster)["scheduler"]


def check_the_adaptive_cluster(server, user, cluster):
    user.release_futures(cluster)
    wait_for_workers(user, cluster, 0)
    until(lambda: not server.members(f"{cluster}-worker"))
    user.hold_futures(cluster)
    stop(user, cluster)


def check_new_work_from_the_old_client(release, server, user, directory):
    by_client = user.call("submit", n_workers=1)
    user.submit_job("by-client", 10, adds_to="done")
    by_command = release.command(server, "create", "--workers", "1")
    (script := directory / "script.py").write_text(
        "import dask\nprint('The sum is', dask.delayed(sum)([1, 2]).compute())\n"
    )
    submit = ["job", "submit", str(script), "--cluster", by_command, "--follow"]
    assert "The sum is 3" in release.command(server, *submit)
    assert by_command in release.command(server, "list")
    assert len(set(user.hold_futures(by_client))) == 8
    check_job(user, directory, "by-client", 45 + 45)
    assert release.command(server, "job", "result", "by-client") == "90"
    user.delete_job("done")
    assert "done" not in user.jobs()
    release.command(server, "stop", by_command, "--wait")
    stop(user, by_client)
