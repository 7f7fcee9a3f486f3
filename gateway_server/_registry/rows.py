"""Turns a `Cluster` into rows and back."""

import functools
import itertools
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._errors import Damaged
from .._model import (
    Cluster,
    Event,
    Group,
    MemberRecord,
    Phase,
    Reason,
    Share,
    StoredSpec,
    unknown_cluster_spec,
)
from .._tls import Credentials, KeyPair
from . import tables, usage
from .audit import AuditEntry, save_entries
from .database import reading_rows_of
from .sealing import Sealer
from .tables import EVENTS_KEPT

log = logging.getLogger(__name__)

_NAMES_PER_QUERY = 5000


class RequestKey(NamedTuple):
    """Marks a create so that repeating it makes no second cluster."""

    key: str
    digest: str


@dataclass(frozen=True, slots=True)
class _Secrets:
    """The encrypted part. Options and spec are in it because environments hold passwords."""

    options: dict[str, Any]
    spec: StoredSpec
    credentials: Credentials
    dashboard_secret: str

    @classmethod
    def of(cls, cluster: Cluster) -> "_Secrets":
        return cls(cluster.options, cluster.spec, cluster.credentials, cluster.dashboard_secret)


_NO_KEYS = KeyPair("", "")
_UNKNOWN = _Secrets(
    {}, unknown_cluster_spec(()), Credentials("", _NO_KEYS, _NO_KEYS, _NO_KEYS, ""), ""
)
_SECRETS = TypeAdapter(_Secrets)
_REASON: TypeAdapter[Reason | None] = TypeAdapter(Reason | None)
_SHARES = TypeAdapter(tuple[Share, ...])
_GROUP = TypeAdapter(Group)
_MEMBER = TypeAdapter(MemberRecord)
_EVENT = TypeAdapter(Event)
_PLAIN_FIELDS = [f.name for f in fields(Cluster) if f.name in tables.clusters.c]
_UPDATE_CLUSTER = tables.clusters.update().where(tables.clusters.c.name == sa.bindparam("key"))
_DELETE_OLD_EVENTS = tables.events.delete().where(
    tables.events.c.cluster == sa.bindparam("parent"),
    tables.events.c.sequence <= sa.bindparam("last"),
)


@dataclass(slots=True)
class Change:
    old: Cluster | None
    new: Cluster
    request: RequestKey | None = None


class Rows:
    def __init__(self, sealer: Sealer) -> None:
        self._sealer = sealer

    @reading_rows_of(tables.clusters)
    def load(self, connection: sa.Connection, query: sa.Select[Any]) -> list[Cluster]:
        """The clusters that `query`, a select on their table, finds."""
        clusters = {row.name: self._cluster(row) for row in connection.execute(query)}
        groups, members = tables.groups, tables.members
        for names in _in_lots(clusters):
            for row in connection.execute(groups.select().where(groups.c.cluster.in_(names))):
                clusters[row.cluster].groups[row.name] = _GROUP.validate_python(row._asdict())
            for row in connection.execute(
                sa.select(*(column for column in members.c if column is not members.c.sealed_log))
                .where(members.c.cluster.in_(names))
                # Workers that were named together go by their number.
                .order_by(members.c.created_at, sa.func.length(members.c.name), members.c.name)
            ):
                clusters[row.cluster].members[row.name] = _MEMBER.validate_python(row._asdict())
        for cluster in clusters.values():
            if cluster.is_damaged:
                cluster.spec = unknown_cluster_spec(cluster.groups)
            cluster.groups = {name: cluster.groups[name] for name in cluster.spec.groups}
        return list(clusters.values())

    def load_named(self, connection: sa.Connection, names: Iterable[str]) -> list[Cluster]:
        table = tables.clusters
        queries = (table.select().where(table.c.name.in_(lot)) for lot in _in_lots(names))
        return [cluster for query in queries for cluster in self.load(connection, query)]

    def load_events(self, connection: sa.Connection, query: sa.Select[Any]) -> list[Event]:
        return [_EVENT.validate_python(row._asdict()) for row in connection.execute(query)]

    def save(self, connection: sa.Connection, changes: Collection[Change], sequence: int) -> None:
        """A few statements, however many clusters have changed."""
        added, changed, resealed = [], [], []
        for change in changes:
            old, new = change.old, change.new
            row = _plain_columns(new) | {"sequence": sequence}
            if old is None:
                key, digest = change.request or (None, None)
                row |= {"request_key": key, "request_digest": digest, "sealed": self._seal(new)}
                added.append(row)
                continue
            row["key"] = row.pop("name")
            changed.append(row)
            if _Secrets.of(old) != _Secrets.of(new) and not new.is_damaged:
                resealed.append({"key": new.name, "sealed": self._seal(new)})
        # Updates first: a cluster that stops frees its alias for one that is added.
        _execute(connection, _UPDATE_CLUSTER, changed)
        _execute(connection, _UPDATE_CLUSTER, resealed)
        _execute(connection, tables.clusters.insert(), added)
        _save_parts(connection, tables.groups, _group_row, "groups", changes)
        _save_parts(connection, tables.members, _member_row, "members", changes)
        usage.save_ended(connection, _just_ended(changes))
        _save_events(connection, [change.new for change in changes if change.new.unsaved_events])

    def _seal(self, cluster: Cluster) -> bytes:
        return self._sealer.seal(_SECRETS.dump_json(_Secrets.of(cluster)))

    def _cluster(self, row: sa.Row[Any]) -> Cluster:
        values = {name: getattr(row, name) for name in _PLAIN_FIELDS}
        try:
            secrets = _SECRETS.validate_json(self._sealer.open(row.sealed))
        except Damaged:
            log.warning("The record of the cluster %s is damaged", row.name)
            secrets, values["is_damaged"] = _UNKNOWN, True
        values |= {field.name: getattr(secrets, field.name) for field in fields(secrets)}
        values["stop_reason"] = _REASON.validate_python(row.stop_reason)
        values["shares"] = _SHARES.validate_python(row.shares)
        values["owner_groups"] = tuple(row.owner_groups)
        return Cluster(**values)


