"""Posts a signed webhook, in the form that Standard Webhooks defines."""

import base64
import contextlib
import hmac
import ipaddress
import socket
import time

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from ..._errors import Forbidden, Unavailable
from ..._registry import Registry
from .rules import NotificationRules

_TIMEOUT = 15
_MOST_REDIRECTS = 3
_REDIRECTS = 301, 302, 307, 308
_KEY_PREFIX = "whsec_"


def signing_key(registry: Registry, owner: str) -> str:
    """Each user has their own, so that none can pass for another at a receiver."""
    secret = registry.identity.server.key.encode()
    key = hmac.digest(secret, f"webhooks of {owner}".encode(), "sha256")
    return _KEY_PREFIX + base64.b64encode(key).decode()


async def post(target: str, body: bytes, id: str, key: str, rules: NotificationRules) -> None:
    """Raises `Unavailable` if a later try may succeed, and any other `Refusal` if not."""
    url, headers = URL(target, encoded=True), _signed(body, id, key)
    try:
        for _ in range(_MOST_REDIRECTS + 1):
            rules.require_url(url)
            status, location = await _post_once(url, body, headers, rules)
            if not (status in _REDIRECTS and location):
                break
            url = url.join(URL(location))
    except TimeoutError:
        raise Unavailable(f"{url.host} did not answer within {_TIMEOUT} seconds.") from None
    except aiohttp.ClientSSLError:
        raise Unavailable(f"HTTPS with {url.host} could not be set up.") from None
    except (aiohttp.ClientError, OSError, ValueError):  # aiohttp's own text would show the URL.
        raise Unavailable(f"{url.host} could not be reached.") from None
    if status >= 300:
        raise (Forbidden if status == 410 else Unavailable)(f"{url.host} answered {status}.")


async def _post_once(
    url: URL, body: bytes, headers: dict[str, str], rules: NotificationRules
) -> tuple[int, str | None]:
    host, resolver = str(url.raw_host), _CheckingResolver(rules)
    if _is_address(host):  # aiohttp asks no resolver about it.
        rules.require_address(host, host)
    elif rules.proxy:
        with contextlib.suppress(OSError):  # Behind a proxy, outside names often do not resolve.
            await resolver.resolve(host, url.port or 0, socket.AF_UNSPEC)
    # Without a proxy, the addresses that are checked are the very ones that are dialled.
    connector = aiohttp.TCPConnector(
        resolver=None if rules.proxy else resolver, ssl=rules.trust or True
    )
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT)
    async with (
        aiohttp.ClientSession(connector=connector, timeout=timeout, proxy=rules.proxy) as session,
        session.post(url, data=body, headers=headers, allow_redirects=False) as reply,
    ):
        return reply.status, reply.headers.get("Location")


class _CheckingResolver(aiohttp.ThreadedResolver):
    def __init__(self, rules: NotificationRules) -> None:
        super().__init__()
        self._rules = rules

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        for one in found:
            self._rules.require_address(host, one["host"])
        return found


def _is_address(host: str) -> bool:
    """Raises `ValueError` for a short form such as `127.1`, which aiohttp would dial unchecked."""
    if ":" in host or host.replace(".", "").isdigit():
        return bool(ipaddress.ip_address(host))
    return False


def _signed(body: bytes, id: str, key: str) -> dict[str, str]:
    timestamp, secret = str(int(time.time())), base64.b64decode(key.removeprefix(_KEY_PREFIX))
    signature = hmac.digest(secret, f"{id}.{timestamp}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
