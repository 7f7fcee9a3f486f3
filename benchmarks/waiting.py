"""What it costs that many clients wait while nothing changes."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable

import psutil

from .fleet import simulated
from .gateways import LOGIN, Running
from .load import exchange, request
from .tools import judge, show, until

_CLIENTS = 1000
# The client holds each request this long, and then repeats it.
_HOLD_SECONDS = 20
# Simulated drivers never check in, and must not be given up on.
_CONFIG = "c.Backend.cluster_start_timeout = 3600"
_WAITS = {
    "for one job": "/api/v2/jobs/one",
    "for one cluster": "/api/v2/clusters/one",
    "for a cluster's events": "/api/v2/clusters/one/events/stream",
    "for a job's first output": "/api/v2/jobs/one/logs?follow=true",
}


def waiting(rounds: int) -> None:
    """The gateway's share of a core while 1,000 clients wait and nothing changes"""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    shares = {what: show(what, _shares(path, min(rounds, 3)), "%") for what, path in _WAITS.items()}
    judge("percent of a core, for one job", shares["for one job"], most=5)


def _shares(path: str, rounds: int) -> list[float]:
    with simulated(_CONFIG) as (gateway, _):
        gateway.call("POST", "/api/v2/clusters", {"alias": "one"})
        until(lambda: gateway.call("GET", "/api/v2/clusters/one")["status"] == "running")
        gateway.call("POST", "/api/v2/jobs", {"id": "one", "command": ["true"], "cluster": "one"})
        until(lambda: "driver is starting" in str(gateway.call("GET", "/api/v2/jobs/one")))
        is_stream = not path.endswith("/one")
        if not is_stream:
            path += f"?after={gateway.call('GET', path)['revision']}&wait={_HOLD_SECONDS}"
        message = request("GET", path, LOGIN)

        def client() -> Awaitable[object]:
            if is_stream:
                return _follow(gateway.port, message)
            return exchange(gateway.port, message, lambda: False)

        return asyncio.run(_cpu_percent(gateway, client, rounds))


async def _cpu_percent(
    gateway: Running, client: Callable[[], Awaitable[object]], rounds: int
) -> list[float]:
    """Each round is as long as a hold, so it has each client's request once."""
    clients = []
    for number in range(1, _CLIENTS + 1):
        clients.append(asyncio.ensure_future(client()))
        if number % 20 == 0:  # Let the gateway keep up, so that no arrival falls into a round.
            await exchange(gateway.port, request("GET", "/api/v2/jobs/one", LOGIN), lambda: True)
    await asyncio.sleep(2)
    process, shares = psutil.Process(gateway.process.pid), []
    for _ in range(rounds):
        began, used = time.monotonic(), sum(process.cpu_times()[:2])
        done, _ = await asyncio.wait(clients, timeout=_HOLD_SECONDS, return_when="FIRST_COMPLETED")
        for ended in done:
            raise RuntimeError("A client has stopped waiting.") from ended.exception()
        shares.append(100 * (sum(process.cpu_times()[:2]) - used) / (time.monotonic() - began))
    return shares


async def _follow(port: int, message: bytes) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(message)
        if not (head := await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200"):
            raise ConnectionError(head.decode())
        while await reader.read(4096):
            pass
    finally:
        writer.close()
