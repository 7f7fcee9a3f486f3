"""Opens a WebSocket to the gateway, and keeps a refusal readable."""

import asyncio
import functools
from collections.abc import Callable, Mapping

import aiohttp

from .._settings import Settings
from .background import background
from .tunnel import TunnellingConnector

_CONNECT_TIMEOUT = 15


class NotUpgraded(Exception):
    """The gateway, or a proxy, answered with an ordinary reply. Its body has been read."""

    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self.reply = reply


async def connect(
    settings: Settings, path: str, query: Mapping[str, str], headers: Mapping[str, str]
) -> aiohttp.ClientWebSocketResponse:
    async with asyncio.timeout(min(settings.timeout, _CONNECT_TIMEOUT)):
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
    """Return one maker for each pair of limits, which `ws_connect` takes only from its session."""
    return functools.partial(_session, max_header_size, max_headers)


def _session(max_header_size: int, max_headers: int) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # No connection is kept: after a change of network it would be dead without a sign.
        connector=TunnellingConnector(limit=0, force_close=True, use_dns_cache=False),
        cookie_jar=aiohttp.DummyCookieJar(),
        middlewares=[_keep_refusal],
        max_field_size=max_header_size,
        max_headers=max_headers,
    )


async def _keep_refusal(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Raise `NotUpgraded` before aiohttp can discard the body, which says why."""
    reply = await send(request)
    if reply.status != 101:
        await reply.read()
        raise NotUpgraded(reply)
    return reply
