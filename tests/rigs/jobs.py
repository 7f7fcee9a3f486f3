"""Dask jobs that must work on every backend."""

import os
import signal

import dask
from distributed import Event, get_worker

from .waiting import until


def where_it_ran(count, step=1, waits=False):
    if waits:
        print("waiting")
        Event("go").wait()
    total, worker = dask.compute(
        dask.delayed(sum)(range(0, count, step)), dask.delayed(lambda: get_worker().name)()
    )
    return {"sum": total, "worker": worker, "uid": os.getuid()}


def check_a_job(gateway, **choices):
    """Its files are more than a backend could carry. Returns its result."""
    files = {"big.bin": bytes(3 * 1024**2)}
    job = gateway.submit_job(where_it_ran, [10], files=files, **choices)
    ran = job.result(170)
    assert ran["sum"] == 45
    assert ran["worker"].startswith(job.report().cluster)
    return ran


def check_a_job_across_a_kill(server, gateway, **choices):
    job = gateway.submit_job(where_it_ran, [10], {"waits": True}, **choices)
    until(lambda: "waiting" in job.logs(), 150)
    server.end(signal.SIGKILL)
    server.start()
    with gateway.connect(job.report().cluster) as cluster:
        Event("go", cluster.get_client()).set()
    assert job.result(120)["sum"] == 45
    assert len(job.report().attempts) == 1
    assert job.logs().count("waiting") == 1
    return job.result()
