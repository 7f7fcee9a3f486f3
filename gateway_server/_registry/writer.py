"""The one task that changes `Live`: it catches up with the database, and commits edits in batches.

Writers of all replicas take turns, and each catches up before it edits. So an edit always sees the
latest state of every cluster, and needs no retry.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._errors import DamagedPage, Unavailable
from .._model import Claims, Cluster, Drain, Neighbours
from .._request_id import REQUEST_ID
from .._tasks import is_cancelled
from . import tables
from .audit import AuditEntry, save_entries
from .database import Database, Result
from .head import read_head
from .live import Live
from .rows import Change, RequestKey, Rows

log = logging.getLogger(__name__)

_LARGEST_BATCH = 256
_COMPARE_ALL_EVERY = 60
_DRAINS: TypeAdapter[Mapping[str, Drain]] = TypeAdapter(Mapping[str, Drain])
_UPDATE_HEAD = tables.head.update()
_clusters = tables.clusters.c


@dataclass(slots=True)
class Batch:
    """The database as one transaction finds it, and what its edits have changed so far."""

    live: Live
    sequence: int
    term: int
    drains: Mapping[str, Drain]
    entries: list[AuditEntry] = field(default_factory=list)
    """For changes to the drains."""
    news: dict[str, Cluster | None] = field(default_factory=dict)
    changes: dict[str, Change] = field(default_factory=dict)
    compared_at: float | None = None
    claims: Claims = field(init=False)

    def __post_init__(self) -> None:
        self.claims = Claims(self.live.claims)

    def learn(self, news: dict[str, Cluster | None]) -> None:
        self.news = news
        for name, cluster in news.items():
            if known := cluster or self.live.clusters.get(name):
                self.claims.note(known, is_gone=cluster is None)

    @property
    def has_changes(self) -> bool:
        return bool(self.changes or self.entries)

    @property
    def neighbours(self) -> Neighbours:
        def clusters() -> Iterator[Cluster]:
            return filter(None, map(self.get_live, self.live.clusters | self.news | self.changes))

        return Neighbours(clusters, self.drains, self.claims)

    def get_live(self, name: str) -> Cluster | None:
        if name in self.changes:
            cluster: Cluster | None = self.changes[name].new
        else:
            cluster = self.news.get(name, self.live.clusters.get(name))
        return cluster if cluster and cluster.ended_at is None else None

    def add(self, cluster: Cluster, request: RequestKey | None) -> None:
        self.changes[cluster.name] = Change(None, cluster, request)
        self.claims.note(cluster)

    def replace(self, old: Cluster, new: Cluster) -> None:
        new.revision += 1
        new.unsaved_events[:0] = old.unsaved_events
        self.changes.setdefault(new.name, Change(old, new)).new = new
        self.claims.note(new)


@dataclass(slots=True)
class _Job:
    edit: Callable[[Batch], Any] | None
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None

    def apply(self, batch: Batch) -> None:
        self.result = self.error = None
        try:
            self.result = self.edit and self.edit(batch)
        except Exception as error:
            self.error = error

    def finish(self, error: Exception | None = None) -> None:
        if self.done.done():
            return
        if error := error or self.error:
            self.done.set_exception(error)
        else:
            self.done.set_result(self.result)


class Writer:
    def __init__(self, database: Database, rows: Rows, live: Live, gateway_id: str) -> None:
        self.has_failed = False
        """Whether the latest attempt to save something failed."""
        self._database, self._rows, self._live = database, rows, live
        self._gateway_id = gateway_id
        self._sequence = self._term = 0
        self._compared_at: float | None = None
        """None while memory is in doubt: a commit whose answer was lost may have happened."""
        self._waiting: list[_Job] = []
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    @property
    def may_be_behind(self) -> bool:
        return self._database.is_shared or self._compared_at is None

    async def submit(self, edit: Callable[[Batch], Result]) -> Result:
        """`edit` may be called twice, and must change the batch only as its last step."""
        result: Result = await self._enqueue(edit)
        return result

    async def catch_up(self) -> None:
        """Afterwards, memory has all that was committed before the call."""
        if self.may_be_behind:
            await self._enqueue(None)

    async def close(self) -> None:
        self._is_closed = True
        if self._task:
            await asyncio.wait([self._task])

    def _enqueue(self, edit: Callable[[Batch], Any] | None) -> asyncio.Future[Any]:
        if self._is_closed:
            raise Unavailable("The gateway is shutting down.")
        self._waiting.append(job := _Job(edit, asyncio.get_running_loop().create_future()))
        # Not the caller's task: a cancellation after the commit would leave memory behind.
        self._task = self._task or asyncio.create_task(self._drain(), name="write the registry")
        return job.done

    async def _drain(self) -> None:
        REQUEST_ID.set(None)  # It was that of whoever happened to come first.
        try:
            while jobs := self._waiting[:_LARGEST_BATCH]:
                del self._waiting[:_LARGEST_BATCH]
                await self._serve([job for job in jobs if not job.done.cancelled()])
        except (Exception, asyncio.CancelledError):
            if not is_cancelled():
                log.exception("Could not bring memory in line with the database")
            self._give_up(jobs, "The gateway had an internal error; its log has more.")
        self._task = None

    def _give_up(self, jobs: list[_Job], why: str) -> None:
        self._compared_at = None
        # Those behind would each wait out a timeout of their own.
        jobs, self._waiting = jobs + self._waiting, []
        for job in jobs:
            job.finish(Unavailable(why))

    async def _serve(self, jobs: list[_Job]) -> None:
        try:
            batch = await self._commit(jobs)
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, DamagedPage):
                self._give_up(jobs, str(error))
            elif len(jobs) == 1:
                jobs[0].finish(error)
            else:  # One edit is at fault, and the others must not suffer for it.
                for job in jobs:
                    await self._serve([job])
        else:
            self._sequence, self._term = batch.sequence, batch.term
            self._live.drains = batch.drains
            for name, cluster in batch.news.items():
                self._live.publish(name, cluster)
            for name, change in batch.changes.items():
                self._live.publish(name, change.new)
            for job in jobs:
                job.finish()

    async def _commit(self, jobs: list[_Job]) -> Batch:
        def edited(batch: Batch) -> Batch:
            for job in jobs:
                job.apply(batch)
            return batch

        if self._database.is_shared and any(job.edit for job in jobs):
            batch = await self._database.write(
                lambda connection: self._save(connection, edited(self._caught_up(connection)))
            )
        else:
            batch = Batch(self._live, self._sequence, self._term, self._live.drains)
            if self.may_be_behind:
                batch = await self._database.read(self._caught_up)
            if edited(batch).has_changes:
                await self._database.write(lambda connection: self._save(connection, batch))
        self.has_failed &= not batch.has_changes
        self._compared_at = batch.compared_at or self._compared_at
        return batch

    def _save(self, connection: sa.Connection, batch: Batch) -> Batch:
        if batch.has_changes:
            self.has_failed = True  # Until it is committed.
            batch.sequence += 1
            head = {"sequence": batch.sequence, "drains": _DRAINS.dump_python(batch.drains)}
            connection.execute(_UPDATE_HEAD, head)
            save_entries(connection, *batch.entries)
            self._rows.save(connection, batch.changes.values(), batch.sequence)
            self._database.announce(connection)
        return batch

    def _caught_up(self, connection: sa.Connection) -> Batch:
        head = read_head(connection, self._database, self._gateway_id)
        drains, now = _DRAINS.validate_python(head.drains), time.monotonic()
        batch = Batch(self._live, head.sequence, head.term, drains)
        # Sequence numbers say nothing of deleted rows, or of a database that was set back.
        is_stale = self._compared_at is None or now > self._compared_at + _COMPARE_ALL_EVERY
        if is_stale or head.sequence < self._sequence:
            batch.learn(self._differences(connection))
            batch.compared_at = now
        elif head.sequence > self._sequence:
            query = tables.clusters.select().where(_clusters.sequence > self._sequence)
            batch.learn({cluster.name: cluster for cluster in self._rows.load(connection, query)})
        return batch

    def _differences(self, connection: sa.Connection) -> dict[str, Cluster | None]:
        query = sa.select(_clusters.name, _clusters.revision).where(_clusters.ended_at.is_(None))
        stored = {row.name: row.revision for row in connection.execute(query)}
        known = {name: cluster.revision for name, cluster in self._live.clusters.items()}
        names = [name for name in stored | known if stored.get(name) != known.get(name)]
        found = self._rows.load_named(connection, names)
        return dict.fromkeys(names) | {cluster.name: cluster for cluster in found}
