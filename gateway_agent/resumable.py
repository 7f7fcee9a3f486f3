"""A byte stream between two local sockets that outlives the links which carry it.

Both ends are alike. A link carries frames, each a kind and a number:

    RESUME n   First on every link: n bytes have arrived so far, so go on from there.
    DATA n     n bytes follow.
    ACK n      n bytes have gone on to the local socket. Also the heartbeat.
    END        The local socket was closed. It counts as one more byte.

An end sends at most a window beyond the last ACK. That bounds what it keeps for replay, and what
the other end holds for a slow reader, so links are always read and never stall.
"""

from __future__ import annotations

import asyncio
import contextlib
import socket
import struct
from collections import deque
from typing import Protocol

from .tasks import cancel_and_wait, first_of

WINDOW = 8 * 1024**2
CHUNK = 256 * 1024
HEARTBEAT = 4

_TLS_RECORD = 16 * 1024
_GATHER_FOR = 0.001
_HEADER = struct.Struct("!cQ")
_RESUME, _DATA, _ACK, _END = b"R", b"D", b"A", b"E"
_END_MARK = memoryview(b"\0")


class Link(Protocol):
    """Carries ordered bytes, in pieces of any size. Calls raise `OSError` once it is broken."""

    async def send(self, head: bytes, body: bytes | memoryview = b"") -> None:
        """The two come apart, so that they need not be copied together."""

    async def receive(self) -> bytes: ...


def socket_pair() -> tuple[socket.socket, socket.socket]:
    pair = socket.socketpair()
    for end in pair:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * CHUNK)
        end.setblocking(False)
    return pair


def fail_when_unreachable(connection: socket.socket | None, seconds: float) -> None:
    """Have a TCP socket fail once what it has sent goes unacknowledged for this long.

    The other end's kernel acknowledges even while its process is paused or holds the GIL.
    """
    if connection and (option := getattr(socket, "TCP_USER_TIMEOUT", None)):
        with contextlib.suppress(OSError):  # It has failed already.
            connection.setsockopt(socket.IPPROTO_TCP, option, round(seconds * 1000))


class _ProtocolError(Exception):
    """The other end does not follow the protocol."""


