"""Processes are killed and paused under computations and jobs. `make chaos` is the long run."""

import contextlib
import itertools
import random
import signal
import statistics
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil
import pytest

from gateway_client import Job
from tests.rigs.postgres import Postgres
from tests.rigs.recorded_job import add_up, has_whole_log, let_finish, runs_of
from tests.rigs.replicas import Replicas
from tests.rigs.trees import paths_below
from tests.rigs.waiting import until

CONFIG = """
c.ClusterConfig.worker_memory = "1 GiB"
c.Backend.backoff_max_delay = 2
# Dask would blame a task that was on a dying worker three times.
c.ClusterConfig.environment = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": 1000}
"""
TASKS = 40


def compute(client, is_over):
    """Rounds of tasks whose answer is known, on data that must last throughout."""

    def square(number, ballast):
        time.sleep(0.02)
        return number * number + len(ballast)

    ballast, rounds = client.submit(bytes, 2**22), []
    while not is_over.is_set():
        began, numbers = time.monotonic(), range(len(rounds), len(rounds) + TASKS)
        squares = client.map(square, numbers, ballast=ballast, pure=False)
        assert client.gather(squares) == [n * n + 2**22 for n in numbers]
        assert ballast.result() == bytes(2**22)
        rounds.append(time.monotonic() - began)
    return rounds


@dataclass
class Plan:
    """A job and what must become of it. No fault touches a driver, so none adds an attempt."""

    job: Job
    status: str
    attempts: int
    result: int


class Jobs:
    """They overlap, so that a fault meets one that starts, one that runs and one that ends."""

    KINDS = ["plain", "fails once", "is stopped", "needs another", "always fails"]

    def __init__(self, gateway, clusters, directory):
        self._gateway, self._directory = gateway, str(directory)
        self._places = itertools.cycle([None, *(cluster.name for cluster in clusters)])
        self._kinds = itertools.cycle(self.KINDS)
        self.plans, self._held = [], deque()

    def submit(self):
        """They take turns on a cluster of their own and on each that is there."""
        kind, count = next(self._kinds), 10 + len(self.plans)
        start, result = 0, sum(range(count))
        if kind == "needs another":
            start, result = self.plans[-2].job, self.plans[-2].result + result
        failures = {"fails once": 1, "always fails": 2}.get(kind, 0)
        job = self._gateway.submit_job(
            add_up,
            [self._directory, count, start],
            {"waits": True, "failures": failures},
            cluster=next(self._places),
            retries=1,
            retry_interval=1,
        )
        status = {"is stopped": "stopped", "always fails": "failed"}.get(kind, "done")
        self.plans.append(Plan(job, status, 2 if failures else 1, result))
        self._held.append(self.plans[-1])

    def let_end(self, *, but_for=0):
        while len(self._held) > but_for:
            plan = self._held.popleft()
            if plan.status == "stopped":
                until(lambda: runs_of(self._directory, plan.job.id), 180)  # noqa: B023
                plan.job.stop()
            else:
                let_finish(self._directory, plan.job.id)

    def check(self):
        """Returns the names of the clusters that they ran on."""
        return {attempt.cluster for plan in self.plans for attempt in self._check(plan).attempts}

    def _check(self, plan):
        job, attempts = plan.job, list(range(1, plan.attempts + 1))
        report = job.wait(180)
        assert (str(report.status), len(report.attempts)) == (plan.status, plan.attempts), report
        assert runs_of(self._directory, job.id) == attempts
        for log in (job.logs(attempt=attempt) for attempt in attempts):
            if plan.status == "stopped":
                assert f"{job.id} began" in log
            else:
                assert has_whole_log(job.id, log), (job, log)
        if plan.status == "done":
            assert job.result() == plan.result
        if plan.status == "failed":
            assert "Attempt 2 fails" in str(report.reason)
        return report


