"""The ways from a member to the gateway, to be tried in turn."""

from __future__ import annotations

import ssl
from typing import Any, NamedTuple


class Way(NamedTuple):
    url: str
    trust: ssl.SSLContext | None
    """None for plain HTTP, and for the system's certificates."""


class Ways:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._urls: list[str] = settings["urls"]
        self._own_trust: ssl.SSLContext | None = None
        self._turn = 0

    def learn(self, urls: list[str]) -> None:
        """Those of the start stay, for replicas that come back after all were gone."""
        self._urls = list(dict.fromkeys([*urls, *self._settings["urls"]]))

    def current(self) -> Way:
        """An HTTPS address leads to the gateway itself, or to a proxy with its own certificate."""
        secure = [url for url in self._urls if url.startswith("https")]
        if secure and self._own_trust is None:
            self._own_trust = _GatewayTrust.of(self._settings)
        ways = [Way(url, self._own_trust) for url in secure] + [Way(u, None) for u in self._urls]
        return ways[self._turn % len(ways)]

    def try_another(self) -> None:
        self._turn += 1


class _GatewayTrust(ssl.SSLContext):
    """Asks for the gateway's lasting identity by name, whatever address is dialled."""

    host_name: str

    @classmethod
    def of(cls, settings: dict[str, Any]) -> _GatewayTrust:
        context = cls(ssl.PROTOCOL_TLS_CLIENT)
        context.host_name = settings["server_name"]
        context.load_verify_locations(cadata=settings["ca"])
        return context

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*args, **{**kwargs, "server_hostname": self.host_name})

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return super().wrap_bio(*args, **{**kwargs, "server_hostname": self.host_name})
