"""Returns freed memory to the system.

glibc keeps what is freed between blocks that are still in use. After a burst of starts or uploads,
the gateway would stay at its peak size.
"""

import asyncio
import ctypes


async def return_free_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # macOS and musl have none.
        await asyncio.to_thread(trim, 0)
