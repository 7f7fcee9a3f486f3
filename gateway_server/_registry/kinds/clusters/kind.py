"""Reading and changing clusters, and keeping count of what they claim."""

import itertools
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeAlias

import sqlalchemy as sa

from ...._errors import Conflict
from ...._model import Claims, Cluster, Event, FleetView, Status, hide_secrets, member_cost
from ...._monitoring import record_event
from ...._request_id import REQUEST_ID
from ...._tasks import notify
from ....models import User
from ... import names, tables
from ...database import Result, reading_rows_of
from ...expiry import forget_clusters, trim_clusters
from ...sealing import Sealer
from ...store import Change, ListedKind, Pending, Position, Store, Transaction
from .member_rows import ended_members
from .rows import ClusterRows, load_events, shares_in

Edit: TypeAlias = Callable[[Cluster, FleetView], Result]

_clusters = tables.clusters.c


class RequestKey(NamedTuple):
    """Marks a create so that repeating it makes no second cluster."""

    key: str
    digest: str


class _PendingClusters(Pending[Cluster]):
    """The claims follow each change, so that each edit of a batch counts those before it."""

    def __init__(self, cached: Mapping[str, Cluster], claims: Claims) -> None:
        super().__init__(cached)
        self.claims = Claims(claims)

    def put(self, key: str, record: Cluster | None) -> None:
        if known := record or self.get(key):
            self.claims.note(known, is_gone=record is None)
        super().put(key, record)


class StoredClusters(ListedKind[Cluster]):
    live_statuses = frozenset({Status.PENDING, Status.RUNNING, Status.STOPPING})

    def __init__(self, store: Store, sealer: Sealer) -> None:
        super().__init__(store, "cluster", ClusterRows(sealer, lambda: store.site.prices))
        self._claims = Claims()

    # Reading

    def live(self, *, with_runs: bool = False) -> list[Cluster]:
        return [one for one in self.cached.values() if with_runs or one.purpose.is_listed]

    def fleet(self, transaction: Transaction | None = None) -> FleetView:
        """Return all that quotas depend on. It is sure to be the latest only in a transaction."""
        if transaction is None:
            site = self._store.site
            return FleetView(self.cached.values, site.drains, self._claims, site.holds, site.alerts)
        pending, site = transaction.records(self), transaction.site
        assert isinstance(pending, _PendingClusters)
        return FleetView(pending.values, site.drains, pending.claims, site.holds, site.alerts)

    async def by_alias(self, owner: str, alias: str) -> Cluster | None:
        """Return the owner's cluster that holds this alias or, if none does, the last that did."""
        if holder := await self._live_by_name(owner, alias):
            return holder
        named = self._newest_first(_clusters.owner == owner, _clusters.alias == alias)
        holder = await self._first(named.where(_clusters.stop_reason.is_(None)))
        return holder or await self._first(named)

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

    async def shared_with(
        self,
        user: User,
        owner: str | None,
        statuses: Collection[Status],
        before: Position | None,
        limit: int,
        *,
        owner_contains: str = "",
    ) -> list[Cluster]:
        """Like `page`, but return only the clusters that others share with the user."""
        if self.live_statuses.issuperset(statuses):
            await self._store.catch_up()
            found = (
                one
                for one in self.live()
                if any(share.covers(user) for share in one.shares)
                if one.owner != user.name and one.status in statuses
                if owner in (None, one.owner) and names.has_part(one.owner, owner_contains)
            )
            return self._newest(found, before, limit)
        may_cover = names.mentions(_clusters.shares, user.name)
        if user.groups:
            may_cover |= names.mentions(_clusters.shares, "group")

        def load(connection: sa.Connection) -> list[Cluster]:
            query = self._stored(connection, owner, statuses, before, owner_contains)
            query = query.where(tables.IS_SHARED_CLUSTER, _clusters.owner != user.name, may_cover)
            query = query.with_only_columns(_clusters.name, _clusters.shares)
            with reading_rows_of(tables.clusters):
                rows = connection.execute(query).all()
                covered = (r.name for r in rows if any(s.covers(user) for s in shares_in(r.shares)))
                page = list(itertools.islice(covered, limit))
            return self.rows.load(connection, self._newest_first(_clusters.name.in_(page)))

        async with self._history.slot(user.name):
            return await self._database.read(load)

    async def events(self, name: str, after: int, limit: int) -> list[Event]:
        events = tables.events.c
        query = tables.events.select().where(events.cluster == name, events.sequence > after)
        query = query.order_by(events.sequence).limit(limit)
        return await self._database.read(lambda connection: load_events(connection, query))

    # Changing

    async def add(
        self, cluster: Cluster, request: RequestKey | None, admit: Edit[Result]
    ) -> Result | None:
        """Store a copy that `admit` has completed. Return None if its alias or key is taken."""
        key, digest = request or (None, None)

        def edit(transaction: Transaction) -> Result:
            result = admit(new := cluster.draft(), self.fleet(transaction))
            transaction.add(self, new, request_key=key, request_digest=digest)
            return result

        try:
            return await self._store.write(edit)
        except sa.exc.IntegrityError:
            return None

    async def update_among(self, name: str, edit: Edit[Result], term: int | None = None) -> Result:
        """Like `update`, but `edit` is also given the other clusters."""

        def among(draft: Cluster, transaction: Transaction | None) -> Result:
            return edit(draft, self.fleet(transaction) if transaction else FleetView())

        return await self._update(name, among, term)

    async def amend_ended(self, name: str, edit: Callable[[Cluster], Result]) -> Result:
        """Change who may read an ended cluster. No other change to an ended record is allowed."""
        request_id = REQUEST_ID.get()

        def amend(connection: sa.Connection) -> Result:
            for old in self.rows.load_keys(connection, [name]):
                result = edit(new := old.draft())
                _stamp_events(new, request_id)
                sequence = connection.execute(tables.head.select()).one().sequence
                self.rows.save(connection, [Change(old, new)], sequence)
                return result
            raise self.missing(name)

        return await self._database.write(amend)

    async def forget_ended(self, before: float) -> None:
        await forget_clusters(self._database, _clusters.ended_at < before)

    async def trim_ended(self, limit: int) -> None:
        await trim_clusters(self._database, limit)

    # What the store calls

    def own_name(self, record: Cluster) -> tuple[str, str] | None:
        return (record.owner, record.alias) if record.alias and not record.stop_reason else None

    def copy(self, record: Cluster) -> Cluster:
        return record.draft()

    def prepare(self, change: Change[Cluster]) -> None:
        super().prepare(change)
        _stamp_events(change.new, REQUEST_ID.get())
        if change.new.secrets:
            hide_secrets(change.old, change.new)
        if change.old:  # An earlier edit of the same batch may have left events.
            change.new.unsaved_events[:0] = change.old.unsaved_events
        if change.old and (prices := self._store.site.prices):
            for member in ended_members(change.old, change.new):
                change.new.spent += member_cost(prices, change.new, member, member.phase_since)

    def new_pending(self) -> Pending[Cluster]:
        return _PendingClusters(self.cached, self._claims)

    def publish(self, key: str, record: Cluster | None) -> None:
        if record:
            for event in record.unsaved_events:
                notify(record_event, record, event)
            record.unsaved_events = []
        if known := record or self.get_live(key):
            self._claims.note(known, is_gone=record is None)
        super().publish(key, record)

    def _is_listed(self) -> sa.ColumnElement[bool]:
        return tables.IS_LISTED_CLUSTER


def _stamp_events(cluster: Cluster, request_id: str | None) -> None:
    for event in cluster.unsaved_events:
        event.request_id = request_id
