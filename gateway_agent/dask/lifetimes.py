"""When Dask's `--lifetime` will close each worker. Only the worker knows: the value may come from
its arguments or from any of Dask's settings, and it is staggered at random."""

from __future__ import annotations

import pickle
import time
from typing import Any, NamedTuple

from distributed.protocol import deserialize

from ..link import log

# This is source text, because the worker has no copy of this module and may run another Python.
# Its monitor takes a first sample as the worker is made, which is when the lifetime begins.
_QUESTION = """lambda dask_worker: (
    dask_worker.lifetime,
    __import__("distributed").metrics.time() - dask_worker.monitor.quantities["time"][0],
)"""


class Lifetime(NamedTuple):
    seconds: float
    ends_at: float
    """On the monotonic clock."""


class _Question:
    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (_QUESTION, {})


async def ask_lifetime(scheduler: Any, address: str) -> Lifetime | None:
    try:
        answer = await scheduler.rpc(address).run(function=pickle.dumps(_Question()))
        seconds, age = deserialize(answer["result"].header, answer["result"].frames)
    except Exception as error:
        if address in scheduler.workers:
            log.warning("The worker at %s did not tell its lifetime: %r", address, error)
        return None
    return Lifetime(seconds, time.monotonic() - age + seconds) if seconds else None