def _plain_columns(cluster: Cluster) -> dict[str, Any]:
    return {name: getattr(cluster, name) for name in _PLAIN_FIELDS} | {
        "status": cluster.status,
        "stop_reason": _REASON.dump_python(cluster.stop_reason),
        "shares": _SHARES.dump_python(cluster.shares),
    }


def _group_row(_: Cluster, group: Group) -> dict[str, Any]:
    return dict(_GROUP.dump_python(group))


def _member_row(cluster: Cluster, member: MemberRecord) -> dict[str, Any]:
    # Its resources are for the usage of running members, which must not need the sealed spec.
    held = cluster.spec.member(member.group).resources
    row = _MEMBER.dump_python(member)
    return dict(row, cores=held.cores, memory=held.memory, gpus=held.gpus)


def _just_ended(changes: Iterable[Change]) -> Iterator[tuple[Cluster, MemberRecord]]:
    for change in changes:
        for before in change.old.members.values() if change.old else ():
            after = change.new.members.get(before.name)
            if before.phase is Phase.ENDED or (after and after.phase is not Phase.ENDED):
                continue
            # When many workers end together, some records are dropped in the same turn.
            yield change.new, after or replace(before, phase_since=time.time())


def _save_parts(
    connection: sa.Connection,
    table: sa.Table,
    row_of: Callable[[Cluster, Any], dict[str, Any]],
    attribute: str,
    changes: Iterable[Change],
) -> None:
    added, changed, removed = [], [], []
    for change in changes:
        cluster = change.new.name
        old, new = getattr(change.old, attribute, {}), getattr(change.new, attribute)
        for name, part in new.items():
            if name not in old:
                added.append(row_of(change.new, part) | {"cluster": cluster})
            elif part != old[name]:
                changed.append(row_of(change.new, part) | {"parent": cluster, "key": name})
        removed += [{"parent": cluster, "key": name} for name in old if name not in new]
    for statement, rows in zip(_statements(table), (added, changed, removed), strict=True):
        _execute(connection, statement, rows)


@functools.cache
def _statements(table: sa.Table) -> tuple[sa.Executable, ...]:
    this_row = table.c.cluster == sa.bindparam("parent"), table.c.name == sa.bindparam("key")
    return table.insert(), table.update().where(*this_row), table.delete().where(*this_row)


def _save_events(connection: sa.Connection, clusters: list[Cluster]) -> None:
    rows = [
        _EVENT.dump_python(event) | {"cluster": cluster.name}
        for cluster in clusters
        for event in cluster.unsaved_events
    ]
    _execute(connection, tables.events.insert(), rows)
    entries = (
        AuditEntry(e.actor or None, e.code, e.message, c.owner, c.name, e.time, e.request_id)
        for c in clusters
        for e in c.unsaved_events
        if e.actor is not None
    )
    save_entries(connection, *entries)
    overfull = [
        {"parent": cluster.name, "last": cluster.events_noted - EVENTS_KEPT}
        for cluster in clusters
        if cluster.events_noted > EVENTS_KEPT
    ]
    _execute(connection, _DELETE_OLD_EVENTS, overfull)


def _execute(
    connection: sa.Connection, statement: sa.Executable, rows: list[dict[str, Any]]
) -> None:
    if rows:
        connection.execute(statement, rows)


def _in_lots(names: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(names)
    while lot := list(itertools.islice(remaining, _NAMES_PER_QUERY)):
        yield lot
