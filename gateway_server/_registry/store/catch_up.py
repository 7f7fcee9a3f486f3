"""Finding what memory has missed: other replicas' commits, and those whose answer was lost."""

from typing import Any

import sqlalchemy as sa

from .batch import Batch, Pending
from .rows import R, Rows


def load_since(connection: sa.Connection, batch: Batch, sequence: int) -> None:
    """Put into the batch all that was committed after `sequence`."""
    counts = connection.execute(sa.select(*(_live_count(k.rows) for k in batch.pending))).one()
    for (kind, pending), count in zip(batch.pending.items(), counts, strict=True):
        rows = kind.rows
        query = rows.table.select().where(rows.table.c.sequence > sequence)
        for record in rows.load(connection, query, kind.cached):
            pending.put(rows.key_of(record), record)
        # A record that has ended and been deleted since then has left no row to bear its mark.
        if pending.count() != count:
            _compare(connection, rows, pending)


def compare_all(connection: sa.Connection, batch: Batch) -> None:
    """Put into the batch whatever differs between memory and the live rows."""
    for kind, pending in batch.pending.items():
        _compare(connection, kind.rows, pending)


def _compare(connection: sa.Connection, rows: Rows[R], pending: Pending[R]) -> None:
    columns = rows.table.c
    query = sa.select(rows.key, columns.revision).where(columns.ended_at.is_(None))
    stored = {row[0]: row[1] for row in connection.execute(query)}
    known = {rows.key_of(record): record.revision for record in pending.values()}
    keys = [key for key in stored | known if stored.get(key) != known.get(key)]
    found = {rows.key_of(record): record for record in rows.load_keys(connection, keys)}
    for key in keys:
        pending.put(key, found.get(key))


def _live_count(rows: Rows[Any]) -> sa.ScalarSelect[int]:
    return sa.select(sa.func.count()).where(rows.table.c.ended_at.is_(None)).scalar_subquery()
