"""How long a Dask cluster has been idle, on a clock that nobody can set."""

from __future__ import annotations

import time
from typing import Any

_DESERTED = object()


class Idleness:
    def __init__(self, scheduler: Any) -> None:
        self.since: float | None = None
        """When it became idle, on the monotonic clock. None while the cluster is in use."""
        self._scheduler = scheduler
        self._spell: object = None

    def update(self, are_workers_asked_for: bool) -> None:
        scheduler = self._scheduler
        # Dask's date comes from the wall clock, so it only tells one idle spell from the next.
        spell = scheduler.idle_since
        # Dask also lists what keeps results alive as clients, such as `fire_and_forget`.
        has_clients = not scheduler.clients.keys().isdisjoint(scheduler.client_comms)
        if spell is None and not (scheduler.workers or are_workers_asked_for or has_clients):
            spell = _DESERTED  # Tasks wait, but nothing will ever run them.
        if spell != self._spell:
            self._spell, self.since = spell, None if spell is None else time.monotonic()
