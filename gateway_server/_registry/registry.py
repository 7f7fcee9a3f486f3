import asyncio
import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import sqlalchemy as sa

from .._errors import Conflict, NotFound, Unavailable
from .._fair_queue import FairQueue
from .._model import Cluster, Drain, Event, Neighbours, Status
from .._request_id import REQUEST_ID
from .._tasks import Tasks
from .._text import shown
from .._tls import GatewayIdentity
from . import tables, usage
from .audit import Audit, AuditEntry
from .database import Database, Result
from .expiry import forget_clusters, trim_clusters
from .job_data import JobData
from .jobs import JobStore
from .listing import HISTORY_READS, newest
from .live import Live
from .roster import BEAT, Profile, Roster
from .rows import Change, RequestKey, Rows
from .saved_logs import SavedLogs
from .sealing import Sealer
from .tokens import TokenStore
from .upgrade import reseal, upgrade
from .writer import Batch, Writer

Edit: TypeAlias = Callable[[Cluster, Neighbours], Result]

_LONGEST_UPGRADE = 600
_LONGEST_LEAVE = 2
_TIDY_EVERY = 2
_clusters = tables.clusters.c
_IS_NO_RUN = _clusters.drives.is_(None)


class Registry:
    """Reads and changes clusters. What a read returns is shared: change it by `update` alone."""

    def __init__(
        self, database: Database, sealer: Sealer, gateway_id: str, identity: GatewayIdentity
    ) -> None:
        self.gateway_id = gateway_id
        self.identity = identity
        self.uptime = database.uptime
        self._database = database
        self._sealer = sealer
        self._rows = Rows(sealer)
        self._live = Live()
        self._writer = Writer(database, self._rows, self._live, gateway_id)
        self._tasks = Tasks()
        self.roster = Roster(database, gateway_id, self._live.stir_all)
        self.tokens = TokenStore(database)
        self.jobs = JobStore(database, sealer)
        self.job_data = JobData(database, sealer)
        self.audit = Audit(database)
        self.logs = SavedLogs(database, sealer)
        self._history = FairQueue(HISTORY_READS)

    @classmethod
    async def open(
        cls, database: Database, sealer: Sealer, if_new: str | None = None
    ) -> "Registry":
        """The registry takes over the database, and closes it in any case."""
        try:
            upgrading = functools.partial(upgrade, sealer=sealer, if_new=if_new)
            return cls(database, sealer, *await database.write(upgrading, _LONGEST_UPGRADE))
        except BaseException:
            await database.close()
            raise

    async def join(self, profile: Profile) -> None:
        """Become one of the replicas, load the live clusters, and keep up with the others."""
        profile = replace(profile, keys=self._sealer.fingerprints)
        resealing = functools.partial(reseal, sealer=self._sealer)
        await self.roster.join(profile, resealing, _LONGEST_UPGRADE)
        await self.refresh()
        await self.jobs.catch_up()
        announced = asyncio.Event()

        async def follow() -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(BEAT):
                    await announced.wait()
            announced.clear()
            await self.refresh()

        async def tick() -> None:
            self.uptime.seconds()

        async def try_again() -> None:
            if self.uptime.is_halted:
                await self._try_writing()

        self._tasks.repeat("track uptime", self.uptime.TICK, tick)
        self._tasks.repeat("write to the database", self.uptime.TICK, try_again)
        self._tasks.repeat("catch up with the database", 0.001, follow)
        self._tasks.repeat("catch up with the jobs", BEAT, self.jobs.catch_up)
        self._tasks.repeat("tidy the database", _TIDY_EVERY, self._database.tidy)
        if self._database.is_shared:
            listen = functools.partial(self._database.listen, announced.set)
            self._tasks.repeat("listen to the other replicas", BEAT, listen)
            self._tasks.repeat("renew this replica's lease", BEAT, self.roster.beat)

    async def close(self) -> None:
        await self._tasks.close()
        await self._writer.close()
        if self.roster.replicas:
            with contextlib.suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self.roster.leave(), _LONGEST_LEAVE)
        await self._database.close()

    async def ping(self) -> None:
        """Raise `Unavailable` unless the database would take a new cluster."""
        await self._try_writing()
        await self.require_room()

    async def require_room(self) -> None:
        if not self._database.is_shared:  # Of another machine's disk nothing is known.
            await self._database.read(self._database.require_room)

    async def _try_writing(self) -> None:
        # A full disk shows only to a write that changes something.
        rows = sa.true() if self._writer.has_failed else sa.false()
        touch = tables.head.update().where(rows).values(sequence=tables.head.c.sequence + 1)
        await self._database.write(lambda connection: connection.execute(touch))
        self._writer.has_failed = False

    async def refresh(self) -> None:
        """Afterwards, memory has all that any replica committed before the call."""
        await self._writer.catch_up()

    # Reading

    def live(self, *, with_runs: bool = False) -> list[Cluster]:
        return [one for one in self._live.clusters.values() if with_runs or not one.drives]

    @property
    def drains(self) -> Mapping[str, Drain]:
        return self._live.drains

    @property
    def neighbours(self) -> Neighbours:
        """As memory has them. Only those that an edit is given are sure."""
        return Neighbours(self._live.clusters.values, self.drains, self._live.claims)

    def get_live(self, name: str) -> Cluster | None:
        return self._live.clusters.get(name)

    async def find_live(self, name: str, condition: Callable[[Cluster], object]) -> Cluster | None:
        """For what must go on while the database is away: it is asked only before saying no."""
        if not ((cluster := self.get_live(name)) and condition(cluster)):
            await self.refresh()
        return cluster if (cluster := self.get_live(name)) and condition(cluster) else None

    async def find(self, name: str) -> Cluster | None:
        return self.get_live(name) or await self._first(_clusters.name == name)

    async def get(self, name: str) -> Cluster:
        if (cluster := await self.find(name)) is None:
            raise NotFound(f"There is no cluster {shown(name)}.")
        return cluster

    async def by_alias(self, owner: str, alias: str) -> Cluster | None:
        """The owner's cluster that holds this alias or, if none does, the last that held it."""
        named = _clusters.owner == owner, _clusters.alias == alias
        return await self._first(*named, _clusters.stop_reason.is_(None)) or await self._first(
            *named
        )

    async def by_request(self, owner: str, request: RequestKey) -> Cluster | None:
        query = sa.select(_clusters.name, _clusters.request_digest).where(
            _clusters.owner == owner, _clusters.request_key == request.key
        )
        row = await self._database.read(lambda connection: connection.execute(query).first())
        if row is None:
            return None
        if row.request_digest != request.digest:
            raise Conflict("This Idempotency-Key was already used for a different request.")
        return await self.get(row.name)

    async def page(
        self,
        owner: str | None,
        statuses: Collection[Status],
        before: tuple[float, str] | None = None,
        limit: int = 100,
    ) -> list[Cluster]:
        """The owner's clusters or everybody's, newest first, from a `(created_at, name)` on."""
        if not {Status.STOPPED, Status.FAILED}.intersection(statuses):
            await self.refresh()
            found = (c for c in self.live() if owner in (None, c.owner) and c.status in statuses)
            return newest(found, lambda one: (one.created_at, one.name), before, limit)
        query = _newest_first(_clusters.status.in_(statuses), _IS_NO_RUN)
        if owner is not None:
            query = query.where(_clusters.owner == owner)
        if before:
            query = query.where(sa.tuple_(_clusters.created_at, _clusters.name) < before)
        async with self._history.slot(owner or ""):
            return await self._load(query.limit(limit))

    async def events(self, name: str, after: int, limit: int) -> list[Event]:
        events = tables.events.c
        query = tables.events.select().where(events.cluster == name, events.sequence > after)
        query = query.order_by(events.sequence).limit(limit)
        return await self._database.read(
            lambda connection: self._rows.load_events(connection, query)
        )

    async def usage(self, days: range, owner: str | None) -> usage.Ledger:
        return await self._database.read(
            lambda connection: usage.load(connection, days, owner, time.time())
        )

    # Changing

    async def add(
        self, cluster: Cluster, request: RequestKey | None, admit: Edit[Result]
    ) -> Result | None:
        """Store a copy that `admit` has completed. None if its alias or request key is taken."""
        edit = _of_this_request(admit)

        def apply(batch: Batch) -> Result:
            result = edit(new := cluster.draft(), batch.neighbours)
            batch.add(new, request)
            return result

        try:
            return await self._writer.submit(apply)
        except sa.exc.IntegrityError:
            return None

    async def add_together(self, make: Callable[[Neighbours], list[Cluster]], term: int) -> None:
        """Store all that `make` returns or, if a name is taken, none."""

        def apply(batch: Batch) -> None:
            _require_term(batch, term)
            new = make(batch.neighbours)
            if not any(batch.get_live(cluster.name) for cluster in new):
                for cluster in new:
                    batch.add(cluster, None)

        with contextlib.suppress(sa.exc.IntegrityError):
            await self._writer.submit(apply)

    async def update(
        self, name: str, edit: Callable[[Cluster], Result], term: int | None = None
    ) -> Result:
        return await self.update_among(name, lambda draft, _: edit(draft), term)

    async def update_among(self, name: str, edit: Edit[Result], term: int | None = None) -> Result:
        """Let `edit` change a copy of the cluster, and commit whatever then differs.

        With a `term`, nothing happens once another replica has taken the lead. A cluster that has
        ended never changes.
        """
        edit = _of_this_request(edit)

        def apply(batch: Batch) -> list[Result]:
            _require_term(batch, term)
            if (old := batch.get_live(name)) is None:
                return []
            new = old.draft()
            result = edit(new, batch.neighbours)
            if new != old:
                batch.replace(old, new)
            return [result]

        results = await self._writer.submit(apply)
        return results[0] if results else edit((await self.get(name)).draft(), Neighbours())

    async def amend_ended(self, name: str, edit: Callable[[Cluster], Result]) -> Result:
        """The one exception: who may read an ended cluster's record can still change."""
        stamped = _of_this_request(lambda draft, _: edit(draft))

        def amend(connection: sa.Connection) -> Result:
            for old in self._rows.load_named(connection, [name]):
                result = stamped(new := old.draft(), Neighbours())
                sequence = connection.execute(tables.head.select()).one().sequence
                self._rows.save(connection, [Change(old, new)], sequence)
                return result
            raise NotFound(f"There is no cluster {shown(name)}.")

        return await self._database.write(amend)

    async def set_drain(self, backend: str, drain: Drain | None, entry: AuditEntry) -> None:
        def apply(batch: Batch) -> None:
            drains = {name: one for name, one in {**batch.drains, backend: drain}.items() if one}
            if drains != batch.drains:
                batch.drains = drains
                batch.entries.append(entry)

        await self._writer.submit(apply)

    async def forget_ended(self, before: float) -> None:
        await forget_clusters(self._database, _clusters.ended_at < before)

    async def trim_ended(self, limit: int) -> None:
        await trim_clusters(self._database, limit)

    # Watching

    @contextlib.contextmanager
    def listening(self, listener: Callable[[str], None]) -> Iterator[None]:
        """Call `listener` with a cluster's name after each change to it, or to the roster."""
        self._live.listeners.append(listener)
        try:
            yield
        finally:
            self._live.listeners.remove(listener)

    async def wait_for(
        self, name: str, condition: Callable[[Cluster], object], timeout: float | None = None
    ) -> Cluster:
        """The cluster, once `condition` holds, it has ended, or `timeout` has passed."""
        return await self._live.wait_for(name, condition, timeout) or await self.get(name)

    async def _first(self, *conditions: sa.ColumnElement[bool]) -> Cluster | None:
        return next(iter(await self._load(_newest_first(*conditions).limit(1))), None)

    async def _load(self, query: sa.Select[Any]) -> list[Cluster]:
        return await self._database.read(lambda connection: self._rows.load(connection, query))


def _require_term(batch: Batch, term: int | None) -> None:
    if term not in (None, batch.term):
        raise Unavailable("Another replica has taken the lead.")


def _of_this_request(edit: Edit[Result]) -> Edit[Result]:
    """Edits run in the writer's task, which serves many requests."""
    request_id = REQUEST_ID.get()

    def stamped(draft: Cluster, around: Neighbours) -> Result:
        result = edit(draft, around)
        for event in draft.unsaved_events:
            event.request_id = request_id
        return result

    return stamped


def _newest_first(*conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    order = _clusters.created_at.desc(), _clusters.name.desc()
    return tables.clusters.select().where(*conditions).order_by(*order)
