"""Returns freed memory to the system.

glibc keeps what a burst of starts or uploads has freed between blocks that are still in use.
Python's small objects have an allocator of their own, which this does not reach.
"""

import asyncio
import ctypes


async def return_free_memory() -> None:
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # macOS and musl have none.
        await asyncio.to_thread(trim, 0)
