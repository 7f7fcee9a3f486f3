"""What a long history costs those who only want to know what is running."""

import asyncio
import contextlib
import sqlite3
import time
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from .fleet import simulated
from .gateways import LOGIN, Running, login
from .load import exchange, flood, request
from .tools import judge, p99, show, until

_ENDED = 20_000
# Simulated drivers never check in, and must not be given up on.
_CONFIG = "c.SimpleAuthenticator.admin_password = 'admin'\nc.Backend.cluster_start_timeout = 3600"
_ADMIN = login("root", "admin")
_NOT_ENDED = "status=pending,running,stopping&limit=200"
_OF_WHAT_RUNS = {
    "v1 clusters": (LOGIN, "/api/v1/clusters/"),
    "`gateway list`": (LOGIN, "/api/v2/clusters?limit=500"),
    "the same, of all users": (_ADMIN, "/api/v2/clusters?limit=500&scope=all"),
    "console's clusters": (LOGIN, f"/api/v2/clusters?{_NOT_ENDED}"),
    "console's clusters of all": (_ADMIN, f"/api/v2/clusters?{_NOT_ENDED}&scope=all"),
    "console's shared clusters": (LOGIN, "/api/v2/clusters?limit=200&scope=shared"),
    "console's quotas": (LOGIN, "/api/v2/quotas"),
    "unfinished jobs": (LOGIN, "/api/v2/jobs?status=waiting,running"),
    "unfinished jobs of all": (_ADMIN, "/api/v2/jobs?status=waiting,running&scope=all"),
}
_WITH_ENDED = {
    "console's jobs": (LOGIN, "/api/v2/jobs?status=all&limit=200"),
    "console's jobs of all": (_ADMIN, "/api/v2/jobs?status=all&limit=200&scope=all"),
}


def history(rounds: int) -> None:
    """Lists and another user's waits, beside 20,000 ended clusters and 20,000 ended jobs"""
    with simulated(_CONFIG) as (old, _):
        ended_at = _give_history(old)
        probes = _populate(old)
        with simulated(_CONFIG) as (new, _):
            _populate(new)
            _compare_lists(new, old, rounds)

        def list_stopped() -> None:
            message = request("GET", "/api/v1/clusters/?status=stopped", LOGIN)
            asyncio.run(exchange(old.port, message, lambda: True))

        assert len(old.call("GET", "/api/v1/clusters/?status=stopped")) == _ENDED
        _waits("quiet", old, probes, lambda: time.sleep(10))
        _waits("v1 lists the stopped", old, probes, list_stopped)
        _expire(old, probes, ended_at)


def _give_history(gateway: Running) -> float:
    """Copies all rows of a job that had a cluster of its own. Returns a time after their end."""
    job = gateway.call("POST", "/api/v2/jobs", {"command": ["true"], "workers": 2})["id"]
    until(lambda: [c for c in _items(gateway, "clusters") if c["groups"][0]["running"] == 2])
    gateway.call("POST", f"/api/v2/jobs/{job}/stop", {})
    until(
        lambda: (
            _items(gateway, "clusters?status=stopped") and _items(gateway, "jobs?status=stopped")
        )
    )
    path = gateway.directory / "state/gateway.db"
    with _stopped(gateway), contextlib.closing(sqlite3.connect(path)) as database, database:
        query = "SELECT name FROM clusters UNION SELECT key FROM jobs UNION SELECT id FROM jobs"
        names = sorted((name for (name,) in database.execute(query)), key=len, reverse=True)

        def renamed(value: object, copy: int) -> object:
            if isinstance(value, str):
                for name in names:
                    value = value.replace(name, f"{copy:05}{name}")
            return value

        for table in ("clusters", "worker_groups", "members", "events", "jobs"):
            rows = database.execute(f"SELECT * FROM {table}").fetchall()
            copies = ([renamed(v, n) for v in row] for n in range(1, _ENDED) for row in rows)
            markers = ", ".join("?" * len(rows[0]))
            database.executemany(f"INSERT INTO {table} VALUES ({markers})", copies)
        (ended_at,) = database.execute("SELECT min(ended_at) FROM clusters").fetchone()
    return float(ended_at)


