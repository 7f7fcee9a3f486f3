"""Starts builds, and keeps what those that succeed have made.

A build's history and log are those of its cluster record. Deleting that record deletes all of it.
"""

import time
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from cachetools import TTLCache
from pydantic import TypeAdapter

from .._model import (
    JOINED,
    Archive,
    Cluster,
    Contents,
    FinishedBuild,
    FleetView,
    Packages,
    guest_packages,
    joined_packages,
)
from . import tables
from .audit import AuditEntry, save_entries
from .blobs import rows as blob_rows
from .database import Database, Work
from .kinds.clusters import StoredClusters
from .store import Store, Transaction

_CONTENTS = TypeAdapter(Contents)
_NOTE_USE_EVERY = 600
_FORGOTTEN_AT_ONCE = 20
_builds, _clusters = tables.builds.c, tables.clusters.c
_IS_BUILD = _clusters.build_digest.is_not(None)


class Builds:
    def __init__(self, store: Store, clusters: StoredClusters) -> None:
        self._store, self._clusters = store, clusters
        self._database: Database = store.database
        self._recently_used: TTLCache[str, bool] = TTLCache(10_000, _NOTE_USE_EVERY)

    async def start(
        self,
        build: Cluster,
        most_running: int,
        admit: Callable[[Cluster, FleetView], None] | None = None,
        term: int | None = None,
    ) -> Cluster | None:
        """Return the build that is under way for these packages, which may be an earlier one.

        Return None if the owner has `most_running` others under way. `admit` may raise a refusal.
        """

        def edit(transaction: Transaction) -> Cluster | None:
            fleet = self._clusters.fleet(transaction)
            own = [one for one in fleet.clusters() if one.builds and one.owner == build.owner]
            running = [one for one in own if not one.stop_reason]
            for other in own:
                is_alike = (other.builds, other.backend) == (build.builds, build.backend)
                if other.name == build.name or (is_alike and not other.stop_reason):
                    return other
            if len(running) >= most_running:
                return None
            new = build.draft()
            if admit:
                admit(new, fleet)
            transaction.add(self._clusters, new)
            return new

        return await self._store.write(edit, term)

    def saving(self, build: Cluster, archive: Archive, contents: Contents) -> Work[None]:
        """Return the step that keeps a build's result, for the transaction that ends the build."""

        def save(connection: sa.Connection) -> None:
            assert build.builds is not None
            blob_rows.attach(connection, {archive.blob})
            row = asdict(archive) | {"cluster": build.name, "owner": build.owner}
            row |= {"backend": build.backend, "digest": build.builds.digest}
            row |= {"contents": _CONTENTS.dump_python(contents, mode="json")}
            row |= {"blob_id": row.pop("blob"), "created_at": build.created_at}
            connection.execute(tables.builds.insert(), row | {"used_at": time.time()})

        return save

    async def finished(self, owner: str, backend: str, packages: Packages) -> list[FinishedBuild]:
        """Return the owner's builds of these packages on this backend, oldest first."""
        return await self._finished(
            _builds.owner == owner, _builds.digest == packages.digest, _builds.backend == backend
        )

    async def results(self, names: Collection[str]) -> dict[str, FinishedBuild]:
        return {one.name: one for one in await self._finished(_builds.cluster.in_(names))}

    async def of(self, owner: str, limit: int) -> list[Cluster]:
        """Return the owner's newest builds, whatever has become of them."""
        query = tables.clusters.select().where(_clusters.owner == owner, _IS_BUILD)
        query = query.order_by(_clusters.created_at.desc()).limit(limit)
        return await self._database.read(lambda one: self._clusters.rows.load(one, query))

    async def note_use(self, name: str) -> None:
        if name not in self._recently_used:
            self._recently_used[name] = True
            update = tables.builds.update().where(_builds.cluster == name)
            await self._database.write(lambda one: one.execute(update, {"used_at": time.time()}))

    def user_of(self, build: Cluster) -> Cluster | None:
        """Return a live cluster or run that has the packages of this build."""
        for cluster in self._clusters.cached.values():
            if cluster.owner == build.owner and _identity(build) in _uses_of(cluster):
                return cluster
        return None

    async def remove(self, build: Cluster, entry: AuditEntry) -> None:
        """Delete a build that has ended."""

        def delete(connection: sa.Connection) -> None:
            if _delete(connection, [build.name]):
                save_entries(connection, entry)

        await self._database.write(delete)

    async def forget_unused(self, before: float, most_kept: int) -> None:
        """Delete the builds that were last used `before`, and each owner's surplus."""
        used_at = sa.func.coalesce(_builds.used_at, _clusters.ended_at)
        # Failures go first, so that a run of them pushes out no build that works.
        order = _builds.used_at.is_(None), used_at.desc()
        rank = sa.func.row_number().over(partition_by=_clusters.owner, order_by=order)
        columns = _clusters.name, _clusters.owner, _clusters.backend, _clusters.build_digest
        ended = sa.select(*columns, used_at.label("used_at"), rank.label("rank"))
        ended = ended.select_from(tables.clusters.outerjoin(tables.builds))
        ranked = ended.where(_IS_BUILD, _clusters.ended_at.is_not(None)).subquery()
        query = ranked.select().where((ranked.c.used_at < before) | (ranked.c.rank > most_kept))
        rows = await self._database.read(lambda one: one.execute(query).all())
        in_use = {
            (one.owner, use) for one in self._clusters.cached.values() for use in _uses_of(one)
        }
        names = [r.name for r in rows if (r.owner, (r.backend, r.build_digest)) not in in_use]
        for start in range(0, len(names), _FORGOTTEN_AT_ONCE):
            await self._database.write(_deleting(names[start : start + _FORGOTTEN_AT_ONCE]))

    async def _finished(self, *conditions: sa.ColumnElement[bool]) -> list[FinishedBuild]:
        query = tables.builds.select().where(*conditions).order_by(_builds.created_at)
        return await self._database.read(lambda one: list(map(_finished, one.execute(query))))


def _finished(row: sa.Row[Any]) -> FinishedBuild:
    archive = Archive(row.sha256, row.size, row.blob_id)
    return FinishedBuild(row.cluster, archive, _CONTENTS.validate_python(row.contents), row.used_at)


def _identity(build: Cluster) -> tuple[str, str | None]:
    return build.backend, build.builds.digest if build.builds else None


def _uses_of(cluster: Cluster) -> list[tuple[str, str]]:
    if cluster.builds or cluster.stop_reason or not cluster.packages:
        return []
    uses = [(cluster.backend, cluster.packages.digest)]
    for backend in cluster.spec.guest_caps:
        if backend == JOINED:
            uses += [(cluster.backend, one.digest) for one in joined_packages(cluster, ())]
        else:
            uses.append((backend, guest_packages(cluster, cluster.packages).digest))
    return uses


def _deleting(names: list[str]) -> Work[int]:
    return lambda connection: _delete(connection, names)


def _delete(connection: sa.Connection, names: list[str]) -> int:
    ended = _clusters.name.in_(names), _clusters.ended_at.is_not(None)
    return connection.execute(tables.clusters.delete().where(*ended)).rowcount
