"""The addresses at which a member may reach the gateway, to be tried in turn."""

from __future__ import annotations

import ssl
from typing import Any, NamedTuple

from .messages import LinkSettings


class GatewayAddress(NamedTuple):
    url: str
    ssl_context: ssl.SSLContext | None
    """None for plain HTTP, and for HTTPS that the system's certificates vouch for."""


class GatewayAddresses:
    def __init__(self, settings: LinkSettings) -> None:
        self._settings = settings
        self._urls = settings["urls"]
        self._gateway_context: ssl.SSLContext | None = None
        self._failures = 0

    def learn(self, urls: list[str]) -> None:
        """Prefer `urls`. The first addresses stay, in case all replicas go and then come back."""
        self._urls = list(dict.fromkeys([*urls, *self._settings["urls"]]))

    def current(self) -> GatewayAddress:
        # An HTTPS address may lead to the gateway itself or to a proxy with a certificate of its
        # own, so it is tried once for each.
        secure = [url for url in self._urls if url.startswith("https")]
        if secure and self._gateway_context is None:
            self._gateway_context = _GatewayContext.of(self._settings)
        addresses = [GatewayAddress(url, self._gateway_context) for url in secure]
        addresses += [GatewayAddress(url, None) for url in self._urls]
        return addresses[self._failures % len(addresses)]

    def try_another(self) -> None:
        self._failures += 1


class _GatewayContext(ssl.SSLContext):
    """Asks for the gateway's own certificate by its fixed name, whatever address is dialled."""

    host_name: str

    @classmethod
    def of(cls, settings: LinkSettings) -> _GatewayContext:
        context = cls(ssl.PROTOCOL_TLS_CLIENT)
        context.host_name = settings["server_name"]
        context.load_verify_locations(cadata=settings["ca"])
        return context

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        return super().wrap_socket(*args, **{**kwargs, "server_hostname": self.host_name})

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return super().wrap_bio(*args, **{**kwargs, "server_hostname": self.host_name})