def _populate(gateway: Running) -> list[bytes]:
    """Each user gets a cluster, and a job on it. Returns bob's requests: two reads and a write."""
    for user in ("alice", "bob"):
        name = gateway.call("POST", "/api/v2/clusters", {"workers": 2}, user)["name"]
        gateway.call("GET", f"/api/v1/clusters/{name}?wait=true", user=user)
        job = {"id": "live", "command": ["true"], "cluster": name}
        gateway.call("POST", "/api/v2/jobs", job, user)
    return [
        request("GET", f"/api/v2/clusters/{name}", login("bob")),
        request("GET", "/api/v2/jobs/live", login("bob")),
        request("POST", f"/api/v2/clusters/{name}/dashboard-link", login("bob")),
    ]


def _compare_lists(new: Running, old: Running, rounds: int) -> None:
    for gateway in (new, old):
        assert len(_items(gateway, "clusters")) == 1
        assert len(_items(gateway, "jobs?status=waiting,running")) == 1
    ratios = {}
    for what, asked in (_OF_WHAT_RUNS | _WITH_ENDED).items():
        pairs = [(_cpu_ms(new, *asked), _cpu_ms(old, *asked)) for _ in range(rounds)]
        without = show(f"{what}: CPU, no history", [pair[0] for pair in pairs], "ms")
        ratios[what] = show(f"{what}: CPU, history", [pair[1] for pair in pairs], "ms") / without
    judge(
        "what runs, times the CPU, at the worst",
        max(map(ratios.__getitem__, _OF_WHAT_RUNS)),
        most=4,
    )
    show("`gateway job list`: CPU, history", [_list_all_jobs(old) for _ in range(rounds)], "s")


def _list_all_jobs(gateway: Running) -> float:
    """Page by page, as the command does by default. Returns the gateway's CPU-seconds."""
    before, count, cursor = _cpu_seconds(gateway), 0, ""
    while True:
        page = gateway.call("GET", f"/api/v2/jobs?limit=500{cursor}")
        count += len(page["items"])
        if page["next"] is None:
            assert count == _ENDED + 1, count
            return _cpu_seconds(gateway) - before
        cursor = "&" + urllib.parse.urlencode({"cursor": page["next"]})


def _cpu_ms(gateway: Running, who: Mapping[str, str], path: str) -> float:
    before = _cpu_seconds(gateway)
    count = len(asyncio.run(flood(gateway.port, request("GET", path, who), 1, 0.5)))
    return 1000 * (_cpu_seconds(gateway) - before) / count


def _expire(gateway: Running, probes: list[bytes], ended_at: float) -> None:
    database = gateway.directory / "state/gateway.db"
    size, due = database.stat().st_size, time.time() + 15
    with _stopped(gateway), (gateway.directory / "config.py").open("a") as config:
        config.write(
            f"\nc.DaskGateway.db_cluster_max_age = c.DaskGateway.job_max_age = {due - ended_at}"
            "\nc.DaskGateway.db_cleanup_period = 1"
        )
    time.sleep(due - time.time())

    def is_gone() -> bool:
        has_shrunk = database.stat().st_size < size / 20
        return has_shrunk and not any(
            _items(gateway, f"{kind}?status=stopped&limit=1") for kind in ("clusters", "jobs")
        )

    _waits("all expire", gateway, probes, lambda: until(is_gone, 900, 0.5))


def _waits(what: str, gateway: Running, probes: list[bytes], work: Callable[[], object]) -> None:
    async def probe(is_over: Callable[[], bool]) -> list[float]:
        each = (exchange(gateway.port, message, is_over, pause=0.05) for message in probes)
        return [1000 * wait for waits, _ in await asyncio.gather(*each) for wait in waits]

    began, cpu = time.perf_counter(), _cpu_seconds(gateway)
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        waits = asyncio.run(probe(working.done))
        working.result()
    show(f"{what}: takes", [time.perf_counter() - began], "s")
    show(f"{what}: the gateway's CPU", [_cpu_seconds(gateway) - cpu], "s")
    show(f"{what}: p99 of bob's waits", [p99(waits)], "ms")
    show(f"{what}: bob's longest wait", [max(waits)], "ms")


@contextlib.contextmanager
def _stopped(gateway: Running) -> Iterator[None]:
    gateway.process.kill()
    gateway.process.wait()
    yield
    gateway.start()


def _items(gateway: Running, path: str) -> Any:
    return gateway.call("GET", f"/api/v2/{path}")["items"]


def _cpu_seconds(gateway: Running) -> float:
    times = psutil.Process(gateway.process.pid).cpu_times()
    return float(times.user + times.system)
