"""The gateway's memory while it moves large files and results, on the real local backend."""

import base64
import contextlib
import hashlib
import json
import os
import re
import socket
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from gateway_client import BasicAuth, Blocking, Gateway

from .gateways import LOGIN, OURS, PASSWORD, Running, running
from .tools import judge, show

_MIB = 1024**2
_LIMITS = """
c.DaskGateway.max_job_files_size = c.DaskGateway.max_job_result_size = "3 GiB"
c.DaskGateway.max_job_storage = "8 GiB"
"""
_ECHO = ["sh", "-c", 'mv data "$CLUSTER_GATEWAY_RESULT"']


def transfers(rounds: int) -> None:
    """The gateway's peak memory under stalled downloads, parallel uploads and files of 2 GiB"""
    with running(OURS) as gateway:
        _stalled_downloads(gateway)
    with running(OURS, "c.DaskGateway.max_running_jobs = 1") as gateway:
        _parallel_uploads(gateway)
    with running(OURS, _LIMITS) as gateway:
        _large_file(gateway)
    with running(OURS) as gateway:
        _large_output(gateway)


def _stalled_downloads(gateway: Running) -> None:
    job = _client(gateway).submit_job(os.urandom, [8 * _MIB], n_workers=0)
    job.wait()
    head = f"GET /api/v2/jobs/{job.id}/result HTTP/1.1\r\nHost: gateway\r\n"
    head += f"Authorization: {LOGIN['Authorization']}\r\n\r\n"
    with _measured(gateway, "100 stalled downloads of 8 MiB"), contextlib.ExitStack() as stack:
        for _ in range(100):
            reader = stack.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            reader.connect(("127.0.0.1", gateway.port))
            reader.sendall(head.encode())
            assert reader.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        assert len(job.result()) == 8 * _MIB


def _parallel_uploads(gateway: Running) -> None:
    """In base64, as the client of the first release sends them."""
    together = threading.Barrier(12)

    def submit(_: int) -> None:
        files = {"data": base64.b64encode(os.urandom(31 * _MIB)).decode()}
        body = json.dumps({"command": ["true"], "workers": 0, "files": files}).encode()
        request = urllib.request.Request(f"{gateway.url}/api/v2/jobs", body, LOGIN)
        together.wait()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            assert reply.status == 201

    with _measured(gateway, "12 uploads of 31 MiB in base64"), ThreadPoolExecutor(12) as threads:
        list(threads.map(submit, range(12)))


def _large_file(gateway: Running) -> None:
    """It goes from the client to the driver, and comes back as the result."""
    path, block = gateway.directory / "data", os.urandom(_MIB)
    with path.open("wb") as file:
        for number in range(2048):
            file.write(number.to_bytes(8) + block[8:])
    sent = _sha256(path)
    with _measured(gateway, "2 GiB up and down, twice"):
        job = _client(gateway).submit_job(_ECHO, files=[path], n_workers=0)
        path.unlink()
        job.save_result(path)
    assert _sha256(path) == sent


def _large_output(gateway: Running) -> None:
    write = 'head -c 2G /dev/urandom | tee data | sha256sum > "$CLUSTER_GATEWAY_RESULT"'
    with _measured(gateway, "an output of 2 GiB, up and down"):
        job = _client(gateway).submit_job(["sh", "-c", write], outputs="data", cluster=False)
        [path] = job.download(gateway.directory / "outputs")
    assert job.result().decode().startswith(_sha256(path))


@contextlib.contextmanager
def _measured(gateway: Running, what: str) -> Iterator[None]:
    process, began = psutil.Process(gateway.process.pid), time.monotonic()
    cpu = sum(process.cpu_times()[:2])
    yield
    status = Path(f"/proc/{process.pid}/status").read_text()
    [peak] = re.findall(r"VmHWM:\s+(\d+) kB", status)
    show(f"{what}: time", [time.monotonic() - began], "s")
    show(f"{what}: CPU", [sum(process.cpu_times()[:2]) - cpu], "s")
    judge("the gateway's peak memory, in MiB", int(peak) / 1024, most=400)


def _client(gateway: Running) -> Gateway[Blocking]:
    return Gateway(gateway.url, auth=BasicAuth("alice", PASSWORD))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