class Vandal:
    def __init__(self, replicas, postgres, clusters):
        self.replicas, self.postgres, self.clusters = replicas, postgres, clusters
        self.random, self.takeovers = random.Random(0), []

    def kill_the_leader(self):
        (leader := self.replicas.leader()).end(signal.SIGKILL)
        began = time.monotonic()
        self.replicas.leader()
        self.takeovers.append(time.monotonic() - began)
        leader.start()

    def kill_the_follower(self):
        (follower := self.replicas.follower()).end(signal.SIGKILL)
        follower.start()

    def kill_a_worker(self):
        """Its nanny too, so that it is the gateway that must replace it."""
        name = self.random.choice(self.clusters).name
        found = until(lambda: self.replicas.all[0].members(f"{name}-worker"))
        with contextlib.suppress(psutil.Error):
            home = self.random.choice(
                [p.cwd() for p in found if p.cwd().endswith("/work")] or ["?"]
            )
            for process in [process for process in found if process.cwd() == home]:
                process.kill()

    def kill_postgresql(self):
        self.postgres.kill()
        time.sleep(self.random.uniform(0, 3))
        self.postgres.start()

    def pause_the_leader(self):
        """It wakes after it has been replaced, in the middle of whatever it was doing."""
        self.replicas.leader().hand_over_to(self.replicas.follower())

    def pause_the_follower(self):
        with self.replicas.follower().paused():
            time.sleep(self.random.uniform(1, 7))

    def deeds(self, count):
        """Each kind equally often, in a random order."""
        kinds = [getattr(self, name) for name in vars(Vandal) if name.startswith(("kill", "pause"))]
        deeds = list(itertools.islice(itertools.cycle(kinds), count))
        self.random.shuffle(deeds)
        return deeds


@pytest.mark.timeout(1800)
def test_results_are_right_and_nothing_is_left_over(tmp_path, pytestconfig):
    is_over, kills = threading.Event(), Counter()
    with Postgres() as postgres, Replicas(tmp_path, postgres, CONFIG) as replicas:
        gateway = replicas.client()
        clusters = [gateway.new_cluster(n_workers=2) for _ in range(2)]
        clients = [cluster.get_client(set_as_default=False) for cluster in clusters]
        vandal, began = Vandal(replicas, postgres, clusters), time.monotonic()
        jobs = Jobs(gateway, clusters, tmp_path)
        jobs.submit()
        with ThreadPoolExecutor() as threads:
            computing = [threads.submit(compute, client, is_over) for client in clients]
            try:
                for deed in vandal.deeds(pytestconfig.getoption("--kills")):
                    jobs.submit()
                    time.sleep(vandal.random.uniform(0, 2))
                    jobs.let_end(but_for=2)
                    deed()
                    kills[deed.__name__] += 1
                    # A user's requests go on too, and leave work in flight for the next kill.
                    vandal.random.choice(clusters).scale(vandal.random.choice([2, 3]))
            finally:
                is_over.set()
            rounds = [duration for result in computing for duration in result.result()]
        jobs.let_end()
        made = jobs.check() | {cluster.name for cluster in clusters}
        for cluster in clusters:
            cluster.scale(2)
            until(lambda: gateway.get_cluster(cluster.name).groups[0].running == 2)  # noqa: B023
            cluster.close()
        until(
            lambda: {str(report.status) for report in gateway.list_clusters("all")} == {"STOPPED"}
        )
        assert {report.name for report in gateway.list_clusters("all")} == made
        assert replicas.all[0].members() == []
        assert paths_below(tmp_path / "a/state/members", "*.*") == []
    print(f"\n{dict(kills)} in {time.monotonic() - began:.0f} s")
    print(f"{len(rounds)} rounds of {TASKS} tasks and {len(jobs.plans)} jobs, all right.")
    for what, times in {"a round": rounds, "a takeover": vandal.takeovers}.items():
        print(f"  {what}: median {statistics.median(times):.1f} s, longest {max(times):.1f} s")
