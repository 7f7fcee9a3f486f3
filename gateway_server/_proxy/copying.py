"""Copies what one socket receives to another."""

import asyncio
import contextlib
import fcntl
import os
import socket
import sys
from collections.abc import Callable

_CHUNK = 256 * 1024
_BULK = 64 * 1024
# A pipe takes two descriptors that count against no user, so only a few copies have one at a time.
_MOST_PIPES = 8
_IDLE_AFTER = 0.1

_pipes_in_use = 0


async def copy(
    source: socket.socket,
    sink: socket.socket,
    count: Callable[[int], None],
    inspect: Callable[[bytes], None] = lambda _: None,
) -> None:
    """Return at the end of `source`. `inspect` gets what is read, except within a bulk transfer."""
    loop = asyncio.get_running_loop()
    while data := await loop.sock_recv(source, _CHUNK):
        await loop.sock_sendall(sink, data)
        count(len(data))
        inspect(data)
        if len(data) >= _BULK and sys.platform == "linux" and _pipes_in_use < _MOST_PIPES:
            await _splice(source, sink, count)
        await asyncio.sleep(0)  # Neither call yields while its socket is ready.


async def _splice(source: socket.socket, sink: socket.socket, count: Callable[[int], None]) -> None:
    """Let the kernel pass the bytes on without a copy, until the source ends or pauses."""
    global _pipes_in_use
    loop, (reader, writer) = asyncio.get_running_loop(), os.pipe()
    _pipes_in_use += 1
    try:
        with contextlib.suppress(PermissionError):  # The account's pipes have used up their memory.
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4 * _CHUNK)
        while await _ready(loop.add_reader, loop.remove_reader, source, _IDLE_AFTER):
            if not (held := _move(source.fileno(), writer, 4 * _CHUNK)):
                return
            count(held)
            while held := held - _move(reader, sink.fileno(), held):
                await _ready(loop.add_writer, loop.remove_writer, sink, None)
    finally:
        _pipes_in_use -= 1
        os.close(reader)
        os.close(writer)


def _move(source: int, sink: int, most: int) -> int:
    try:
        return os.splice(source, sink, most, flags=os.SPLICE_F_NONBLOCK)
    except BlockingIOError:
        return 0


async def _ready(
    watch: Callable[..., None],
    unwatch: Callable[[int], object],
    connection: socket.socket,
    timeout: float | None,
) -> bool:
    ready, descriptor = asyncio.Event(), connection.fileno()
    watch(descriptor, ready.set)
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await ready.wait()
    finally:
        unwatch(descriptor)
    return ready.is_set()
