"""The cookie for dask-gateway's client, which sends its credentials only after a 401.

Cookies end with the process; a client then simply logs in again.
"""

import re
import secrets
import time

from aiohttp import web
from cachetools import LRUCache

from ..models import User
from .sessions import set_cookie

_MOST_USERS = 10_000


class V1Cookies:
    def __init__(self, name: str, prefix: str) -> None:
        self._name, self._path = name, f"{prefix}/api/v1"
        # This pattern is much quicker than parsing the whole header.
        self._pattern = re.compile(rf"(?:^|;)\s*{re.escape(name)}=(\w+)")
        self._users = LRUCache[str, tuple[User, float]](_MOST_USERS)
        self._cookies = LRUCache[User, str](_MOST_USERS)

    def user(self, request: web.Request) -> User | None:
        found = self._pattern.search(request.headers.get("Cookie", ""))
        return self._holder(found[1]) if found else None

    def offer(
        self, request: web.Request, response: web.StreamResponse, user: User, lifetime: float
    ) -> None:
        if not lifetime:
            return
        if not self._holder(cookie := self._cookies.get(user, "")):
            cookie = self._cookies[user] = secrets.token_hex(24)
            self._users[cookie] = user, time.monotonic() + lifetime
        set_cookie(request, response, self._name, cookie, self._path, lifetime)

    def forget(self, name: str) -> None:
        for cookie, (user, _) in list(self._users.items()):
            if user.name == name:
                del self._users[cookie]

    def _holder(self, cookie: str) -> User | None:
        user, expires_at = self._users.get(cookie, (None, 0))
        return user if time.monotonic() < expires_at else None
