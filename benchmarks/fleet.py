"""Many clusters at once. dask-gateway has no part in this one."""

import asyncio
import contextlib
import json
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import psutil

from . import load
from .gateways import FIRST_RELEASE, LOGIN, OURS, Kind, Running, first_release, running
from .tools import REPOSITORY, free_port, judge, show, until

WORKERS = 10
_CONNECTIONS = 32
_WORLD = "benchmarks.fleet_world"
# Long enough to hold every periodic job: pings, checks of the backend and the sweep.
IDLE_SECONDS = 60


@dataclass(frozen=True)
class Figures:
    creating: float
    idle_cpu: float
    adopting: float
    memory: float


def fleet(rounds: int) -> None:
    """1,000 and 100 clusters of 10 simulated workers, with real agent connections"""
    few, many = measure(100, rounds), measure(1000, rounds)
    _compare_creating(min(rounds, 3))
    judge("MiB", many.memory, most=500)
    judge("percent of a core when idle", many.idle_cpu, most=10)
    judge("seconds from kill -9 to all adopted", many.adopting, most=10)
    judge("creating, times that of 100", many.creating / few.creating, most=12)
    judge("adopting, times that of 100", many.adopting / few.adopting, most=12)
    judge("memory, times that of 100", many.memory / few.memory, most=12)


def _compare_creating(rounds: int) -> None:
    """Create 1,000 clusters on this release and on the first."""
    ours: list[float] = []
    before: list[float] = []
    world_seconds: list[float] = []
    # In turn, since the machine's speed drifts.
    for kind, times in [(OURS, ours), (first_release(), before)] * rounds:
        with simulated(kind=kind) as (gateway, served):
            [world] = (p for p in psutil.Process().children() if _WORLD in p.cmdline())
            spent = sum(world.cpu_times()[:2])
            times.append(create_all(gateway, served, 1000))
            world_seconds.append(sum(world.cpu_times()[:2]) - spent)
    our_time = show("1000: create all, again", ours, "s")
    its_time = show(f"1000: create all, {FIRST_RELEASE}", before, "s")
    show("1000: the simulation's own CPU time", world_seconds, "s")
    judge(f"creating, share of {FIRST_RELEASE}'s time", our_time / its_time, most=0.333)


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
        command = [sys.executable, "-m", _WORLD, str(port)]
        stack.callback(stack.enter_context(subprocess.Popen(command, cwd=REPOSITORY)).kill)
        until(lambda: served() == 0)
        yield stack.enter_context(running(kind, backend + config, signal.SIGKILL)), served


def create_all(gateway: Running, served: Callable[[], int | None], count: int) -> float:
    """Return the seconds until all run with their workers. One user asks, on 32 connections."""

    async def create(connection: int) -> None:
        body, left = (
            json.dumps({"workers": WORKERS}),
            iter(range(connection + _CONNECTIONS, count, _CONNECTIONS)),
        )
        message = load.request("POST", "/api/v2/clusters", LOGIN, body)
        await load.exchange(gateway.port, message, lambda: next(left, None) is None)

    async def create_side_by_side() -> None:
        await asyncio.gather(*map(create, range(_CONNECTIONS)))

    began = time.perf_counter()
    asyncio.run(create_side_by_side())
    until(lambda: served() == count * WORKERS, 1800, 0.05)
    return time.perf_counter() - began


def measure(count: int, rounds: int) -> Figures:
    def until_all_served(began: float) -> float:
        until(lambda: served() == count * WORKERS, 600, 0.05)
        return time.perf_counter() - began

    with simulated() as (gateway, served):
        creating = show(f"{count}: create all", [create_all(gateway, served, count)], "s")

        time.sleep(3)
        process = psutil.Process(gateway.process.pid)
        idle_cpu = show(f"{count}: idle", [process.cpu_percent(IDLE_SECONDS)], "%")
        memory = show(f"{count}: memory", [process.memory_info().rss / 2**20], "MiB")

        restarts = []
        for _ in range(min(rounds, 3)):
            began = time.perf_counter()
            gateway.process.kill()
            gateway.process.wait()
            gateway.start()
            restarts.append(until_all_served(began))
        return Figures(creating, idle_cpu, show(f"{count}: restart", restarts, "s"), memory)
