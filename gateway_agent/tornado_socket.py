"""The WebSocket of Dask's agent."""

from __future__ import annotations

from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect

from .gateway_link import DIAL_TIMEOUT, PING, WebSocket
from .ways import Way


async def dial(way: Way, path: str, authorization: str) -> WebSocket:
    request = HTTPRequest(
        f"ws{way.url[len('http') :]}{path}",
        headers={"Authorization": authorization},
        ssl_options=way.trust,
        connect_timeout=DIAL_TIMEOUT,
        request_timeout=DIAL_TIMEOUT,
    )
    return await websocket_connect(request, ping_interval=PING, ping_timeout=PING)
