"""The items that a map's driver holds, and its exchanges with the gateway about them."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any

from ..requests import Gateway

# Within about this many seconds a result is reported, and items behind a slow one are handed back.
_PERIOD = 1
_MOST_AT_ONCE = 500
_MOST_UNSENT_BYTES = 256 * 1024


class ItemQueue:
    """It takes one item at first, and more at a time for as long as they turn out to be short."""

    def __init__(self, gateway: Gateway, count: int) -> None:
        self._gateway, self._count = gateway, count
        self._lock = threading.Lock()
        self._waiting: deque[int] = deque()
        self._running: list[int] = []
        self._finished: list[dict[str, Any]] = []
        self._unsent_bytes = self._turn = 0
        self._want, self._exchanged_at = 1, time.monotonic()
        threading.Thread(target=self._watch, daemon=True).start()

    def take(self) -> int | None:
        """Return the index of the next item, or None once the gateway has no more."""
        with self._lock:
            if not self._waiting:
                if self._finished and time.monotonic() < self._exchanged_at + _PERIOD / 4:
                    self._want = min(4 * self._want, _MOST_AT_ONCE)
                self._exchange(self._want)
            elif self._unsent_bytes > _MOST_UNSENT_BYTES:
                self._exchange(0)
            self._running = [self._waiting.popleft()] if self._waiting else []
            return next(iter(self._running), None)

    def finish(self, report: dict[str, Any]) -> None:
        """The gateway's `FinishedItem` explains the report."""
        with self._lock:
            self._running = []
            self._finished.append(report)
            self._unsent_bytes += len(str(report).encode())

    def _watch(self) -> None:
        while True:
            time.sleep(_PERIOD / 4)
            with self._lock:
                is_due = time.monotonic() > self._exchanged_at + _PERIOD
                if is_due and (self._finished or self._waiting):
                    self._want = max(len(self._finished) // 2, 1)
                    self._waiting.clear()
                    self._exchange(0)

    def _exchange(self, want: int) -> None:
        request = {
            "turn": self._turn + 1,
            "count": self._count,
            "finished": self._finished,
            "keep": [*self._running, *self._waiting],
            "want": want,
        }
        self._waiting += self._gateway.call("POST", "/items", request)["items"]
        self._finished, self._unsent_bytes = [], 0
        self._turn, self._exchanged_at = self._turn + 1, time.monotonic()
