"""Caches rendered reports. A change makes a new `Cluster`, so no entry can be out of date."""

import functools
from collections.abc import Callable
from typing import Any

from .._model import Cluster
from ..models import User

_KEPT = 2048


class ReportCache:
    def __init__(self) -> None:
        self._slot = functools.lru_cache(_KEPT)(_new_slot)

    def body(self, cluster: Cluster, user: User, render: Callable[[], str]) -> bytes:
        slot = self._slot(cluster.name, user)
        if slot[0] is not cluster:
            slot[:] = cluster, render().encode()
        return bytes(slot[1])


def _new_slot(_name: str, _user: User) -> list[Any]:
    return [None, b""]
