"""Slows the guessing of credentials. Each replica counts for itself."""

import contextlib
import ipaddress
import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from aiohttp import web
from cachetools import LRUCache

from .._errors import Throttled, Unauthenticated
from .._monitoring import LOGIN_FAILURES

log = logging.getLogger(__name__)

_REMEMBERED = 20_000

_Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(slots=True)
class _Window:
    """The failures of one address since the first of them, until they are forgotten."""

    ends_at: float
    failures: Counter[bytes] = field(default_factory=Counter)


class Throttle:
    """Counts failed logins by address and kind of login, and refuses more past a limit.

    A program that repeats one wrong password learns nothing, so it shuts out only itself.
    """

    def __init__(self, limit: int, period: float, proxies: Sequence[_Network]) -> None:
        self._limit, self._period, self._proxies = limit, period, proxies
        self._windows = LRUCache[tuple[str, str], _Window](_REMEMBERED)
        self._busy_until = 0.0
        self._accepted = LRUCache[bytes, bool](_REMEMBERED)

    @property
    def is_idle(self) -> bool:
        """Whether nobody can be throttled now."""
        return time.monotonic() >= self._busy_until

    @contextlib.contextmanager
    def guarding(
        self, request: web.Request, kind: str, credentials: str, *, can_be_guessed: bool
    ) -> Iterator[None]:
        """Wrap the check of some credentials: raise `Throttled` at the limit, and count a failure.

        Credentials that cannot be guessed, and have worked before, are never held up.
        """
        digest = _digest(credentials)
        if digest not in self._accepted:
            self._check(request, kind, digest)
        try:
            yield
        except (web.HTTPUnauthorized, Unauthenticated):
            self.note_failure(request, kind, credentials)
            raise
        if can_be_guessed:
            self._check(request, kind, digest)  # Guesses sent together all pass the first check.
        else:
            self._accepted[digest] = True

    def note_failure(self, request: web.Request, kind: str, credentials: str) -> None:
        digest = _digest(credentials)
        self._accepted.pop(digest, None)
        self._check(request, kind, digest)
        self._count(request, kind, digest)

    def _check(self, request: web.Request, kind: str, digest: bytes) -> None:
        window = None if self.is_idle else self._window((self._address(request), kind))
        if window and max(len(window.failures), window.failures[digest]) >= self._limit:
            wait = math.ceil(window.ends_at - time.monotonic())
            raise Throttled(f"Too many logins have failed. Try again in {wait} s.", wait)

    def _count(self, request: web.Request, kind: str, digest: bytes) -> None:
        key = self._address(request), kind
        window = self._windows[key] = self._window(key) or _Window(time.monotonic() + self._period)
        window.failures[digest] += 1
        LOGIN_FAILURES.inc()
        if self._limit in (len(window.failures), window.failures[digest]):
            self._busy_until = max(self._busy_until, window.ends_at)
            log.warning("Throttling logins from %s (%s) after %d failures", *key, self._limit)

    def _window(self, key: tuple[str, str]) -> _Window | None:
        if (window := self._windows.get(key)) and time.monotonic() >= window.ends_at:
            del self._windows[key]
            return None
        return window

    def _address(self, request: web.Request) -> str:
        """Return the nearest hop that is not a trusted proxy. Earlier hops may be made up."""
        hops = ",".join([*request.headers.getall("X-Forwarded-For", ()), request.remote or ""])
        found = "unknown"
        with contextlib.suppress(ValueError):
            for hop in reversed(hops.split(",")):
                address = ipaddress.ip_address(hop.strip())
                address = getattr(address, "ipv4_mapped", None) or address
                # One IPv6 host has a whole /64.
                found = str(
                    address if address.version == 4 else ipaddress.ip_network((address, 64), False)
                )
                if not any(address in network for network in self._proxies):
                    break
        return found


def _digest(credentials: str) -> bytes:
    return sha256(credentials.encode(errors="surrogateescape")).digest()
