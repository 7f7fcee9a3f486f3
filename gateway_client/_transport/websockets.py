"""Opens a WebSocket to the gateway, and keeps a refusal readable."""

import asyncio
import functools
import http.client
import socket
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from yarl import URL

from .._settings import Settings
from .background import background

_LONGEST_DIAL = 15


class NotUpgraded(Exception):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self.reply = reply


async def connect(
    settings: Settings, path: str, query: Mapping[str, str], headers: Mapping[str, str]
) -> aiohttp.ClientWebSocketResponse:
    async with asyncio.timeout(min(settings.timeout, _LONGEST_DIAL)):
        return (
            await background()
            .session_of(_session_maker(settings.max_header_size, settings.max_headers))
            .ws_connect(
                settings.address + path,
                params=query,
                headers=headers,
                ssl=settings.tls,
                proxy=settings.http_proxy,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        )


@functools.cache
def _session_maker(max_header_size: int, max_headers: int) -> Callable[[], aiohttp.ClientSession]:
    """`ws_connect` takes these limits only from its session."""
    return functools.partial(_session, max_header_size, max_headers)


def _session(max_header_size: int, max_headers: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # No connection is kept: after a change of network it would be dead without a sign.
        connector=_TunnellingConnector(limit=0, force_close=True, use_dns_cache=False),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_keep_refusal],
        max_field_size=max_header_size,
        max_headers=max_headers,
    )


async def _keep_refusal(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    reply = await send(request)
    if reply.status != 101:
        await reply.read()
        raise NotUpgraded(reply)
    return reply


class _TunnellingConnector(aiohttp.TCPConnector):
    """aiohttp asks a proxy for a tunnel only for HTTPS, and proxies drop a plain upgrade."""

    async def _create_connection(self, req: aiohttp.ClientRequest, *rest: Any) -> ResponseHandler:
        if req.proxy is None or req.is_ssl() or req.proxy.scheme != "http":
            return await super()._create_connection(req, *rest)
        loop = asyncio.get_running_loop()
        tunnel = await asyncio.to_thread(_tunnel, req.proxy, req.url)
        req.proxy = None  # From here on, it is a request to the gateway itself.
        _, protocol = await loop.create_connection(lambda: ResponseHandler(loop), sock=tunnel)
        return protocol


def _tunnel(proxy: URL, target: URL) -> socket.socket:
    login = proxy.user and aiohttp.encode_basic_auth(proxy.user, proxy.password or "")
    connection = http.client.HTTPConnection(str(proxy.raw_host), proxy.port, _LONGEST_DIAL)
    connection.set_tunnel(
        str(target.raw_host), target.port, {"Proxy-Authorization": login} if login else {}
    )
    try:
        connection.connect()
    except http.client.HTTPException as error:
        raise ConnectionError(f"The proxy answered with {error!r}") from None
    return connection.sock
