"""A job's program whose result is known in advance, and which records each of its runs."""

import os
import time
from pathlib import Path

import dask


def add_up(directory, count, start=0, waits=False, failures=0):
    """If it `waits`, it does so until `let_finish`. Its first `failures` attempts end in error."""
    job, attempt = os.environ["CLUSTER_GATEWAY_JOB"], os.environ["CLUSTER_GATEWAY_ATTEMPT"]
    print(f"{job} began", flush=True)
    with Path(directory, f"{job}.runs").open("a") as runs:
        runs.write(f"{attempt}\n")
    while waits and not Path(directory, f"{job}.go").exists():
        time.sleep(0.05)
    total = dask.delayed(sum)(range(count), start).compute()
    print(f"{job} ended", flush=True)
    Path(directory, f"{job}.finished").touch()
    if int(attempt) <= failures:
        raise ValueError(f"Attempt {attempt} fails, as was asked")
    return total


def let_finish(directory, job):
    Path(directory, f"{job}.go").touch()


def has_finished(directory, job):
    return Path(directory, f"{job}.finished").exists()


def runs_of(directory, job):
    """The number of the attempt, for each time that the program has started."""
    runs = Path(directory, f"{job}.runs")
    return [int(line) for line in runs.read_text().split()] if runs.exists() else []


def has_whole_log(job, log):
    return [line for line in log.splitlines() if line.startswith(f"{job} ")] == [
        f"{job} began",
        f"{job} ended",
    ]
