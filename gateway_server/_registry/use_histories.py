"""Histories of use. They are no part of their clusters' records, so they wake nobody."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from . import tables
from .database import Database
from .storage import count_toward_job
from .store import in_lots

_table, _histories, _clusters = tables.use_histories, tables.use_histories.c, tables.clusters.c
_jobs = tables.jobs.c
# A run is kept for as long as its job, so its history counts toward that job's storage.
_IS_RUN_OF_JOB = (_jobs.owner == _clusters.owner) & (_jobs.id == _clusters.job)
_SIZES = sa.select(
    _clusters.name, _jobs.key, sa.func.coalesce(sa.func.length(_histories.message), 0).label("size")
).select_from(
    tables.clusters.outerjoin(_table, _histories.cluster == _clusters.name).outerjoin(
        tables.jobs, _IS_RUN_OF_JOB & ~tables.IS_LISTED_CLUSTER
    )
)


class StoredHistory(NamedTuple):
    cluster: str
    received_at: float
    unused_core_seconds: float
    unused_byte_seconds: float
    latest: dict[str, list[float]]
    message: str


class UseHistories:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, histories: Sequence[StoredHistory]) -> None:
        by_cluster = {history.cluster: history for history in histories}

        def replace_rows(connection: sa.Connection) -> None:
            for names in in_lots(by_cluster):
                kept = connection.execute(_SIZES.where(_clusters.name.in_(names))).all()
                connection.execute(_table.delete().where(_histories.cluster.in_(names)))
                if rows := [by_cluster[one.name]._asdict() for one in kept]:
                    connection.execute(_table.insert(), rows)
                for run in (one for one in kept if one.key):
                    count_toward_job(
                        connection, run.key, len(by_cluster[run.name].message) - run.size
                    )

        await self._database.write(replace_rows)

    async def of(self, clusters: Iterable[str]) -> dict[str, StoredHistory]:
        queries = [_table.select().where(_histories.cluster.in_(lot)) for lot in in_lots(clusters)]
        rows = await self._database.read(lambda one: [r for q in queries for r in one.execute(q)])
        return {row.cluster: StoredHistory(*row) for row in rows}

    async def latest(self, since: float) -> list[dict[str, list[float]]]:
        """Return the latest readings of the live clusters that have reported since then."""
        query = sa.select(_histories.latest).where(
            _histories.cluster == _clusters.name,
            _clusters.ended_at.is_(None),
            _histories.received_at >= since,
        )
        return await self._database.read(lambda connection: list(connection.scalars(query)))

    async def most_wasteful(self, since: float, limit: int) -> list[StoredHistory]:
        """Four GiB count like a core, which is the usual proportion of a machine."""
        waste = _histories.unused_core_seconds + _histories.unused_byte_seconds / (4.0 * 2**30)
        query = _table.select().where(
            _histories.cluster == _clusters.name,
            tables.IS_LISTED_CLUSTER,
            _histories.received_at >= since,
            waste > 0,
        )
        query = query.order_by(waste.desc()).limit(limit)
        return await self._database.read(
            lambda one: [StoredHistory(*r) for r in one.execute(query)]
        )
