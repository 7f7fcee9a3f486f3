"""What members have held, by day in UTC. A member is added in the transaction that ends it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from .._model import Cluster, MemberRecord, Phase
from ..backends import Resources
from . import tables

DAY = 86400
_AMOUNTS = "core_seconds", "byte_seconds", "gpu_seconds"

_usage, _members, _clusters = tables.usage.c, tables.members.c, tables.clusters.c


class Account(NamedTuple):
    day: int
    """Days since 1970."""
    owner: str
    groups: str
    """The owner's groups, as a JSON list."""
    backend: str


Ledger: TypeAlias = defaultdict[Account, list[float]]
"""Seconds times cores, bytes and GPUs."""


def save_ended(connection: sa.Connection, ended: Iterable[tuple[Cluster, MemberRecord]]) -> None:
    ledger = _empty()
    for cluster, member in ended:
        if began := member.launched_at or member.joined_at:
            payer = cluster.owner, json.dumps(cluster.owner_groups), member.backend
            held = cluster.spec.member(member.group).resources
            _enter(ledger, payer, held, began, member.phase_since)
    for account, amounts in ledger.items():
        added = dict(zip(_AMOUNTS, amounts, strict=True))
        this_row = (_usage[name] == value for name, value in account._asdict().items())
        more = {name: _usage[name] + amount for name, amount in added.items()}
        if not connection.execute(tables.usage.update().where(*this_row).values(more)).rowcount:
            connection.execute(tables.usage.insert(), account._asdict() | added)


def load(connection: sa.Connection, days: range, owner: str | None, now: float) -> Ledger:
    """Return the usage of these days, with what running members have held until `now`."""
    past = tables.usage.select().where(_usage.day >= days.start, _usage.day < days.stop)
    began = sa.func.coalesce(_members.launched_at, _members.joined_at)
    # The first release stored no backend with a member.
    backends = sa.func.coalesce(_members.backend, _clusters.backend)
    running = sa.select(
        *(_clusters.owner, _clusters.owner_groups, backends),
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
        ledger[Account(*row[:4])] = list(row[4:])
    for name, groups, backend, cores, memory, gpus, since in connection.execute(running):
        span = max(since, days.start * DAY), min(now, days.stop * DAY)
        _enter(ledger, (name, json.dumps(groups), backend), Resources(cores, memory, gpus), *span)
    return ledger


def _empty() -> Ledger:
    return defaultdict(lambda: [0.0] * len(_AMOUNTS))


def _enter(
    ledger: Ledger, payer: tuple[str, str, str], held: Resources, start: float, end: float
) -> None:
    for day, seconds in _by_day(start, end):
        amounts = ledger[Account(day, *payer)]
        for index, amount in enumerate((held.cores, held.memory, held.gpus)):
            amounts[index] += amount * seconds


def _by_day(start: float, end: float) -> Iterator[tuple[int, float]]:
    while start < end:
        day = int(start // DAY)
        until = min(end, (day + 1) * DAY)
        yield day, until - start
        start = until
