"""Adds up what one user stores: their blobs, and what their jobs and schedules keep in rows."""

import sqlalchemy as sa
from cachetools import LRUCache

from .._errors import OverQuota
from .._units import format_size
from . import tables

SMALLEST_BLOB = 64 * 1024
"""A smaller blob counts as this many bytes, which bounds the number of one user's blobs."""

# An upload that no job has taken for this long is given up when its owner needs the room.
_MAKES_WAY_AFTER = 60
_QUICK_TO_ADD_UP = 1000 * SMALLEST_BLOB
_LARGEST_ALLOWANCE = 16 * 1024**2
_jobs, _data, _blobs = tables.jobs.c, tables.job_data.c, tables.blobs.c
_templates = tables.schedule_data.c

IS_REFERRED_TO = sa.or_(
    *(
        sa.exists().where(key.parent == _blobs.id).correlate(tables.blobs)
        for table in tables.metadata.sorted_tables
        for key in table.foreign_keys
        if key.references(tables.blobs)
    )
)
"""A condition on `tables.blobs`."""

COUNTED_SIZE = sa.case((_blobs.size < SMALLEST_BLOB, SMALLEST_BLOB), else_=_blobs.size)


def storage_left(connection: sa.Connection, owner: str, limit: int) -> int:
    is_theirs = _jobs.owner == owner
    of_jobs = sa.select(sa.func.sum(sa.func.coalesce(_jobs.result_size, 0) + _jobs.kept_size))
    unfinished = sa.select(_jobs.key).where(is_theirs, _jobs.ended_at.is_(None))
    files_in_rows = sa.select(sa.func.sum(_data.size)).where(
        _data.job.in_(unfinished), _data.kind == "files", _data.blob_id.is_(None)
    )
    blobs = sa.select(sa.func.sum(COUNTED_SIZE)).where(
        _blobs.owner == owner, _blobs.discarded_at.is_(None), (_blobs.used_at > 0) | IS_REFERRED_TO
    )
    # A job's row counts its result in any form, so these would otherwise count twice.
    results_in_blobs = sa.select(sa.func.sum(_data.size)).where(
        _data.blob_id.in_(sa.select(_blobs.id).where(_blobs.owner == owner)),
        _data.kind == "result",
    )
    their_schedules = sa.select(tables.schedules.c.key).where(tables.schedules.c.owner == owner)
    of_schedules = sa.select(sa.func.sum(_templates.size)).where(
        _templates.schedule.in_(their_schedules), _templates.blob_id.is_(None)
    )
    sums = of_jobs.where(is_theirs), files_in_rows, of_schedules, blobs, results_in_blobs
    row = connection.execute(sa.select(*(query.scalar_subquery() for query in sums))).one()
    *used, counted_twice = (int(value or 0) for value in row)
    return limit - sum(used) + counted_twice


def require_storage(connection: sa.Connection, owner: str, limit: int, now: float) -> int:
    """Return what is left of `limit` after this transaction, or raise `OverQuota`."""
    if (left := storage_left(connection, owner, limit)) >= 0:
        return left
    is_idle = _blobs.used_at < now - _MAKES_WAY_AFTER
    discard_blobs(connection, now, _blobs.owner == owner, is_idle)
    if (left := storage_left(connection, owner, limit)) < 0:
        raise OverQuota(
            f"A user's jobs, with their files, results and logs, may take {format_size(limit)} "
            "together with their outputs, schedules and software. "
            "Delete some jobs that have ended, or some builds."
        )
    return left


class Allowances:
    """Spares small additions the sum over all that their owner stores, under the store's lock.

    A map whose items each keep a file would otherwise take quadratic time. In return, an owner who
    stores much may go over the limit by what is left of their allowance.
    """

    def __init__(self) -> None:
        self._left = LRUCache[str, int](1000)

    def require(
        self, connection: sa.Connection, owner: str, added: int, limit: int, now: float
    ) -> None:
        """As `require_storage`, after this transaction has added so many bytes."""
        if (allowance := self._left.pop(owner, 0)) > max(added, 0):
            self._left[owner] = allowance - max(added, 0)
            return
        if limit - (left := require_storage(connection, owner, limit, now)) > _QUICK_TO_ADD_UP:
            self._left[owner] = min(left // 16, _LARGEST_ALLOWANCE)


def count_toward_job(connection: sa.Connection, key: str, size: int) -> None:
    """Add to the bytes that a job keeps in rows. `size` may be negative."""
    if size:
        update = tables.jobs.update().where(_jobs.key == key)
        connection.execute(update.values(kept_size=_jobs.kept_size + size))


def discard_blobs(connection: sa.Connection, now: float, *where: sa.ColumnElement[bool]) -> None:
    """Give up those that no row refers to. From then on nothing can, and they can be erased."""
    unused = *where, _blobs.discarded_at.is_(None), ~IS_REFERRED_TO
    # These have no chunks, and a user could make them far faster than they would be collected.
    unsent = _blobs.received == 0, _blobs.writer.is_(None)
    connection.execute(tables.blobs.delete().where(*unused, *unsent))
    update = tables.blobs.update().where(*unused)
    connection.execute(update.values(discarded_at=now, address=None, writer=None))
