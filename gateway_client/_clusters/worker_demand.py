"""Tells an adaptive Dask cluster's agent that this program waits for workers.

The agent forgets a wait that is not repeated, so a program that is killed leaves nothing behind.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from .tracker import ClusterTracker

log = logging.getLogger("gateway_client")

_REPEAT_AFTER = 1
_CALL_TIMEOUT = 30


@contextlib.asynccontextmanager
async def signalling_demand(
    tracker: ClusterTracker, count: int, group: str | None
) -> AsyncIterator[None]:
    """Keep telling the agent, while the block runs, that this program needs `count` workers."""
    task = asyncio.create_task(_repeat_signal(tracker, count, group and group.strip().lower()))
    try:
        yield
    finally:
        task.cancel()


async def _repeat_signal(tracker: ClusterTracker, count: int, group: str | None) -> None:
    if tracker.security is None:
        return  # Only Dask's clusters have a `security`, and an agent that listens.
    from distributed.core import rpc

    from gateway_agent.client_calls import WAIT_TOPIC

    arguments = tracker.security.get_connection_args("client")
    async with rpc(tracker.scheduler_address, connection_args=arguments) as scheduler:
        while True:
            if tracker.report and any(g.maximum for g in tracker.report.groups):
                try:
                    async with asyncio.timeout(_CALL_TIMEOUT):
                        wait = {"count": count, "group": group}
                        await scheduler.log_event(topic=WAIT_TOPIC, msg=wait)
                except Exception as error:  # The wait itself reports a cluster that has ended.
                    log.debug("Could not ask cluster %s for workers: %r", tracker.name, error)
            await asyncio.sleep(_REPEAT_AFTER)
