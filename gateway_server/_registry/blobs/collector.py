"""Erases the blobs that nothing refers to. Any replica can safely do this at any time."""

import asyncio
import logging
import re

import sqlalchemy as sa

from ..._errors import Unavailable
from .. import tables
from ..head import read_head
from ..storage import COUNTED_SIZE, IS_REFERRED_TO, discard_blobs
from . import rows
from .rows import Blob
from .store import BlobStore

log = logging.getLogger(__name__)

UNUSED_UPLOADS_LAST = 3600

# No backup needs a blob that was never complete. This only lets its writer notice the discard.
_UNFINISHED_LAST = 60
_AT_ONCE = 100
# A search reads the row of every blob, so with many blobs it is made less often.
_REST_PER_BLOB = 0.001
_LONGEST_PAUSE = 60
_BLOB_ID = re.compile(r"[0-9a-f]{32}")
_blobs = tables.blobs.c
_COUNT = sa.select(sa.func.count()).select_from(tables.blobs)


class Collector:
    """A blob is first discarded, so that nothing can refer to it, and erased `delay` later.

    Past `most_delayed` bytes of one owner's discarded blobs, the oldest are erased at once.
    """

    def __init__(self, store: BlobStore, gateway_id: str, delay: float, most_delayed: int) -> None:
        self._store, self._database = store, store.database
        self._gateway_id, self._delay, self._most_delayed = gateway_id, delay, most_delayed

    async def collect(self) -> None:
        """Discard and erase all that is due, and then rest."""
        unused, due = await self._database.read(self._search)
        while unused or due:
            if unused:
                await self._discard(unused)
            if not (await self._erase(due) or unused):
                break
            unused, due = await self._database.read(self._search)
        count = await self._database.read(lambda one: one.execute(_COUNT).scalar_one())
        await asyncio.sleep(min(count * _REST_PER_BLOB, _LONGEST_PAUSE))

    async def discard_strays(self) -> None:
        """Find chunks that have no row, as after the database was restored from a backup."""
        for store in self._store.stores.values():
            # The listing comes first. A row is older than its chunks, so none is taken for a stray.
            found = list(filter(_BLOB_ID.fullmatch, await store.blobs()))
            for start in range(0, len(found), _AT_ONCE):
                await self._discard_unknown(store.name, found[start : start + _AT_ONCE])

    def _search(self, connection: sa.Connection) -> tuple[list[str], list[tuple[str, str]]]:
        now = self._database.now(connection)
        unused = sa.select(_blobs.id).where(
            _blobs.discarded_at.is_(None), _is_expired(now), ~IS_REFERRED_TO
        )
        is_due = _blobs.discarded_at <= now - self._delay
        if self._delay:
            is_due |= self._cannot_wait(now)
        due = sa.select(_blobs.id, _blobs.store).where(is_due, _blobs.store.in_(self._store.stores))
        # In a random order, so that a store that is down holds up no other for good.
        due = due.order_by(sa.func.random()).limit(_AT_ONCE)
        erasable = [(row.id, row.store) for row in connection.execute(due)]
        return list(connection.scalars(unused.limit(_AT_ONCE))), erasable

    def _cannot_wait(self, now: float) -> sa.ColumnElement[bool]:
        with_newer = sa.func.sum(COUNTED_SIZE, type_=sa.BigInteger).over(
            partition_by=_blobs.owner, order_by=(_blobs.discarded_at.desc(), _blobs.id)
        )
        sums = sa.select(_blobs.id, with_newer.label("total"))
        delayed = sums.where(_blobs.discarded_at.is_not(None), _blobs.is_complete).subquery()
        too_many = sa.select(delayed.c.id).where(delayed.c.total > self._most_delayed)
        # A stray has no owner, and may well be complete in another backup.
        is_unfinished = ~_blobs.is_complete & (_blobs.owner != "")
        has_settled = _blobs.discarded_at <= now - _UNFINISHED_LAST
        return _blobs.id.in_(too_many) | (is_unfinished & has_settled)

    async def _discard(self, blobs: list[str]) -> None:
        def discard(connection: sa.Connection) -> None:
            now = self._database.now(connection)
            discard_blobs(connection, now, _blobs.id.in_(blobs), _is_expired(now))

        await self._database.write(discard)

    async def _erase(self, due: list[tuple[str, str]]) -> bool:
        """Return whether any was erased."""
        erased, failures = [], dict[str, Unavailable]()
        for blob, store in due:
            try:
                if store not in failures and await self._store.stores[store].erase(blob):
                    erased.append(blob)
            except Unavailable as error:
                failures[store] = error
        if erased:
            for owner in await self._database.write(lambda one: self._forget(one, erased)):
                log.warning(
                    "%s has deleted more than c.BlobStorage.max_deleted_size, so the oldest of "
                    "that was erased before deletion_delay. Older backups may lack it.",
                    owner,
                )
        for failure in failures.values():
            raise failure
        return bool(erased)

    def _forget(self, connection: sa.Connection, erased: list[str]) -> list[str]:
        """Delete the rows. Return the owners of complete blobs that went before their time."""
        is_early = _blobs.discarded_at > self._database.now(connection) - self._delay
        early = sa.select(_blobs.owner).where(_blobs.id.in_(erased), _blobs.is_complete, is_early)
        owners = list(connection.scalars(early.distinct()))
        connection.execute(tables.blobs.delete().where(_blobs.id.in_(erased)))
        return owners

    async def _discard_unknown(self, store: str, blobs: list[str]) -> None:
        def unknown(connection: sa.Connection) -> set[str]:
            # In a database that has been emptied, every blob would look like a stray.
            read_head(connection, self._database, self._gateway_id)
            known = connection.scalars(sa.select(_blobs.id).where(_blobs.id.in_(blobs)))
            return set(blobs).difference(known)

        def insert(connection: sa.Connection) -> None:
            now = self._database.now(connection)
            strays = unknown(connection)
            rows.insert(
                connection, [Blob(id, "", store, b"", 0, 0, discarded_at=now) for id in strays]
            )

        if await self._database.read(unknown):
            await self._database.write(insert)


def _is_expired(now: float) -> sa.ColumnElement[bool]:
    return _blobs.used_at < now - UNUSED_UPLOADS_LAST
