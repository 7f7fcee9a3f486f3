"""The section `c.HttpClient`, and the sessions that follow it."""

from ssl import SSLContext
from typing import Any

import aiohttp
from traitlets import Integer
from traitlets.config import Configurable

from .traits import Duration, Size


class HttpClient(Configurable):
    """The gateway's own requests to login services, YARN and dashboards."""

    max_header_size = Size("128 KiB", help="The largest header of a reply.").tag(config=True)
    max_headers = Integer(256, min=16, max=10_000, help="How many headers a reply may have.").tag(
        config=True
    )
    max_connections = Integer(
        256,
        min=1,
        help="How many connections go to one login service, or to YARN. Further requests wait.",
    ).tag(config=True)
    login_timeout = Duration(10, help="How long a login service has to answer.").tag(
        config=True, positive=True
    )

    def session(
        self, *, timeout: aiohttp.ClientTimeout, ssl: SSLContext | bool = True, **details: Any
    ) -> aiohttp.ClientSession:
        """Return a session that keeps no cookies, since its requests are for different users."""
        if "connector" not in details:
            details["connector"] = aiohttp.TCPConnector(limit=self.max_connections, ssl=ssl)
        return aiohttp.ClientSession(
            timeout=timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=self.max_header_size,
            max_headers=self.max_headers,
            **details,
        )
