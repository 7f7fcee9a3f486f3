"""Just enough of a WebSocket client for links to the gateway. Few clusters have one."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import os
import re
import struct
import threading
from typing import Any, cast
from urllib.parse import urlsplit

from .addresses import GatewayAddress
from .resumable import CHUNK, fail_when_unreachable

_DIAL_TIMEOUT = 10
# After this many seconds of silence, a ping shows whether the other end is still there.
_PING_AFTER = 15

_BUFFER_SIZE = 1024**2
_LONGEST_REFUSAL = 10_000

_TEXT, _BINARY, _CLOSE, _PING, _PONG = 1, 2, 8, 9, 10
_LAST = _MASKED = 0x80


class Refused(ConnectionError):
    def __init__(self, status_line: str, body: bytes) -> None:
        super().__init__(status_line)
        self.code = int(status_line.split()[1])
        self.reason, self.is_from_gateway = status_line, False
        with contextlib.suppress(ValueError, KeyError, TypeError):  # The body is a proxy's page.
            refusal = json.loads(body)
            self.reason, self.is_from_gateway = str(refusal["error"]), "code" in refusal


async def dial(address: GatewayAddress, path: str, authorization: str) -> WebSocket:
    return await asyncio.wait_for(_dial(address, path, authorization), _DIAL_TIMEOUT)


async def _dial(address: GatewayAddress, path: str, authorization: str) -> WebSocket:
    url = urlsplit(address.url)
    reader, writer = await _connect(address)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(writer.close)
        head = [
            f"GET {url.path}{path} HTTP/1.1",
            f"Host: {url.netloc}",
            f"Authorization: {authorization}",
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}",
        ]
        writer.write("\r\n".join([*head, "", ""]).encode())
        reply = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
        if (status_line := reply.splitlines()[0]).split()[1] != "101":
            length = re.search(r"^content-length: *(\d+)", reply, re.IGNORECASE | re.MULTILINE)
            size = min(int(length[1]), _LONGEST_REFUSAL) if length else 0
            raise Refused(status_line, await reader.readexactly(size))
        on_failure.pop_all()
    return WebSocket(reader, writer)


async def _connect(address: GatewayAddress) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    url = urlsplit(address.url)
    is_secure = url.scheme == "https"
    tls = address.ssl_context or is_secure
    if not address.proxy:
        port = url.port or (443 if is_secure else 80)
        return await _open(host=url.hostname, port=port, ssl=tls)
    tunnel = address.connection(_DIAL_TIMEOUT, with_tls=False)
    await asyncio.to_thread(tunnel.connect)
    name = url.hostname if is_secure else None
    return await _open(sock=tunnel.sock, ssl=tls, server_hostname=name)


async def _open(**where: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_BUFFER_SIZE)
    transport, protocol = await loop.create_connection(lambda: _InPlace(reader), **where)
    return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.buffer = memoryview(bytearray(CHUNK))


class _InPlace(asyncio.StreamReaderProtocol, asyncio.BufferedProtocol):
    """Reads into its thread's buffer. asyncio would allocate 256 KiB for each TLS record."""

    _scratch = _Scratch()
    arrived = 0

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._scratch.buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.arrived += nbytes
        self.data_received(cast(bytes, self._scratch.buffer[:nbytes]))


class WebSocket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._protocol = cast(_InPlace, writer.transport.get_protocol())

    async def read_message(self) -> str | None:
        """Returns None once the link is closed or broken."""
        try:
            return (await self.receive()).decode()
        except OSError:
            return None

    async def write_message(self, message: str) -> None:
        self._send(_TEXT, message.encode())
        await self._writer.drain()

    async def receive(self) -> bytes:
        """Return the next message. Raises `OSError` once the link is closed or broken."""
        message = b""
        with contextlib.suppress(EOFError):
            while (frame := await self._read_frame())[0] != _CLOSE:
                kind, is_last, data = frame
                if kind == _PING:
                    self._send(_PONG, data)
                elif kind != _PONG:
                    message += data
                    if is_last:
                        return message
        raise ConnectionResetError("The WebSocket has ended.")

    async def send(self, head: bytes, body: bytes | memoryview = b"") -> None:
        # A mask keeps chosen bytes from proxies' caches. These are ciphertext, and masking them
        # would halve their speed.
        self._writer.write(_frame_head(_BINARY, len(head) + len(body)) + bytes(4) + head + body)
        await self._writer.drain()

    def fail_when_unreachable(self, seconds: float) -> None:
        fail_when_unreachable(self._writer.get_extra_info("socket"), seconds)

    def close(self) -> None:
        self._writer.transport.abort()

    shut_down = close

    async def _read_frame(self) -> tuple[int, bool, bytes]:
        # A timer costs far less than `wait_for`, which would start a task for each read.
        timer: asyncio.TimerHandle

        def ping() -> None:
            nonlocal timer
            self._send(_PING, b"")
            timer = loop.call_later(_PING_AFTER, close_if_silent, self._protocol.arrived)

        def close_if_silent(arrived: int) -> None:
            """On a slow link, one frame may take any time."""
            if self._protocol.arrived == arrived:
                self.close()
            else:
                ping()

        loop, read = asyncio.get_running_loop(), self._reader.readexactly
        timer = loop.call_later(_PING_AFTER, ping)
        try:
            first, size = await read(2)
            if size >= 126:
                size = int.from_bytes(await read(2 if size == 126 else 8), "big")
            return first & 0x0F, bool(first & _LAST), await read(size)
        finally:
            timer.cancel()

    def _send(self, kind: int, data: bytes) -> None:
        size = len(data)
        # One XOR of two long integers is far quicker than one for each byte.
        mask = os.urandom(4)
        key = (mask * (size // 4 + 1))[:size]
        masked = int.from_bytes(data, "big") ^ int.from_bytes(key, "big")
        self._writer.write(_frame_head(kind, size) + mask + masked.to_bytes(size, "big"))


def _frame_head(kind: int, size: int) -> bytes:
    if size < 126:
        return struct.pack("!BB", _LAST | kind, _MASKED | size)
    if size < 2**16:
        return struct.pack("!BBH", _LAST | kind, _MASKED | 126, size)
    return struct.pack("!BBQ", _LAST | kind, _MASKED | 127, size)
