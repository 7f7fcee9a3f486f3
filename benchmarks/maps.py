"""What a map costs for each item, beside Dask's own `client.map`, on the real local backend."""

import operator
import time
from collections.abc import Callable

from gateway_client import BasicAuth, Blocking, Gateway

from .gateways import OURS, PASSWORD, running
from .tools import judge, settle, show

_ITEMS = range(1000)


def maps(rounds: int) -> None:
    """1,000 trivial items, from the first request to the last result"""
    with running(OURS) as server:
        gateway = Gateway(server.url, auth=BasicAuth("alice", PASSWORD))
        for size in (2, 8):
            times = [
                [_timed(way, gateway, size) for way in (_on_a_cluster, _as_a_map)]
                for _ in range(1 + rounds)  # The first round warms up.
            ][1:]
            dask = show(f"client.map on {size} new workers", [pair[0] for pair in times], "s")
            ours = show(f"map_jobs on {size} drivers", [pair[1] for pair in times], "s")
            judge("map_jobs over client.map", ours / dask, most=3)


def _timed(
    way: Callable[..., tuple[object, float]], gateway: Gateway[Blocking], size: int
) -> float:
    settle()
    began = time.monotonic()
    results, ended = way(gateway, size)
    assert results == [-item for item in _ITEMS]
    return ended - began


def _on_a_cluster(gateway: Gateway[Blocking], size: int) -> tuple[object, float]:
    with gateway.new_cluster(n_workers=size) as cluster, cluster.get_client() as client:
        return client.gather(client.map(operator.neg, _ITEMS)), time.monotonic()


def _as_a_map(gateway: Gateway[Blocking], size: int) -> tuple[object, float]:
    return gateway.map_jobs(operator.neg, _ITEMS, max_running=size).results(), time.monotonic()
