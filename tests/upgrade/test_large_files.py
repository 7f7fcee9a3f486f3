"""Files, results and logs that are large enough for blobs, which the first release lacks."""

import contextlib
import signal
import sqlite3

import pytest

from tests.rigs.blobs import MIB, content
from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.recorded_job import let_finish
from tests.rigs.versions import WORKING_TREE
from tests.rigs.waiting import until
from tests.upgrade.checks import CONFIG
from tests.upgrade.user import user_of

IN_ROWS = "SELECT count(*) FROM job_data WHERE blob_id IS NULL AND size > 100000"


def data_of(job):
    return content(2 * MIB + 5, seed=job)


def check(user, *jobs):
    for job in jobs:
        result, log, attempts = user.job_outcome(job)
        assert (result == data_of(job), len(log.split()), attempts) == (True, 30000, 1), job


@pytest.mark.timeout(600)
def test_they_pass_an_upgrade_with_either_client(release, tmp_path):
    server = GatewayProcess(tmp_path / "gateway", CONFIG)
    with (
        contextlib.closing(release.start(server)),
        user_of(release, server, tmp_path) as old,
        user_of(WORKING_TREE, server, tmp_path) as new,
    ):
        cluster = old.call("submit")
        new.submit_echo("done", data_of("done"), cluster=cluster)
        old.submit_echo("running", data_of("running"), cluster=cluster, waits=True)
        old.submit_echo("waiting", data_of("waiting"), cluster=cluster, after="running")
        check(new, "done")
        until(lambda: new.jobs()["running"] == "running")

        assert server.end(signal.SIGTERM) == 0
        WORKING_TREE.start(server)
        with contextlib.closing(sqlite3.connect(server.directory / "state/gateway.db")) as database:
            until(lambda: database.execute(IN_ROWS).fetchall() == [(0,)])
        let_finish(tmp_path, "running")
        old.submit_echo("later", data_of("later"), cluster=cluster)
        for user in (old, new):
            check(user, "done", "running", "waiting", "later")


@pytest.mark.timeout(600)
def test_blobs_wait_until_the_last_older_replica_has_gone(release, commit, postgres, tmp_path):
    name = f"blobs_from_{commit}"
    config = f"{CONFIG}\nc.DaskGateway.db_url = {postgres.new_database(name)!r}"
    old, new = (GatewayProcess(tmp_path / one, config) for one in ("old", "new"))
    new.environment = old.environment
    with (
        contextlib.closing(release.start(old)),
        contextlib.closing(WORKING_TREE.start(new)),
        user_of(release, old, tmp_path) as of_old,
        user_of(WORKING_TREE, new, tmp_path) as of_new,
    ):
        cluster = of_new.call("submit")
        old.hand_over_to(new)
        of_new.submit_echo("beside", data_of("beside"), cluster=cluster)
        check(of_old, "beside")
        check(of_new, "beside")
        assert int(postgres.sql("SELECT count(*) FROM blobs", name)) == 0

        # The restart ends the new replica's wait for an old one that may only be paused.
        assert old.end(signal.SIGTERM) == new.end(signal.SIGTERM) == 0
        WORKING_TREE.start(new)
        of_new.submit_echo("after", data_of("after"), cluster=cluster)
        until(lambda: int(postgres.sql(IN_ROWS, name)) == 0)
        check(of_new, "beside", "after")
        assert int(postgres.sql("SELECT count(*) FROM blob_chunks", name)) >= 2 * 3
