"""What one user's jobs take of the database: specs, files, results and saved logs."""

import sqlalchemy as sa

from .._errors import OverQuota
from .._units import format_size
from . import tables

_jobs, _data = tables.jobs.c, tables.job_data.c


def storage_left(connection: sa.Connection, owner: str, limit: int) -> int:
    is_theirs = _jobs.owner == owner
    kept = sa.select(sa.func.sum(sa.func.coalesce(_jobs.result_size, 0) + _jobs.kept_size))
    unfinished = sa.select(_jobs.key).where(is_theirs, _jobs.ended_at.is_(None))
    files = sa.select(sa.func.sum(_data.size)).where(
        _data.job.in_(unfinished), _data.kind == "files"
    )
    sums = connection.scalar(kept.where(is_theirs)), connection.scalar(files)
    return limit - sum(int(one or 0) for one in sums)


def require_storage(connection: sa.Connection, owner: str, size: int, limit: int) -> None:
    if size > storage_left(connection, owner, limit):
        raise OverQuota(
            f"A user's jobs, with their files, results and logs, may take {format_size(limit)}. "
            "Delete some jobs that have ended."
        )
