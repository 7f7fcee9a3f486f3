"""The master's web pages, through which those of its workers and applications can be had too."""

from __future__ import annotations

import html
import http.client
import io
import json
import ssl
from typing import Any

from .keys import Keys

ROOT = "/gateway-dashboard-root"
"""Spark writes its links from one fixed root, but each viewer has another."""

_TIMEOUT = 30
# The gateway gives pages no origin, so they have no storage, which Spark's scripts cannot bear.
_STORAGE = b"""<script>for (const name of ["localStorage", "sessionStorage"]) {
const kept = new Map(), getItem = (key) => kept.get(key) ?? null;
const setItem = (key, text) => kept.set(key, `${text}`), removeItem = (key) => kept.delete(key);
Object.defineProperty(window, name, { value: { getItem, setItem, removeItem } });
}</script>"""


class Pages:
    """A client for the master's pages. Calls block, and raise `OSError`."""

    def __init__(self, address: str, keys: Keys, ssl_context: ssl.SSLContext | None = None) -> None:
        """Give `ssl_context` if the address is that of the agent, which asks for a certificate."""
        self._address, self._keys, self._ssl_context = address, keys, ssl_context

    def text(self, path: str) -> str:
        return self._get(path)[1].decode(errors="replace")

    def read(self, path: str) -> Any:
        try:
            return json.loads(self.text(path))
        except ValueError as error:
            raise ConnectionError(f"{path}: {error}") from None

    def of_application(self, application: str, what: str) -> Any:
        return self.read(f"/proxy/{application}/api/v1/applications/{application}/{what}")

    def answer(self, head: bytes) -> bytes:
        """Return the whole reply to a request of the gateway's proxy, given that request's head."""
        request = io.BytesIO(head)
        method, path, _ = request.readline().decode().split()
        root = http.client.parse_headers(request).get("X-Forwarded-Context", "")
        reply, body = self._get(path)
        kind = reply.getheader("Content-Type", "application/octet-stream")
        for key in self._keys:  # Spark hides them only until somebody sets spark.redaction.regex.
            body = body.replace(key.encode(), b"(hidden)")
        if "html" in kind or "json" in kind:
            body = body.replace(ROOT.encode(), html.escape(root).encode())
        if "html" in kind:
            body = body.replace(b"<head>", b"<head>" + _STORAGE, 1)
        lines = [f"HTTP/1.1 {reply.status} {reply.reason}", "Connection: close"]
        lines += [f"Content-Type: {kind}", f"Content-Length: {len(body)}"]
        if location := reply.getheader("Location"):
            lines.append(f"Location: {location.split(self._address)[-1].split(ROOT)[-1]}")
        if method == "HEAD":
            body = b""
        return "\r\n".join([*lines, "", ""]).encode() + body

    def _get(self, path: str) -> tuple[http.client.HTTPResponse, bytes]:
        connection = (
            http.client.HTTPSConnection(self._address, timeout=_TIMEOUT, context=self._ssl_context)
            if self._ssl_context
            else http.client.HTTPConnection(self._address, timeout=_TIMEOUT)
        )
        try:
            connection.request("GET", path, None, {"Authorization": self._keys.pages_authorization})
            reply = connection.getresponse()
            return reply, reply.read()
        except http.client.HTTPException as error:
            raise ConnectionError(f"{path}: {error}") from None
        finally:
            connection.close()
