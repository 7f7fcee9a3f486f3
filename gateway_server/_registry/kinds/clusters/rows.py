"""Turns a `Cluster` into rows and back."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from ...._errors import Damaged
from ...._model import (
    Cluster,
    Event,
    Group,
    PriceHistory,
    Reason,
    SecretValue,
    Share,
    Software,
    StoredSpec,
    unknown_cluster_spec,
)
from ...._tls import Credentials, KeyPair
from ... import tables, usage
from ...audit import AuditEntry, save_entries
from ...database import reading_rows_of
from ...endpoint_columns import endpoint_columns, stored_endpoints
from ...sealing import Sealer
from ...store import Change, Rows, in_lots
from ...tables import EVENTS_KEPT
from . import member_rows, software_columns, ticket_column, work_column

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _SealedPart:
    """The encrypted part. Options and spec are in it because environments hold passwords."""

    options: dict[str, Any]
    spec: StoredSpec
    credentials: Credentials
    dashboard_secret: str
    software: Software | None = None
    secrets: tuple[SecretValue, ...] = ()

    @classmethod
    def of(cls, cluster: Cluster) -> "_SealedPart":
        return cls(
            cluster.options,
            cluster.spec,
            cluster.credentials,
            cluster.dashboard_secret,
            cluster.software,
            cluster.secrets,
        )


_NO_REQUEST = {"request_key": None, "request_digest": None}
_NO_KEYS = KeyPair("", "")
_UNKNOWN = _SealedPart(
    {}, unknown_cluster_spec(()), Credentials("", _NO_KEYS, _NO_KEYS, _NO_KEYS, ""), ""
)
_SEALED_PART = TypeAdapter(_SealedPart)
_REASON: TypeAdapter[Reason | None] = TypeAdapter(Reason | None)
_SHARES = TypeAdapter(tuple[Share, ...])
_GROUP = TypeAdapter(Group)
_EVENT = TypeAdapter(Event)
_PLAIN_FIELDS = [f.name for f in fields(Cluster) if f.name in tables.clusters.c]
_PLAIN_FIELDS.remove("software_status")
# These columns never change, so updates leave them out. SQLite rewrites each index on a column
# that an update names, even if the value stays the same.
_FIXED = ("owner", "alias", "created_at", "tags")
_UPDATE_CLUSTER = tables.clusters.update().where(tables.clusters.c.name == sa.bindparam("key"))
_groups = tables.groups.c
_UPDATE_GROUP = tables.groups.update().where(
    _groups.cluster == sa.bindparam("parent"), _groups.name == sa.bindparam("key")
)
_DELETE_OLD_EVENTS = tables.events.delete().where(
    tables.events.c.cluster == sa.bindparam("parent"),
    tables.events.c.sequence <= sa.bindparam("last"),
)


class ClusterRows(Rows[Cluster]):
    def __init__(self, sealer: Sealer, prices: Callable[[], PriceHistory]) -> None:
        super().__init__(tables.clusters)
        self._sealer, self._prices = sealer, prices

    @reading_rows_of(tables.clusters)
    def load(
        self,
        connection: sa.Connection,
        query: sa.Select[Any],
        known: Mapping[str, Cluster] | None = None,
    ) -> list[Cluster]:
        """Return the clusters that `query`, a select on their table, finds.

        `known` holds earlier states of clusters. Of those, only changed members need be read.
        """
        clusters, unknown = {}, {}
        for row in connection.execute(query).all():
            clusters[row.name] = cluster = self._cluster(row)
            earlier = known.get(row.name) if known else None
            if earlier and member_rows.can_load_changes(cluster, earlier):
                member_rows.load_changes(connection, cluster, earlier, row.member_count)
            else:
                unknown[row.name] = cluster
        for names in in_lots(unknown):
            member_rows.load_all(connection, [unknown[name] for name in names])
        for names in in_lots(clusters):
            for row in connection.execute(tables.groups.select().where(_groups.cluster.in_(names))):
                clusters[row.cluster].groups[row.name] = _group(row)
        for cluster in clusters.values():
            if cluster.is_damaged:
                cluster.spec = unknown_cluster_spec(cluster.groups)
            cluster.groups = {name: cluster.groups[name] for name in cluster.spec.groups}
        return list(clusters.values())

    def save(
        self, connection: sa.Connection, changes: Collection[Change[Cluster]], sequence: int
    ) -> None:
        """Write the changes in a few statements, however many clusters have changed."""
        added, changed, resealed = [], [], []
        for change in changes:
            old, new = change.old, change.new
            row = _plain_columns(new) | {"sequence": sequence}
            if old is None:
                added.append({**row, **_NO_REQUEST, **change.columns, "sealed": self._seal(new)})
                continue
            row["key"] = row.pop("name")
            for column in _FIXED:
                del row[column]
            changed.append(row)
            if _SealedPart.of(old) != _SealedPart.of(new) and not new.is_damaged:
                resealed.append({"key": new.name, "sealed": self._seal(new)})
        # Updates first: a cluster that stops frees its alias for one that is added.
        _execute(connection, _UPDATE_CLUSTER, changed)
        _execute(connection, _UPDATE_CLUSTER, resealed)
        _execute(connection, tables.clusters.insert(), added)
        software_columns.save(connection, changes)
        work_column.save(connection, changes)
        ticket_column.save(connection, changes)
        _save_groups(connection, changes)
        ended = member_rows.save(connection, ((change.old, change.new) for change in changes))
        usage.save_ended(connection, ended, self._prices())
        _save_events(connection, [change.new for change in changes if change.new.unsaved_events])

    def _seal(self, cluster: Cluster) -> bytes:
        return self._sealer.seal(_SEALED_PART.dump_json(_SealedPart.of(cluster)))

    def _cluster(self, row: sa.Row[Any]) -> Cluster:
        values = {name: getattr(row, name) for name in _PLAIN_FIELDS}
        try:
            sealed = _SEALED_PART.validate_json(self._sealer.open(row.sealed))
        except Damaged:
            log.warning("The record of the cluster %s is damaged", row.name)
            sealed, values["is_damaged"] = _UNKNOWN, True
        values |= {field.name: getattr(sealed, field.name) for field in fields(sealed)}
        values["stop_reason"] = _REASON.validate_python(row.stop_reason)
        values["shares"] = shares_in(row.shares)
        values["owner_groups"] = tuple(row.owner_groups)
        values["endpoints"] = stored_endpoints(row)
        values["work"] = work_column.load(row)
        values["join_tickets"] = ticket_column.load(row)
        values["driver_of"] = row.drives
        values["unmarked_revisions"] = row.revision - row.marked_revisions
        return Cluster(**values, **software_columns.load(row))


def shares_in(column: object) -> tuple[Share, ...]:
    return _SHARES.validate_python(column)


def load_events(connection: sa.Connection, query: sa.Select[Any]) -> list[Event]:
    return [_EVENT.validate_python(row._asdict()) for row in connection.execute(query)]


def _plain_columns(cluster: Cluster) -> dict[str, Any]:
    return {name: getattr(cluster, name) for name in _PLAIN_FIELDS} | {
        **endpoint_columns(cluster.endpoints),
        "status": cluster.status,
        "drives": cluster.driver_of,
        "marked_revisions": cluster.revision - cluster.unmarked_revisions,
        "member_count": len(cluster.members),
        "stop_reason": _REASON.dump_python(cluster.stop_reason),
        "shares": _SHARES.dump_python(cluster.shares),
    }


def _group(row: sa.Row[Any]) -> Group:
    values = row._asdict()
    if row.granted != row.target:  # The first release has set the target, and knows no request.
        values["requested"] = row.target
    return _GROUP.validate_python(values)


def _save_groups(connection: sa.Connection, changes: Iterable[Change[Cluster]]) -> None:
    added, changed = [], []
    for change in changes:
        for name, group in change.new.groups.items():
            if (old := change.old.groups.get(name) if change.old else None) == group:
                continue
            row = dict(_GROUP.dump_python(group), granted=group.target)
            if old:
                row["key"] = row.pop("name")
                changed.append(row | {"parent": change.new.name})
            else:
                added.append(row | {"cluster": change.new.name})
    _execute(connection, tables.groups.insert(), added)
    _execute(connection, _UPDATE_GROUP, changed)


def _save_events(connection: sa.Connection, clusters: list[Cluster]) -> None:
    rows = [
        _EVENT.dump_python(event) | {"cluster": cluster.name}
        for cluster in clusters
        for event in cluster.unsaved_events
    ]
    _execute(connection, tables.events.insert(), rows)
    entries = (
        AuditEntry(
            e.actor or None, e.code, e.message, c.owner, c.name, c.alias, e.time, e.request_id
        )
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
