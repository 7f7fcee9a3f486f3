"""Dask's connection over a stream's local socket."""

import asyncio
import ssl

import pytest
from distributed.comm.core import CommClosedError

from gateway_agent.dask.comm import dask_comm
from gateway_agent.resumable import socket_pair


async def test_a_write_does_not_spin_while_the_other_end_is_away(monkeypatch):
    tries, do_handshake = [], ssl.SSLSocket.do_handshake
    monkeypatch.setattr(ssl.SSLSocket, "do_handshake", lambda s: tries.append(s) or do_handshake(s))
    near, far = socket_pair()
    comm = dask_comm(near, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "tls://a:1", True, "scheduler")
    writing = asyncio.create_task(comm.write({"op": "identity"}))
    assert await asyncio.get_running_loop().sock_recv(far, 65536)
    for _ in range(100):
        await asyncio.sleep(0)
    assert len(tries) < 5
    far.close()
    with pytest.raises(CommClosedError):
        await writing
        await comm.read()
