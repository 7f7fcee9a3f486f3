"""One user asks for all that a cluster may have, and another then wants a small one."""

import time

from .fleet import simulated
from .tools import judge, show, until

_WORKERS = 1000
_START_SECONDS = 1.5


def turns(rounds: int) -> None:
    """Another user's new cluster, while one scales to 1,000 workers at 1.5 s a start"""
    alone, beside, with_workers = zip(*(_round() for _ in range(min(rounds, 3))), strict=True)
    show("running, with nobody else", alone, "s")
    show("running, beside the 1,000", beside, "s")
    show("with its 2 workers, beside the 1,000", with_workers, "s")
    judge("seconds until running, at the worst", max(beside), most=15)


def _round() -> tuple[float, float, float]:
    with simulated(f"c.FleetBackend.start_seconds = {_START_SECONDS}") as (gateway, served):

        def create(user: str, workers: int) -> tuple[str, float, float]:
            began = time.perf_counter()
            name = gateway.call("POST", "/api/v2/clusters", {"workers": workers}, user)["name"]
            path = f"/api/v2/clusters/{name}"
            until(lambda: gateway.call("GET", path, user=user)["status"] == "running")
            running = time.perf_counter() - began
            until(lambda: gateway.call("GET", path, user=user)["groups"][0]["running"] == workers)
            return path, running, time.perf_counter() - began

        path, alone, _ = create("alice", 0)
        gateway.call("POST", f"{path}/scale", {"count": _WORKERS})
        until(served)
        _, beside, with_workers = create("bob", 2)
        alices = gateway.call("GET", path)["groups"][0]
        assert alices["running"] < alices["target"] == _WORKERS, alices
        return alone, beside, with_workers
