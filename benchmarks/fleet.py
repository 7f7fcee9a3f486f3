"""Many clusters at once. dask-gateway has no part in this one."""

import contextlib
import json
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil

from .gateways import OURS, Kind, Running, running
from .tools import REPOSITORY, free_port, judge, show, until

WORKERS = 10
# Long enough to hold every periodic job: pings, checks of the backend and the sweep.
_IDLE_SECONDS = 60


@dataclass(frozen=True)
class Figures:
    creating: float
    idle_cpu: float
    adopting: float
    memory: float


def fleet(rounds: int) -> None:
    """1,000 and 100 clusters of 10 simulated workers, with real agent connections"""
    few, many = measure(100, rounds), measure(1000, rounds)
    judge("MiB", many.memory, most=500)
    judge("percent of a core when idle", many.idle_cpu, most=10)
    judge("seconds from kill -9 to all adopted", many.adopting, most=10)
    judge("creating, times that of 100", many.creating / few.creating, most=12)
    judge("adopting, times that of 100", many.adopting / few.adopting, most=12)
    judge("memory, times that of 100", many.memory / few.memory, most=12)


@contextlib.contextmanager
def simulated(
    config: str = "", kind: Kind = OURS
) -> Iterator[tuple[Running, Callable[..., int | None]]]:
    """A gateway on a fleet of its own, and a function that asks the fleet for a number."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    backend = (
        "c.DaskGateway.backend_class = 'benchmarks.fleet_backend.FleetBackend'\n"
        f"c.FleetBackend.url = {url!r}\n"
    )

    def served(route: str = "served") -> int | None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), opener.open(f"{url}/{route}") as reply:
            return int(json.load(reply))
        return None

    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-m", "benchmarks.fleet_world", str(port)]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=REPOSITORY)).kill)
        until(lambda: served() == 0)
        yield stack.enter_context(running(kind, backend + config, signal.SIGKILL)), served


def measure(count: int, rounds: int) -> Figures:
    def until_all_served(began: float) -> float:
        until(lambda: served() == count * WORKERS, 600, 0.05)
        return time.perf_counter() - began

    with simulated() as (gateway, served):
        began = time.perf_counter()
        with ThreadPoolExecutor(32) as threads:
            create = "POST", "/api/v2/clusters", {"workers": WORKERS}
            list(threads.map(lambda _: gateway.call(*create), range(count)))
        creating = show(f"{count}: create all", [until_all_served(began)], "s")

        time.sleep(3)
        process = psutil.Process(gateway.process.pid)
        idle_cpu = show(f"{count}: idle", [process.cpu_percent(_IDLE_SECONDS)], "%")
        memory = show(f"{count}: memory", [process.memory_info().rss / 2**20], "MiB")

        restarts = []
        for _ in range(min(rounds, 3)):
            began = time.perf_counter()
            gateway.process.kill()
            gateway.process.wait()
            gateway.start()
            restarts.append(until_all_served(began))
        return Figures(creating, idle_cpu, show(f"{count}: restart", restarts, "s"), memory)
