"""Starts either gateway in its default configuration, on loopback and with a password."""

import base64
import contextlib
import functools
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from tests.rigs.certificates import self_signed
from tests.rigs.versions import Installed

from .tools import REPOSITORY, free_port, until

PASSWORD = "benchmark"
FIRST_RELEASE = "7de398d"


def login(user: str, password: str = PASSWORD) -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


LOGIN = login("alice")


@dataclass(frozen=True)
class Kind:
    bin: Path
    server: str
    client: str
    config: str


OURS = Kind(Path(sys.executable).parent, "gateway-server", "gateway_client", "")
THEIRS = Kind(
    REPOSITORY / ".cache/dask-gateway/bin",
    "dask-gateway-server",
    "dask_gateway",
    """
c.DaskGateway.backend_class = "dask_gateway_server.backends.local.UnsafeLocalBackend"
c.LocalBackend.clusters_directory = c.UnsafeLocalBackend.clusters_directory = directory
c.ClusterConfig.scheduler_cmd = ["dask", "scheduler"]
c.ClusterConfig.worker_cmd = ["dask", "worker", "--host", "127.0.0.1"]
""",
)


@functools.cache
def first_release() -> Kind:
    """Installed from git's history, with the same packages as this one."""
    directory = REPOSITORY / ".cache/first-release"
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    installed = Installed(FIRST_RELEASE, directory)
    return replace(OURS, bin=installed.programs)


class Running:
    def __init__(self, kind: Kind, directory: Path, config: str, scheme: str = "http") -> None:
        self.kind, self.directory, self.port = kind, directory, free_port()
        self.config = config
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        self.environment = os.environ | {
            "PATH": f"{kind.bin}{os.pathsep}{os.environ['PATH']}",
            "CLUSTER_GATEWAY_STATE_DIR": str(directory / "state"),
            "no_proxy": "127.0.0.1",
        }
        self.tls = None
        if scheme == "https":
            certificate, key = self_signed(directory, "127.0.0.1")
            config += f"\nc.Proxy.tls_cert, c.Proxy.tls_key = {certificate!r}, {key!r}"
            self.environment["SSL_CERT_FILE"] = certificate
            self.tls = ssl.create_default_context(cafile=certificate)
        (directory / "config.py").write_text(
            f"import sys; sys.path.append({str(REPOSITORY)!r})\n"
            f"directory = {str(directory)!r}\n"
            f"c.Proxy.address = '127.0.0.1:{self.port}'\n"
            f"c.SimpleAuthenticator.password = {PASSWORD!r}\n{kind.config}\n{config}"
        )

    def start(self) -> None:
        def is_ready() -> bool:
            assert self.process.poll() is None, (self.directory / "log").read_text()
            with contextlib.suppress(OSError):
                return bool(self.call("GET", "/api/health"))
            return False

        with (self.directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.kind.bin / self.kind.server, "-f", "config.py"],
                cwd=self.directory,
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        until(is_ready)

    def call(self, method: str, path: str, body: Any = None, user: str = "alice") -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, login(user), method=method)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.tls)
        with urllib.request.build_opener(*handlers).open(request) as reply:
            return json.loads(reply.read() or "null")

    def client(self, work: str, *arguments: object, user: str = "alice") -> Any:
        """Run a function of `clients.py` with this gateway's own client, in its environment."""
        words = [self.kind.client, self.url, user, PASSWORD, work, json.dumps(arguments)]
        command = [str(self.kind.bin / "python"), "-m", "benchmarks.clients", *words]
        output = subprocess.check_output(command, env=self.environment, cwd=REPOSITORY, timeout=300)
        return json.loads(output)


@contextlib.contextmanager
def running(
    kind: Kind, config: str = "", how: int = signal.SIGINT, scheme: str = "http"
) -> Iterator[Running]:
    # Not in /tmp, which may be in memory, where a durable write costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-", dir=REPOSITORY / ".cache") as directory:
        gateway = Running(kind, Path(directory), config, scheme)
        try:
            gateway.start()
            yield gateway
        finally:
            gateway.process.send_signal(how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                gateway.process.wait(30)
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    if Path(process.cwd()).is_relative_to(directory):
                        process.kill()
            gateway.process.wait()
