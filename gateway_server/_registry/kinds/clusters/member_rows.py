"""Turns members into rows and back, touching only those that have changed."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from ...._model import Cluster, MemberId, MemberRecord, Members, Phase
from ... import tables

_MEMBER = TypeAdapter(MemberRecord)
_FIELDS = [field.name for field in fields(MemberRecord)]
_table, _members = tables.members, tables.members.c
_THIS_ROW = _members.cluster == sa.bindparam("parent"), _members.name == sa.bindparam("key")
_INSERT = _table.insert()
_UPDATE, _DELETE = _table.update().where(*_THIS_ROW), _table.delete().where(*_THIS_ROW)
_SELECT = sa.select(*(column for column in _members if column is not _members.sealed_log))
_OF_CLUSTER = _members.cluster == sa.bindparam("parent")
_SELECT_NEWER = _SELECT.where(_OF_CLUSTER, _members.revision > sa.bindparam("known"))
_SELECT_NAMES = sa.select(_members.name).where(_OF_CLUSTER)

# Up to this many members, one query for many clusters is cheaper than a query for each.
_FEW = 20


def load_all(connection: sa.Connection, clusters: Collection[Cluster]) -> None:
    """Give each of the clusters all its members."""
    by_name = {cluster.name: cluster for cluster in clusters}
    found: dict[str, list[MemberRecord]] = {name: [] for name in by_name}
    for row in connection.execute(_SELECT.where(_members.cluster.in_(by_name))):
        found[row.cluster].append(_member(row, by_name[row.cluster]))
    for cluster in clusters:
        cluster.members = Members(found[cluster.name])


def can_load_changes(cluster: Cluster, known: Cluster) -> bool:
    """Return whether it is both right and worthwhile to load only what changed since `known`."""
    return (
        len(known.members) > _FEW
        and known.revision <= cluster.revision
        and known.unmarked_revisions == cluster.unmarked_revisions
    )


def load_changes(connection: sa.Connection, cluster: Cluster, known: Cluster, count: int) -> None:
    """Give the cluster its `count` members: those of an earlier state, and what changed since."""
    cluster.members = members = known.members.copy()
    for row in connection.execute(_SELECT_NEWER, {"parent": known.name, "known": known.revision}):
        members.put(_member(row, cluster))
    if len(members) != count:  # A row that was deleted leaves no other trace.
        stored = set(connection.scalars(_SELECT_NAMES, {"parent": known.name}))
        for name in members.keys() - stored:
            members.remove(name)


def save(
    connection: sa.Connection, changes: Iterable[tuple[Cluster | None, Cluster]]
) -> list[tuple[Cluster, MemberRecord]]:
    """Write the members that differ between each old and new state, and return those that ended."""
    added, removed, ended = [], [], []
    # One statement can update many rows only if they set the same columns.
    changed_by_columns = defaultdict(list)
    for old, new in changes:
        for name, before, after in _differences(old.members if old else Members(), new.members):
            key = {"parent": new.name, "key": name}
            if after is None:
                removed.append(key)
            elif before is None:
                added.append(_row(after, new))
            else:
                columns = _changed_columns(before, after) | {"revision": new.revision}
                changed_by_columns[tuple(columns)].append(columns | key)
            if last := _if_ended(before, after):
                ended.append((new, last))
    updates = [(_UPDATE, rows) for rows in changed_by_columns.values()]
    for statement, rows in ((_INSERT, added), *updates, (_DELETE, removed)):
        if rows:
            connection.execute(statement, rows)
    return ended


def ended_members(old: Cluster, new: Cluster) -> Iterator[MemberRecord]:
    changes = _differences(old.members, new.members)
    return filter(None, (_if_ended(before, after) for _, before, after in changes))


def _if_ended(before: MemberRecord | None, after: MemberRecord | None) -> MemberRecord | None:
    if before is None or before.phase is Phase.ENDED:
        return None
    if after is None:  # When many workers end together, some records are dropped in the same pass.
        return replace(before, phase_since=time.time())
    return after if after.phase is Phase.ENDED else None


def _differences(
    old: Members, new: Members
) -> Iterator[tuple[str, MemberRecord | None, MemberRecord | None]]:
    return ((name, old.get(name), new.get(name)) for name in sorted(new.changed_since(old)))


def _changed_columns(before: MemberRecord, after: MemberRecord) -> dict[str, Any]:
    names = {name for name in _FIELDS if getattr(before, name) != getattr(after, name)}
    return dict(_MEMBER.dump_python(after, include=names))


def _row(member: MemberRecord, cluster: Cluster) -> dict[str, Any]:
    # The resources are for the usage of running members, which must not need the sealed spec.
    held = cluster.spec.member(member.group).resources
    return dict(
        _MEMBER.dump_python(member),
        role=member.role.for_backend,
        member_role=member.role,
        revision=cluster.revision,
        cores=held.cores,
        memory=held.memory,
        gpus=held.gpus,
    )


def _member(row: sa.Row[Any], cluster: Cluster) -> MemberRecord:
    values = row._asdict() | {"role": row.member_role}
    if row.member_role is None:  # The first release added this row.
        member = MemberId.from_first_release(row.name)
        values |= {"role": member.role, "number": member.number, "backend": cluster.backend}
    return _MEMBER.validate_python(values)
