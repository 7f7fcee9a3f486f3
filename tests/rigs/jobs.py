"""Dask jobs that must work on every backend."""

import os
import signal
import tempfile
from pathlib import Path

import dask
from distributed import Event, get_worker

from .waiting import until

PASSWORD, KEY = "it's $ecret é", b"\x00\xff key\r\n"


def read_secrets():
    key = Path(os.environ["KEY"])
    # A pod has no other account, and the owner of its mounted files is not its user.
    is_private = key.stat().st_mode & 0o077 == 0 or "KUBERNETES_SERVICE_HOST" in os.environ
    return os.environ["PASSWORD"], key.read_bytes(), is_private


def where_it_ran(count, step=1, waits=False):
    if waits:
        print("waiting")
        Event("go").wait()
    total, worker = dask.compute(
        dask.delayed(sum)(range(0, count, step)), dask.delayed(lambda: get_worker().name)()
    )
    if "KEY" in os.environ:
        seen = dask.delayed(read_secrets)().compute()
        print(os.environ["PASSWORD"])
        Path("seen").write_text(repr([read_secrets(), seen]))
    return {"sum": total, "worker": worker, "uid": os.getuid()}


def check_a_job(gateway, **choices):
    """Its files are more than a backend could carry. Returns its result."""
    files = {"big.bin": bytes(3 * 1024**2)}
    job = gateway.submit_job(where_it_ran, [10], files=files, **_with_secrets(gateway), **choices)
    ran = job.result(170)
    _check_secrets(job)
    assert ran["sum"] == 45
    assert ran["worker"].startswith(job.report().cluster)
    return ran


def check_a_job_across_a_kill(server, gateway, **choices):
    job = gateway.submit_job(
        where_it_ran, [10], {"waits": True}, **_with_secrets(gateway), **choices
    )
    until(lambda: "waiting" in job.logs(), 150)
    server.end(signal.SIGKILL)
    server.start()
    with gateway.connect(job.report().cluster) as cluster:
        Event("go", cluster.get_client()).set()
    assert job.result(120)["sum"] == 45
    assert len(job.report().attempts) == 1
    assert job.logs().count("waiting") == 1
    _check_secrets(job)
    return job.result()


def _with_secrets(gateway):
    gateway.set_secret("PASSWORD", PASSWORD)
    gateway.set_secret("KEY", KEY)
    return {"secrets": "PASSWORD", "secret_files": "KEY", "outputs": "seen"}


def _check_secrets(job):
    """Both the driver and a worker had them, the file was private, and the log hides them."""
    with tempfile.TemporaryDirectory() as directory:
        [seen] = job.download(directory)
        assert (text := seen.read_text()) == repr([(PASSWORD, KEY, True)] * 2), text
    assert "***" in job.logs()
    assert PASSWORD not in job.logs()
