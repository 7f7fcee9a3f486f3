"""What members have held and cost, by day in UTC. The transaction that ends a member adds it."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from .._model import Cluster, MemberRecord, Phase, PriceHistory, Tags, cost_of
from ..backends import Resources
from . import tables

DAY = 86400
_AMOUNTS = "core_seconds", "byte_seconds", "gpu_seconds", "cost"

_usage, _members, _clusters = tables.usage.c, tables.members.c, tables.clusters.c


class Account(NamedTuple):
    day: int
    """Days since 1970."""
    owner: str
    groups: str
    """The owner's groups, as a JSON list."""
    backend: str
    tags: str
    """As a JSON object."""


Ledger: TypeAlias = defaultdict[Account, list[float]]
"""Seconds times cores, bytes and GPUs, and the cost."""


def save_ended(
    connection: sa.Connection, ended: Iterable[tuple[Cluster, MemberRecord]], prices: PriceHistory
) -> None:
    ledger = _empty()
    for cluster, member in ended:
        if began := member.held_since:
            payer = _account(cluster.owner, cluster.owner_groups, member.backend, cluster.tags)
            held = cluster.spec.member(member.group).resources
            _enter(ledger, payer, held, began, member.phase_since, prices)
    for account, amounts in ledger.items():
        added = dict(zip(_AMOUNTS, amounts, strict=True))
        this_row = (_usage[name] == value for name, value in account._asdict().items())
        more = {name: _usage[name] + amount for name, amount in added.items()}
        if not connection.execute(tables.usage.update().where(*this_row).values(more)).rowcount:
            connection.execute(tables.usage.insert(), account._asdict() | added)


def load(
    connection: sa.Connection, days: range, owner: str | None, now: float, prices: PriceHistory
) -> Ledger:
    """Return the usage of these days, with what running members have held until `now`."""
    past = sa.select(*(_usage[name] for name in (*Account._fields, *_AMOUNTS)))
    past = past.where(_usage.day >= days.start, _usage.day < days.stop)
    began = sa.func.coalesce(_members.launched_at, _members.joined_at)
    # The first release stored no backend with a member.
    backends = sa.func.coalesce(_members.backend, _clusters.backend)
    running = sa.select(
        *(_clusters.owner, _clusters.owner_groups, backends, _clusters.tags),
        *(_members.cores, _members.memory, _members.gpus, began),
    ).where(
        _members.cluster == _clusters.name,
        _clusters.ended_at.is_(None),
        _members.phase != Phase.ENDED,
        began.is_not(None),
    )
    if owner is not None:
        past, running = past.where(_usage.owner == owner), running.where(_clusters.owner == owner)
    ledger = _empty()
    for row in connection.execute(past):
        ledger[Account(*row[:5])] = list(row[5:])
    # Members are added up after their first day, so that the time does not grow with their age.
    end, later = min(now, days.stop * DAY), Counter[tuple[Account, Resources, float]]()
    for name, groups, backend, tags, cores, memory, gpus, since in connection.execute(running):
        payer, held = _account(name, groups, backend, tags), Resources(cores, memory, gpus)
        midnight = max(math.ceil(since / DAY), days.start) * DAY
        _enter(ledger, payer, held, max(since, days.start * DAY), min(midnight, end), prices)
        later[payer, held, midnight] += 1
    for (payer, held, midnight), count in later.items():
        together = Resources(count * held.cores, count * held.memory, count * held.gpus)
        _enter(ledger, payer, together, midnight, end, prices)
    return ledger


def tags_of_day(connection: sa.Connection, day: int, owner: str) -> list[dict[str, str]]:
    query = sa.select(_usage.tags).where(_usage.day == day, _usage.owner == owner).distinct()
    return list(map(json.loads, connection.scalars(query)))


def _account(owner: str, groups: Iterable[str], backend: str, tags: Tags) -> Account:
    return Account(0, owner, json.dumps(groups), backend, json.dumps(tags, sort_keys=True))


def _empty() -> Ledger:
    return defaultdict(lambda: [0.0] * len(_AMOUNTS))


def _enter(
    ledger: Ledger, payer: Account, held: Resources, start: float, end: float, prices: PriceHistory
) -> None:
    while start < end:
        day = int(start // DAY)
        until = min(end, (day + 1) * DAY)
        amounts = ledger[payer._replace(day=day)]
        for index, amount in enumerate((held.cores, held.memory, held.gpus)):
            amounts[index] += amount * (until - start)
        amounts[-1] += cost_of(prices, payer.backend, held, start, until)
        start = until
