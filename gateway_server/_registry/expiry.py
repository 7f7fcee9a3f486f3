"""Deleting what is old, in steps so small that no other writer waits long."""

from collections import Counter
from typing import Any

import sqlalchemy as sa

from . import tables
from .database import Database

_clusters, _members, _histories = tables.clusters.c, tables.members.c, tables.use_histories.c
# Runs are kept for as long as their jobs, and count toward those.
_IS_HISTORY = _clusters.ended_at.is_not(None), tables.IS_LISTED_CLUSTER
_BYTES_OF_AN_EVENT = 200
# Each takes its members' logs and up to a thousand events with it.
_CLUSTERS_AT_ONCE = 20
_MEASURED_AT_ONCE = 200


async def delete_in_batches(
    database: Database, key: sa.Column[Any], *conditions: sa.ColumnElement[bool], size: int
) -> None:
    statement = key.table.delete().where(key.in_(sa.select(key).where(*conditions).limit(size)))
    while await database.write(lambda connection: connection.execute(statement).rowcount) == size:
        pass


async def forget_clusters(database: Database, *conditions: sa.ColumnElement[bool]) -> None:
    await delete_in_batches(
        database, _clusters.name, *_IS_HISTORY, *conditions, size=_CLUSTERS_AT_ONCE
    )


async def trim_clusters(database: Database, limit: int) -> None:
    """Of each owner's ended clusters, keep the newest that fit in `limit` bytes."""
    logs = sa.select(sa.func.coalesce(sa.func.sum(sa.func.length(_members.sealed_log)), 0))
    logs = logs.where(_members.cluster == _clusters.name)
    use = sa.select(sa.func.coalesce(sa.func.sum(sa.func.length(_histories.message)), 0))
    use = use.where(_histories.cluster == _clusters.name)
    parts = sa.func.length(_clusters.sealed) + logs.scalar_subquery() + use.scalar_subquery()
    size = parts.label("size")
    position = sa.tuple_(_clusters.created_at, _clusters.name)
    newest = (
        sa.select(
            _clusters.created_at, _clusters.name, _clusters.owner, _clusters.events_noted, size
        )
        .where(*_IS_HISTORY)
        .order_by(_clusters.created_at.desc(), _clusters.name.desc())
        .limit(_MEASURED_AT_ONCE)
    )
    query, taken = newest, Counter[str]()

    def measure(connection: sa.Connection) -> list[sa.Row[Any]]:
        return list(connection.execute(query))

    while rows := await database.read(measure):
        surplus = []
        for row in rows:
            events = min(row.events_noted, tables.EVENTS_KEPT)
            taken[row.owner] += int(row.size) + events * _BYTES_OF_AN_EVENT
            if taken[row.owner] > limit:
                surplus.append(row.name)
        if surplus:
            await forget_clusters(database, _clusters.name.in_(surplus))
        query = newest.where(position < (rows[-1].created_at, rows[-1].name))
