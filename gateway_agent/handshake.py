"""How the gateway asks an agent for a stream. Each proves that it has the cluster's token.

The port is only the agent's claim, and others on the network can dial it too. What follows the
handshake is frames of end-to-end TLS, so it needs no encryption of its own.
"""

from __future__ import annotations

import asyncio
import hmac
import os
import socket
import struct
from typing import NamedTuple

_NONCE = 16
_PROOF = 32
_REQUEST = struct.Struct("!32s?d")
_YES, _NO = b"y", b"n"


class Request(NamedTuple):
    stream: bytes
    is_resumed: bool
    resume_timeout: float


async def ask(agent: socket.socket, token: str, request: Request) -> bool:
    """Play the gateway's side. Returns False if the stream is to be resumed but is gone."""
    loop, ours = asyncio.get_running_loop(), os.urandom(_NONCE)
    await loop.sock_sendall(agent, ours)
    theirs = await _read(agent, _NONCE)
    await _check(agent, _proof(token, b"agent", ours, theirs))
    packed = _REQUEST.pack(*request)
    await loop.sock_sendall(agent, packed + _proof(token, b"gateway", theirs, packed))
    return await _read(agent, 1) == _YES


async def hear(gateway: socket.socket, token: str) -> Request:
    """Play the agent's side up to the request. The caller must then `answer` it."""
    theirs, ours = await _read(gateway, _NONCE), os.urandom(_NONCE)
    await asyncio.get_running_loop().sock_sendall(
        gateway, ours + _proof(token, b"agent", theirs, ours)
    )
    packed = await _read(gateway, _REQUEST.size)
    await _check(gateway, _proof(token, b"gateway", ours, packed))
    return Request(*_REQUEST.unpack(packed))


async def answer(gateway: socket.socket, has_stream: bool) -> None:
    await asyncio.get_running_loop().sock_sendall(gateway, _YES if has_stream else _NO)


def _proof(token: str, *parts: bytes) -> bytes:
    return hmac.digest(token.encode(), b"".join(parts), "sha256")


async def _check(peer: socket.socket, expected: bytes) -> None:
    if not hmac.compare_digest(await _read(peer, _PROOF), expected):
        raise ConnectionRefusedError("The other end does not have the cluster's token.")


async def _read(peer: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(peer, count - len(data))):
            raise ConnectionResetError("The other end hung up.")
        data += more
    return data
