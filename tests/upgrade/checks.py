"""What must hold of clusters and jobs, whichever version made them and whichever is asked."""

from tests.rigs.recorded_job import has_whole_log, runs_of
from tests.rigs.trees import paths_below
from tests.rigs.versions import TELLING_CONFIG
from tests.rigs.waiting import until

CONFIG = f"""{TELLING_CONFIG}
c.ClusterConfig.worker_memory = "1 GiB"
c.ClusterConfig.adaptive_period = 0.2
"""


def wait_for_workers(user, cluster, count):
    """Until the gateway and the scheduler agree on exactly so many."""
    until(lambda: len(user.workers(cluster)) == user.running_workers(cluster) == count, 90)


def scale(user, cluster, count):
    user.call("scale_cluster", cluster, count)
    wait_for_workers(user, cluster, count)


def check_job(user, directory, job, expected):
    """It is done, with its result and its log, and has run once."""
    result, log, attempts = user.job_outcome(job)
    assert result == expected
    assert has_whole_log(job, log), log
    assert attempts == 1
    assert runs_of(directory, job) == [1]


def stop(user, cluster):
    """It ends as asked, and nothing went wrong in its life."""
    user.disconnect(cluster)
    user.call("stop_cluster", cluster)
    until(lambda: cluster not in user.clusters())
    assert user.status(cluster) == "STOPPED"
    assert user.warnings(cluster) == []


def check_nothing_is_left(user, server):
    until(lambda: not user.clusters())
    until(lambda: not server.members())
    until(lambda: not paths_below(server.directory / "state/members", "*.*"))
