"""A replica of a release and one of the working tree share a PostgreSQL, and lead in turn."""

import contextlib
from dataclasses import dataclass

import pytest

from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.recorded_job import let_finish, runs_of
from tests.rigs.versions import WORKING_TREE, Version
from tests.rigs.waiting import until
from tests.upgrade.checks import CONFIG, check_job, check_nothing_is_left, scale, stop
from tests.upgrade.user import RemoteUser, user_of


@dataclass
class Replica:
    """Its user has the client of the same version, and talks to no other replica."""

    name: str
    version: Version
    server: GatewayProcess
    user: RemoteUser


@dataclass
class Work:
    """A cluster with futures, a running job and a token, all made through one replica."""

    cluster: str
    values: list
    job: str
    token: str


@pytest.fixture
def database(commit):
    return f"from_{commit}"


@pytest.fixture
def start_replica(postgres, database, tmp_path):
    config = f"{CONFIG}\nc.DaskGateway.db_url = {postgres.new_database(database)!r}"

    def start(name, version):
        server = GatewayProcess(tmp_path / name, config)
        server.environment["CLUSTER_GATEWAY_STATE_DIR"] = str(tmp_path / "old/state")
        stack.callback(version.start(server).close)
        user = stack.enter_context(user_of(version, server, tmp_path))
        return Replica(name, version, server, user)

    with contextlib.ExitStack() as stack:
        yield start


@pytest.mark.timeout(600)
def test_work_made_through_either_goes_on_through_the_other(
    release, start_replica, postgres, database, tmp_path
):
    old = start_replica("old", release)

    def begin(maker, job):
        cluster = maker.user.call("submit", n_workers=1)
        maker.user.submit_job(job, 10, waits=True, cluster=cluster)
        token = maker.version.command(maker.server, "token", "create")
        values = maker.user.hold_futures(cluster)
        maker.user.print_on_members(cluster, "at the beginning")
        until(lambda: runs_of(tmp_path, job))
        return Work(cluster, values, job, token)

    def finish(work, maker, other, leader):
        for replica in (maker, other):
            assert work.cluster in replica.user.clusters(work.token)
            logs = replica.user.logs(work.cluster)
            assert "at the beginning" in logs["scheduler"]
            assert "at the beginning" in logs["worker-1"]
        assert other.user.jobs()[work.job] == "running"
        other.user.submit_job(f"after-{work.job}", 5, adds_to=work.job)
        let_finish(tmp_path, work.job)
        scale(other.user, work.cluster, 2)
        assert leader.version.keeps(old.server, f"{work.cluster}-worker-2")
        for replica in (other, maker):
            check_job(replica.user, tmp_path, work.job, 45)
            check_job(replica.user, tmp_path, f"after-{work.job}", 45 + 10)
        scale(other.user, work.cluster, 1)
        assert maker.user.held_values(work.cluster) == work.values
        maker.user.disconnect(work.cluster)
        stop(other.user, work.cluster)
        assert "at the beginning" in maker.user.logs(work.cluster)["scheduler"]

    # The new replica migrates the database under the old one, which goes on leading.
    before_migration = begin(old, "before-migration")
    old.user.submit_job("done", 10, cluster=before_migration.cluster)
    check_job(old.user, tmp_path, "done", 45)
    new = start_replica("new", WORKING_TREE)
    check_job(new.user, tmp_path, "done", 45)
    kept_size = int(postgres.sql("SELECT kept_size FROM jobs WHERE id = 'done'", database))
    assert 0 <= kept_size - len(new.user.job_outcome("done")[1]) <= 100
    through_new = begin(new, "through-new-under-old")
    assert release.keeps(old.server, "")
    finish(before_migration, old, new, leader=old)

    # The new one takes over what the old one started.
    old.server.hand_over_to(new.server)
    through_old = begin(old, "through-old-under-new")
    assert WORKING_TREE.keeps(old.server, through_old.cluster)
    finish(through_new, new, old, leader=new)

    # And the old one takes over what the new one started.
    new.server.hand_over_to(old.server)
    finish(through_old, old, new, leader=old)
    check_nothing_is_left(new.user, old.server)
