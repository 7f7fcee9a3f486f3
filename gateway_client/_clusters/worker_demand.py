"""Tells an adaptive Dask cluster's agent that this program waits for workers.

The agent forgets a wait that is not repeated, so a program that is killed leaves nothing behind.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from .session import Attachment

log = logging.getLogger("gateway_client")

_REPEAT_AFTER = 1
_LONGEST_CALL = 30


@contextlib.asynccontextmanager
async def asking_for_workers(
    attachment: Attachment, count: int, group: str | None
) -> AsyncIterator[None]:
    asking = asyncio.create_task(_keep_asking(attachment, count, group and group.strip().lower()))
    try:
        yield
    finally:
        asking.cancel()


async def _keep_asking(attachment: Attachment, count: int, group: str | None) -> None:
    if attachment.security is None:
        return  # Only Dask's clusters have one.
    from distributed.core import rpc

    from gateway_agent.client_calls import WAIT_TOPIC

    arguments = attachment.security.get_connection_args("client")
    async with rpc(attachment.scheduler_address, connection_args=arguments) as scheduler:
        while True:
            if attachment.report and any(g.maximum for g in attachment.report.groups):
                try:
                    async with asyncio.timeout(_LONGEST_CALL):
                        wait = {"count": count, "group": group}
                        await scheduler.log_event(topic=WAIT_TOPIC, msg=wait)
                except Exception as error:  # The wait itself reports a cluster that has ended.
                    log.debug("Could not ask cluster %s for workers: %r", attachment.name, error)
            await asyncio.sleep(_REPEAT_AFTER)
