"""A driver's requests. Each is safe to repeat, and is repeated for as long as there is hope."""

from __future__ import annotations

import contextlib
import http.client
import json
import random
import sys
import time
from urllib.parse import urlsplit

from ..addresses import GatewayAddresses
from ..messages import LinkSettings

_TIMEOUT = 60
_LONGEST_DELAY = 3
_SILENT_FOR = 10


class Gateway:
    def __init__(self, settings: LinkSettings) -> None:
        self.addresses = GatewayAddresses(settings)
        self._settings = settings

    def ask(self, method: str, route: str, body: bytes | None = None) -> bytes:
        """Exits if the gateway refuses, or cannot be reached within the orphan timeout."""
        began, has_said = time.monotonic(), False
        while True:
            try:
                return self._ask_once(method, route, body)
            except (OSError, http.client.HTTPException) as error:
                problem = f"Cannot reach the gateway at {self.addresses.current().url}: {error}"
            waited = time.monotonic() - began
            if waited > (self._settings["orphan_timeout"] or float("inf")):
                sys.exit(f"{problem}. The driver gives up (orphan_timeout).")
            if waited > _SILENT_FOR and not has_said:
                has_said = True
                print(f"{problem}. Trying on.", file=sys.stderr)
            self.addresses.try_another()
            time.sleep(min(0.1 + waited / 4, _LONGEST_DELAY) * random.uniform(0.5, 1))

    def _ask_once(self, method: str, route: str, body: bytes | None) -> bytes:
        address = self.addresses.current()
        url = urlsplit(address.url)
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=_TIMEOUT, context=address.ssl_context)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=_TIMEOUT)
        )
        path = f"{url.path}/api/v2/drivers/{self._settings['cluster']}{route}"
        headers = {"Authorization": f"Bearer {self._settings['token']}"}
        with contextlib.closing(connection):
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            content = reply.read()
        if reply.status == 200:
            return content
        if reply.status in (401, 404, 409, 413, 422):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # It is a proxy's page.
                sys.exit(f"The gateway turned this driver away: {json.loads(content)['error']}")
        if reply.status == 413:
            sys.exit("A proxy in front of the gateway refuses a result of this size.")
        raise ConnectionError(f"{reply.status} {reply.reason}")
