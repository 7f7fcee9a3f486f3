"""The work that both gateways do."""

import asyncio
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from operator import truediv
from statistics import median

from . import load
from .gateways import LOGIN, OURS, THEIRS, Kind, Running, running
from .tools import judge, p99, settle, show

# This config never returns. It serves a reply of a report's size, and does nothing else.
_BARE = """
from aiohttp import web
async def reply(request): return web.Response(body=b'"' + b"x" * 1500 + b'"')
app = web.Application()
app.router.add_get("/api/health", reply)
web.run_app(app, host="127.0.0.1", port=int(c.Proxy.address.split(":")[1]), access_log=None)
"""
_LAUNCHES_NOTHING = {
    OURS: """
from gateway_server.backends import MemberBackend, Observation, State
class Null(MemberBackend):
    on_gateway_host = True
    async def start_member(self, launch): return {"version": 1}
    async def check_members(self, members):
        return {m.name: Observation(State.PENDING if m.handle else State.ABSENT) for m in members}
c.DaskGateway.backend_class = Null
""",
    THEIRS: """
from dask_gateway_server.backends.db_base import DBBackendBase
class Null(DBBackendBase):
    async def do_start_cluster(self, cluster): yield {}
    async def do_stop_cluster(self, cluster): pass
    async def do_check_clusters(self, clusters): return [True] * len(clusters)
c.DaskGateway.backend_class = Null
""",
}


def read(rounds: int) -> None:
    """Reading one running cluster's report on 32 connections"""

    def as_their_client(gateway: Running) -> bytes:
        """It logs in once, and then sends a cookie."""
        name = gateway.call("POST", "/api/v1/clusters/", {})["name"]
        path = f"/api/v1/clusters/{name}"
        assert gateway.call("GET", f"{path}?wait")["status"] == "RUNNING"
        first = load.exchange(gateway.port, load.request("GET", path, LOGIN), lambda: True)
        [cookie] = re.findall(r"Set-Cookie: ([^;\r]+)", asyncio.run(first)[1].decode())
        return load.request("GET", path, {"Cookie": cookie})

    with running(THEIRS) as theirs, running(OURS) as ours, running(OURS, _BARE) as bare:
        ways = {"dask-gateway": (theirs, as_their_client(theirs))}
        ways["ours, v1"] = ours, as_their_client(ours)
        [name] = ours.call("GET", "/api/v1/clusters/")
        ways["ours, v2"] = ours, load.request("GET", f"/api/v2/clusters/{name}", LOGIN)
        token = {"Authorization": f"Bearer {ours.call('POST', '/api/v2/tokens', {})['token']}"}
        ways["ours, v2 by token"] = ours, load.request("GET", f"/api/v2/clusters/{name}", token)
        ways["aiohttp alone"] = bare, load.request("GET", "/api/health", LOGIN)
        settle()
        results: dict[str, list[list[float]]] = {what: [] for what in ways}
        # In turn, since the machine's speed drifts.
        for what, (gateway, message) in [*ways.items()] * 2 * rounds:
            results[what].append(asyncio.run(load.flood(gateway.port, message, 32, 1)))
    rates = {w: show(f"{w}: rate", [*map(len, runs)], "/s") for w, runs in results.items()}
    tails = {
        w: show(f"{w}: p99", [1000 * p99(r) for r in runs], "ms") for w, runs in results.items()
    }
    for what in [*ways][1:-1]:
        judge(f"{what}: times its rate", rates[what] / rates["dask-gateway"], least=4)
        judge(f"{what}: times its p99", tails[what] / tails["dask-gateway"], most=1)


def create(rounds: int) -> None:
    """200 simultaneous creates on a backend that launches nothing; any failure ends the run"""

    async def rate(gateway: Running) -> float:
        message = load.request("POST", "/api/v1/clusters/", LOGIN, '{"cluster_options": {}}')
        began = time.perf_counter()
        await load.flood(gateway.port, message, 200, 0)
        return 200 / (time.perf_counter() - began)

    def timed(kind: Kind) -> float:
        with running(kind, _LAUNCHES_NOTHING[kind], signal.SIGKILL) as gateway:
            settle()
            result = asyncio.run(rate(gateway))
            assert len(gateway.call("GET", "/api/v1/clusters/")) == 200
            return result

    theirs = show("dask-gateway", [timed(THEIRS) for _ in range(min(rounds, 3))], "/s")
    ours = show("ours", [timed(OURS) for _ in range(min(rounds, 3))], "/s")
    judge("times its rate", ours / theirs, least=5)


def gather(rounds: int) -> None:
    """Gathering 128 MiB through the scheduler, with 50 API requests a second meanwhile"""

    def shares(what: str, kind: Kind) -> tuple[dict[str, float], float]:
        with running(kind) as gateway, ThreadPoolExecutor() as threads:
            settle()
            gathering = threads.submit(gateway.client, "gather", 8 * rounds, 128 * 2**20)
            message = load.request("GET", "/api/v1/clusters/", LOGIN)
            latencies, _ = asyncio.run(load.exchange(gateway.port, message, gathering.done, 0.02))
        times = gathering.result()
        for way, seconds in times.items():
            show(f"{what}: {way}", seconds, "s")
        # Round by round, since the machine's speed drifts by more than the ways differ.
        of_direct = {way: median(map(truediv, times["direct"], times[way])) for way in times}
        return of_direct, show(f"{what}: API p99", [1000 * p99(latencies)], "ms")

    theirs, _ = shares("dask-gateway", THEIRS)
    show("dask-gateway: share of direct", [theirs["default"]], "")
    ours, latency = shares("ours", OURS)
    judge("pass-through, share of direct", ours["pass-through"], least=0.9)
    judge("resumable stream, share of direct", ours["default"], least=0.75)
    judge("API p99 in ms", latency, most=50)