class Stream:
    def __init__(self, local: socket.socket, window: int = WINDOW) -> None:
        self.is_closed_here = self.is_finished = False
        self._local, self._window = local, window
        self._silences = 0
        self._heard_at = 0.0
        # Outward. `_kept` has the bytes from `_kept_from` to `_read`, and `_unsent` is its tail.
        self._kept: deque[memoryview] = deque()
        self._unsent: deque[memoryview] | None = None
        self._kept_from = self._acknowledged = self._read = 0
        self._has_room, self._has_news = asyncio.Event(), asyncio.Event()
        # Inward. `_arrived` has the bytes from `_delivered` to `_received`.
        self._arrived: asyncio.Queue[memoryview] = asyncio.Queue()
        self._reported = self._delivered = self._received = 0
        self._owes_ack = False
        self._pumps = [
            asyncio.create_task(self._read_local()),
            asyncio.create_task(self._deliver()),
        ]

    async def carry(self, link: Link, timeout: float | None = None) -> None:
        """Use `link` until it breaks or is silent for `timeout` seconds, or until the end."""
        self._unsent, self._heard_at = None, asyncio.get_running_loop().time()
        try:
            await link.send(_HEADER.pack(_RESUME, self._received))
            await first_of(self._send(link), self._receive(link), self._send_heartbeats(timeout))
        except _ProtocolError:
            self.is_finished = True
        except OSError:
            pass

    def end(self) -> None:
        """Go on as if the local socket had been closed."""
        with contextlib.suppress(OSError):
            self._local.shutdown(socket.SHUT_RD)

    async def close(self) -> None:
        self.is_finished = True
        try:
            await cancel_and_wait(self._pumps)
        finally:
            self._local.close()

    # The local socket

    async def _read_local(self) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):
            while True:
                while (room := self._acknowledged + self._window - self._read) <= 0:
                    self._has_room.clear()
                    await self._has_room.wait()
                if not (data := await loop.sock_recv(self._local, min(room, CHUNK))):
                    break
                self._queue(memoryview(data))
                # `sock_recv` does not yield while there is data. A writer of whole TLS records has
                # more to come, and a full chunk costs every hop far less than many small ones.
                is_bulk = _TLS_RECORD <= len(data) < min(room, CHUNK)
                await asyncio.sleep(_GATHER_FOR if is_bulk else 0)
        self._queue(_END_MARK)
        self.is_closed_here = True

    def _queue(self, chunk: memoryview) -> None:
        self._kept.append(chunk)
        self._read += len(chunk)
        if self._unsent is not None:
            self._unsent.append(chunk)
            self._has_news.set()

    async def _deliver(self) -> None:
        loop = asyncio.get_running_loop()
        while not self.is_finished:
            chunk = await self._arrived.get()
            if chunk is _END_MARK:
                self.is_finished = True
            else:
                with contextlib.suppress(OSError):  # `_read_local` sees that it is closed.
                    await loop.sock_sendall(self._local, chunk)
            self._delivered += len(chunk)
            if self.is_finished or self._delivered - self._reported >= self._window / 4:
                self._ask_for_ack()

    # The link

    async def _send(self, link: Link) -> None:
        while True:
            self._has_news.clear()
            if self._owes_ack:
                self._owes_ack, self._reported, is_last = False, self._delivered, self.is_finished
                await link.send(_HEADER.pack(_ACK, self._reported))
                if is_last:
                    return
            elif not self._unsent:
                await self._has_news.wait()
            elif (chunk := self._unsent.popleft()) is _END_MARK:
                await link.send(_HEADER.pack(_END, 0))
            else:
                await link.send(_HEADER.pack(_DATA, len(chunk)), chunk)

    async def _receive(self, link: Link) -> None:
        loop, header, expected = asyncio.get_running_loop(), b"", 0
        while data := memoryview(await link.receive()):
            self._heard_at = loop.time()
            while data:
                if expected:
                    piece, data = data[:expected], data[expected:]
                    expected -= len(piece)
                    self._accept(piece)
                    continue
                missing = _HEADER.size - len(header)
                header, data = header + data[:missing], data[missing:]
                if len(header) == _HEADER.size:
                    expected, header = self._take_frame(*_HEADER.unpack(header)), b""
            if self._acknowledged == self._read and self.is_closed_here:
                self.is_finished = True
                return
            await asyncio.sleep(0)

    async def _send_heartbeats(self, timeout: float | None) -> None:
        loop = asyncio.get_running_loop()
        # The timeout doubles until data gets through, in case the link is only very slow.
        while not timeout or loop.time() - self._heard_at < timeout * 2**self._silences:
            self._ask_for_ack()
            await asyncio.sleep(min(HEARTBEAT, timeout / 3) if timeout else HEARTBEAT)
        self._silences += 1

    def _ask_for_ack(self) -> None:
        self._owes_ack = True
        self._has_news.set()

    def _take_frame(self, kind: bytes, number: int) -> int:
        """Act on a frame's header, and return how many bytes of data follow it."""
        if kind == _DATA:
            return number
        if kind == _END:
            self._accept(_END_MARK)
        elif kind not in (_RESUME, _ACK) or not self._acknowledged <= number <= self._read:
            raise _ProtocolError
        elif kind == _RESUME:
            self._rewind(number)
        else:
            self._acknowledged = number
            while self._kept and self._kept_from + len(self._kept[0]) <= number:
                self._kept_from += len(self._kept.popleft())
            self._has_room.set()
        return 0

    def _accept(self, chunk: memoryview) -> None:
        if self._received + len(chunk) > self._delivered + self._window + len(_END_MARK):
            raise _ProtocolError
        self._received += len(chunk)
        self._silences = 0
        self._arrived.put_nowait(chunk)

    def _rewind(self, position: int) -> None:
        self._unsent, start = deque(), self._kept_from
        for chunk in self._kept:
            if start + len(chunk) > position:
                self._unsent.append(chunk[position - start :] if start < position else chunk)
            start += len(chunk)
        self._has_news.set()
