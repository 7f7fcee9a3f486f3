"""`gateway-server` as its own process."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil

from gateway_client import BasicAuth, Gateway

from .waiting import free_port, until

PASSWORD = "open sesame"
BIN = Path(sys.executable).parent


class GatewayProcess:
    def __init__(self, directory, config="", *, prefix="", scheme="http", host="127.0.0.1"):
        directory.mkdir(exist_ok=True)
        self.directory, self.port = directory, free_port()
        self.url = f"{scheme}://{host}:{self.port}{prefix}"
        self.log_file = directory / "gateway.log"
        self.environment = os.environ | {"CLUSTER_GATEWAY_STATE_DIR": str(directory / "state")}
        self.command = [BIN / "gateway-server", "-f", directory / "config.py"]
        self.process = None
        (directory / "config.py").write_text(
            f"c.Proxy.address = '{host}:{self.port}'\n"
            f"c.Proxy.prefix = {prefix!r}\n"
            f"c.SimpleAuthenticator.password = {PASSWORD!r}\n" + textwrap.dedent(config)
        )

    def start(self, timeout=60):
        self._earlier_log = len(self.log)
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        until(
            lambda: "is ready at" in self.latest_log or self.process.poll() is not None,
            timeout,
        )
        assert self.process.poll() is None, self.log
        return self

    def end(self, how):
        """Signal the whole process group, as a terminal or a service manager would."""
        os.killpg(self.process.pid, how)
        return self.process.wait(120)

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def hand_over_to(self, follower):
        """Pause this leader until the other replica has taken the lead."""
        with self.paused():
            until(lambda: follower.is_leader)
        until(lambda: not self.is_leader)

    @property
    def log(self):
        return self.log_file.read_text() if self.log_file.exists() else ""

    @property
    def latest_log(self):
        """Since the last start."""
        return self.log[self._earlier_log :]

    @property
    def is_leader(self):
        """Only a replica on PostgreSQL says so."""
        log, is_alive = self.latest_log, self.process.poll() is None
        return is_alive and log.rfind("now leads") > log.rfind("no longer leads")

    def client(self, user="alice", **details):
        return Gateway(self.url, auth=BasicAuth(user, PASSWORD), **details)

    def client_environment(self, user="alice"):
        return os.environ | {
            "DASK_GATEWAY__ADDRESS": self.url,
            "DASK_GATEWAY__AUTH__KWARGS__USERNAME": user,
            "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": PASSWORD,
        }

    def members(self, name=""):
        return member_processes(self.directory, name)

    def stop_clusters(self, user="alice"):
        gateway = self.client(user)
        for report in gateway.list_clusters():
            gateway.stop_cluster(report.name)
        until(lambda: not gateway.list_clusters(["pending", "running", "stopping"]))

    def close(self):
        try:
            if self.process.poll() is None:
                self.end(signal.SIGINT)
        finally:
            self.process.kill()
            for process in self.members():
                with contextlib.suppress(psutil.Error):
                    process.kill()
        assert "Traceback" not in self.log, self.log


def member_processes(directory, name=""):
    """Keepers and their descendants, found by the directory that the test made for them."""
    found = {}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            for place in (process.cwd(), *process.cmdline()[-1:]):
                if place.startswith(f"{directory}/") and "/members/" in place and name in place:
                    found[process.pid] = process
    return list(found.values())
