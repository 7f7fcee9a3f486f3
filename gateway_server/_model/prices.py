"""What members cost. Prices have a history, so that a change does not rewrite the past."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ..backends import Resources
from .members import MemberRecord
from .records import Cluster


class Price(NamedTuple):
    """For an hour of one core, one GiB of memory and one GPU."""

    core: float = 0
    memory: float = 0
    gpu: float = 0

    def hourly(self, held: Resources) -> float:
        return self.core * held.cores + self.memory * held.memory / 2**30 + self.gpu * held.gpus


class PriceChange(NamedTuple):
    since: float
    price: Price


PriceHistory: TypeAlias = Mapping[str, tuple[PriceChange, ...]]
"""By backend, oldest first. Before its first change, a backend is free."""

FREE = Price()


def present_price(history: PriceHistory, backend: str) -> Price:
    return changes[-1].price if (changes := history.get(backend)) else FREE


def with_prices(
    history: PriceHistory, prices: Mapping[str, Price], now: float, needed_from: float
) -> PriceHistory:
    """Return the history with `prices` from now on, and without what ended before `needed_from`."""
    result = dict(history)
    for backend in {*history, *prices}:
        if (price := prices.get(backend, FREE)) != present_price(history, backend):
            changes = history.get(backend, ())
            needed = [one for one, until in _periods(changes) if until > needed_from]
            since = max(now, changes[-1].since) if changes else now  # A clock may be set back.
            result[backend] = (*needed, PriceChange(since, price))
    return result


def cost_of(
    history: PriceHistory, backend: str, held: Resources, start: float, end: float
) -> float:
    return sum(
        change.price.hourly(held) * max(min(end, until) - max(start, change.since), 0) / 3600
        for change, until in _periods(history.get(backend, ()))
    )


def member_cost(history: PriceHistory, cluster: Cluster, member: MemberRecord, end: float) -> float:
    held = cluster.spec.member(member.group).resources
    return cost_of(history, member.backend, held, member.held_since or end, end)


def cost_so_far(history: PriceHistory, cluster: Cluster, now: float) -> float:
    live = cluster.live_members() if history else ()
    return cluster.spent + sum(member_cost(history, cluster, one, now) for one in live)


def hourly_cost(history: PriceHistory, cluster: Cluster) -> float:
    return sum(
        present_price(history, one.backend).hourly(cluster.spec.member(one.group).resources)
        for one in cluster.live_members()
        if one.held_since
    )


def _periods(changes: tuple[PriceChange, ...]) -> Iterator[tuple[PriceChange, float]]:
    """Yield each change with the time until which it held."""
    return zip(changes, [*(later.since for later in changes[1:]), math.inf], strict=False)
