"""Just enough of a WebSocket client for the link to the gateway. Few clusters have one."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
import struct
from urllib.parse import urlsplit

from .addresses import GatewayAddress

_DIAL_TIMEOUT = 10
# After this many seconds of silence, a ping shows whether the other end is still there.
_PING_AFTER = 15

_TEXT, _CLOSE, _PING, _PONG = 1, 8, 9, 10
_LAST = _MASKED = 0x80


class Refused(ConnectionError):
    def __init__(self, status_line: str) -> None:
        super().__init__(status_line)
        self.code = int(status_line.split()[1])


async def dial(address: GatewayAddress, path: str, authorization: str) -> WebSocket:
    return await asyncio.wait_for(_dial(address, path, authorization), _DIAL_TIMEOUT)


async def _dial(address: GatewayAddress, path: str, authorization: str) -> WebSocket:
    url = urlsplit(address.url)
    is_secure = url.scheme == "https"
    reader, writer = await asyncio.open_connection(
        url.hostname, url.port or (443 if is_secure else 80), ssl=address.ssl_context or is_secure
    )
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
        status_line = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").splitlines()[0]
        if status_line.split()[1] != "101":
            raise Refused(status_line)
        on_failure.pop_all()
    return WebSocket(reader, writer)


class WebSocket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read_message(self) -> str | None:
        """Returns None once the link is closed or broken."""
        message = b""
        with contextlib.suppress(OSError, EOFError, asyncio.TimeoutError):
            while (frame := await self._read_frame())[0] != _CLOSE:
                kind, is_last, data = frame
                if kind == _PING:
                    self._send(_PONG, data)
                elif kind != _PONG:
                    message += data
                    if is_last:
                        return message.decode()
        return None

    async def write_message(self, message: str) -> None:
        self._send(_TEXT, message.encode())
        await self._writer.drain()

    def close(self) -> None:
        self._writer.transport.abort()

    async def _read_frame(self) -> tuple[int, bool, bytes]:
        async def read(count: int) -> bytes:
            return await asyncio.wait_for(self._reader.readexactly(count), _PING_AFTER)

        try:
            first, size = await read(2)
        except asyncio.TimeoutError:
            self._send(_PING, b"")
            first, size = await read(2)
        if size >= 126:
            size = int.from_bytes(await read(2 if size == 126 else 8), "big")
        return first & 0x0F, bool(first & _LAST), await read(size)

    def _send(self, kind: int, data: bytes) -> None:
        size, mask = len(data), os.urandom(4)
        if size < 126:
            head = struct.pack("!BB", _LAST | kind, _MASKED | size)
        elif size < 2**16:
            head = struct.pack("!BBH", _LAST | kind, _MASKED | 126, size)
        else:
            head = struct.pack("!BBQ", _LAST | kind, _MASKED | 127, size)
        # One XOR of two long integers is far quicker than one for each byte.
        key = (mask * (size // 4 + 1))[:size]
        masked = int.from_bytes(data, "big") ^ int.from_bytes(key, "big")
        self._writer.write(head + mask + masked.to_bytes(size, "big"))
