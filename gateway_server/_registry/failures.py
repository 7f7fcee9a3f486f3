"""Counts what has failed, by the codes of the reasons."""

from typing import NamedTuple

import sqlalchemy as sa

from ..backends import Role
from . import tables

_clusters, _jobs, _members = tables.clusters.c, tables.jobs.c, tables.members.c


class FailureCount(NamedTuple):
    kind: str
    code: str
    times: int
    example: str


def count_failures(connection: sa.Connection, since: float) -> list[FailureCount]:
    """Return the commonest first. Only the workers that their clusters still list are counted."""
    sources = {
        "cluster": (_clusters.stop_reason, _clusters.ended_at, tables.IS_LISTED_CLUSTER),
        "job": (_jobs.reason, _jobs.ended_at, _jobs.status == "failed"),
        "worker": (_members.reason, _members.phase_since, _members.role == Role.WORKER),
    }
    found = []
    for kind, (reason, ended_at, is_of_kind) in sources.items():
        failed = sa.select(*(reason[key].as_string().label(key) for key in ("code", "message")))
        rows = failed.where(
            is_of_kind, ended_at >= since, reason["failure"].as_boolean()
        ).subquery()
        query = sa.select(rows.c.code, sa.func.count(), sa.func.min(rows.c.message))
        found += [FailureCount(kind, *row) for row in connection.execute(query.group_by("code"))]
    return sorted(found, key=lambda one: -one.times)
