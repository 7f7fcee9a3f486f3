"""A user's long-lived program, in a process of its own so that it can have any version's client.

`User` runs in that process, and so may use only what the oldest release's client has.
"""

import contextlib
import functools
import multiprocessing
import subprocess
import sys
import tempfile
import traceback
import uuid
from multiprocessing.connection import Connection
from pathlib import Path

import gateway_client
from gateway_client import Gateway, TokenAuth
from tests.rigs.recorded_job import add_up


class User:
    def __init__(self, directory):
        self._directory, self._gateway = directory, Gateway()
        self._clients, self._futures = {}, {}

    def client_code(self):
        return gateway_client.__file__

    def call(self, method, *arguments, **details):
        """A method of `Gateway` that returns plain data."""
        return getattr(self._gateway, method)(*arguments, **details)

    def clusters(self, token=None):
        """The names of those that have not ended."""
        gateway = Gateway(auth=TokenAuth(token)) if token else self._gateway
        return {one.name for one in gateway.list_clusters(["pending", "running", "stopping"])}

    def status(self, cluster):
        return str(self._gateway.get_cluster(cluster).status)

    def running_workers(self, cluster):
        return self._gateway.get_cluster(cluster).groups[0].running

    def workers(self, cluster):
        """The names of those that the scheduler itself knows."""
        return self._client(cluster).run_on_scheduler(
            lambda dask_scheduler: sorted(worker.name for worker in dask_scheduler.workers.values())
        )

    def hold_futures(self, cluster):
        """Their values are random, so any that is lost and computed again will differ."""
        client = self._client(cluster)
        self._futures[cluster] = client.map(lambda _: uuid.uuid4().hex, range(8), pure=False)
        return self.held_values(cluster)

    def held_values(self, cluster):
        """They pass through a new task, which shows that the cluster still computes."""
        return self._client(cluster).submit(list, self._futures[cluster], pure=False).result(90)

    def release_futures(self, cluster):
        del self._futures[cluster]

    def print_on_members(self, cluster, text):
        self._client(cluster).run(print, text, flush=True)
        self._client(cluster).run_on_scheduler(print, text, flush=True)

    def logs(self, cluster):
        texts = self._gateway.get_logs(cluster, cluster=False)
        return {member: str(text) for member, text in texts.items()}

    def warnings(self, cluster):
        return [str(event) for event in self._gateway.events(cluster) if event.level != "info"]

    def disconnect(self, cluster):
        self._futures.pop(cluster, None)
        if client := self._clients.pop(cluster, None):
            client.close()

    def submit_job(self, id, count, *, adds_to=None, waits=False, cluster=None):
        start = self._gateway.get_job(adds_to) if adds_to else 0
        arguments = [self._directory, count, start, waits]
        self._gateway.submit_job(add_up, arguments, id=id, cluster=cluster)

    def submit_echo(self, id, data, *, waits=False, **choices):
        """Its result is `data`, which travels as a file. Its log is long."""
        script = 'seq 30000; until [ -e "$1" ]; do sleep 0.1; done; cp data $CLUSTER_GATEWAY_RESULT'
        gate = f"{self._directory}/{id}.go" if waits else "data"
        command, files = ["sh", "-c", script, "sh", gate], {"data": data}
        self._gateway.submit_job(command, id=id, files=files, **choices)

    def jobs(self):
        return {report.id: str(report.status) for report in self._gateway.list_jobs()}

    def delete_job(self, id):
        self._gateway.get_job(id).delete()

    def job_outcome(self, id):
        """Wait for its result, and return that with its log and its number of attempts."""
        job = self._gateway.get_job(id)
        return job.result(120), job.logs(), len(job.report().attempts)

    def _client(self, cluster):
        if cluster not in self._clients:
            self._clients[cluster] = self._gateway.connect(cluster).get_client(set_as_default=False)
        return self._clients[cluster]


class RemoteUser:
    """Has the methods of `User`, and runs them in its process."""

    def __init__(self, connection):
        self._connection = connection

    def __getattr__(self, method):
        return functools.partial(self._call, method)

    def _call(self, method, /, *arguments, **details):
        self._connection.send((method, arguments, details))
        result, failure = self._connection.recv()
        assert failure is None, failure
        return result


@contextlib.contextmanager
def user_of(version, server, directory):
    """Yields a `RemoteUser` of `server`. Its jobs record their runs in `directory`."""
    # From the repository's root, Python would import the working tree's client.
    start = Path(tempfile.mkdtemp(prefix="user-", dir=server.directory))
    (start / "tests").symlink_to(Path(__file__).parents[1])
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        process = subprocess.Popen(
            [version.programs / "python", "-m", __name__, str(theirs.fileno()), directory],
            cwd=start,
            env=server.client_environment(),
            pass_fds=[theirs.fileno()],
        )
    with process, ours:
        try:
            user = RemoteUser(ours)
            assert user.client_code() == f"{version.code}/gateway_client/__init__.py"
            yield user
        finally:
            process.kill()


def _serve(connection, user):
    while True:
        method, arguments, details = connection.recv()
        try:
            connection.send((getattr(user, method)(*arguments, **details), None))
        except Exception:
            connection.send((None, traceback.format_exc()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), User(sys.argv[2]))
