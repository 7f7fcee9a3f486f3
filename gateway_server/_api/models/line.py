from typing import Literal

from .common import PageSize, Reply, Request


class LineQuery(Request):
    scope: Literal["mine", "all"] = "mine"
    owner: str | None = None
    """For admins: whose requests."""
    limit: PageSize = 200


class WaiterReport(Reply):
    kind: Literal["job", "cluster", "workers", "build"]
    name: str
    """A job's id, the name of a cluster, or the id of a build."""
    group: str | None
    """For workers: their worker group."""
    owner: str
    backend: str
    place: int | None
    """From 1, among those that wait for the same quota. Null while its backend is drained."""
    waiting: str
    needs: dict[str, int | float]
    """In clusters, workers, cores, memory (in bytes) and gpus."""


class FairShareReport(Reply):
    user: str
    group: str | None
    """The weighted group toward whose share the user counts, if any."""
    weight: float
    group_weight: float
    recent: float
    """The part of the site, from 0 to 1, that the user has lately had on average."""
    present: float


class LineReport(Reply):
    items: list[WaiterReport]
    """By place."""
    total: int
    """How many there are, with those past `limit`."""
    shares: list[FairShareReport]
    """Empty unless users share a quota."""
