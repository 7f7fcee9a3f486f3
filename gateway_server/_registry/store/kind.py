"""Reading, changing and waiting for the records of one kind."""

import contextlib
import copy
from collections.abc import Callable, Mapping
from typing import Any, Generic

import sqlalchemy as sa

from ..._errors import NotFound, Refusal
from ..._text import shown
from ..database import Result
from .batch import Pending
from .cache import Cache
from .rows import Change, R, Rows
from .store import Store
from .transaction import Transaction


class Kind(Generic[R]):
    """Live records are read from memory, and those that have ended from the database.

    A record that a read returns is shared. Change it only through `update` or a `Transaction`.
    """

    def __init__(self, store: Store, noun: str, rows: Rows[R]) -> None:
        self.noun, self.rows = noun, rows
        self._store, self._database = store, store.database
        self._cache = Cache[R]()
        self._by_name: dict[tuple[str, str], R] = {}
        store.register(self)

    # Reading

    @property
    def cached(self) -> Mapping[str, R]:
        """The live records, by key. Other replicas' latest commits may be missing."""
        return self._cache.records

    def get_live(self, key: str) -> R | None:
        return self._cache.records.get(key)

    async def find_live(self, key: str, condition: Callable[[R], object]) -> R | None:
        """Return the live record if it meets `condition`.

        The database is asked only before saying no, so a yes comes even while it is away.
        """
        if not ((record := self.get_live(key)) and condition(record)):
            await self._store.catch_up()
        return record if (record := self.get_live(key)) and condition(record) else None

    async def find(self, key: str) -> R | None:
        return self.get_live(key) or await self._first(self._select(self.rows.key == key))

    async def get(self, key: str) -> R:
        if (record := await self.find(key)) is None:
            raise self.missing(key)
        return record

    async def latest(self, key: str, term: int) -> R | None:
        """Return the live record as it was last committed. `Store.write` explains `term`."""
        await self._store.require_lead(term)
        return self.get_live(key)

    # Changing

    async def update(
        self, key: str, edit: Callable[[R], Result], term: int | None = None
    ) -> Result:
        """Let `edit` change a copy of the record, commit what differs, and return its result.

        If the record has ended, `edit` still gets a copy, which is then thrown away.
        `Store.write` explains `term`.
        """
        return await self._update(key, lambda draft, _: edit(draft), term)

    # Watching

    async def wait_for(
        self, key: str, condition: Callable[[R], object], timeout: float | None = None
    ) -> R:
        """Return the record once `condition` holds, it has ended, or `timeout` has passed.

        The waiting itself asks nothing of the database.
        """
        if record := await self._cache.wait_for(key, condition, timeout):
            return record
        if (record := await self.get(key)).ended_at is not None:
            return record
        await self._store.catch_up()  # The record is so new that memory lacks it.
        return await self._cache.wait_for(key, condition, timeout) or await self.get(key)

    def listening(self, listener: Callable[[str], None]) -> contextlib.AbstractContextManager[None]:
        """Call `listener` with a record's key after each change to it, and at `notify_all`."""
        return self._cache.listening(listener)

    def notify_all(self) -> None:
        self._cache.notify_all()

    # What the store calls, and a kind may override

    def missing(self, key: str) -> Refusal:
        return NotFound(f"There is no {self.noun} {shown(key)}.")

    def own_name(self, record: R) -> tuple[str, str] | None:
        """Return the record's owner and the unique name that they gave it, if it holds one."""
        return None

    def copy(self, record: R) -> R:
        """Return a draft. A kind whose fields can change in place must copy those too."""
        return copy.copy(record)

    def differs(self, old: R, new: R) -> bool:
        return new != old

    def prepare(self, change: Change[R]) -> None:
        """Complete a change that is going to be saved."""
        if change.old:
            change.new.revision += 1

    def new_pending(self) -> Pending[R]:
        return Pending(self._cache.records)

    def publish(self, key: str, record: R | None) -> None:
        """Take in a committed record. None stands for one that the database no longer has."""
        old = self.get_live(key)
        # Another record may have been published with the name that this one is giving up.
        if old and (name := self.own_name(old)) and self._by_name.get(name) is old:
            del self._by_name[name]
        if record and record.ended_at is None and (name := self.own_name(record)):
            self._by_name[name] = record
        self._cache.publish(key, record)

    async def _live_by_name(self, owner: str, name: str) -> R | None:
        await self._store.catch_up()
        return self._by_name.get((owner, name))

    async def _update(
        self,
        key: str,
        edit: Callable[[R, Transaction | None], Result],
        term: int | None,
    ) -> Result:
        """`edit` gets no transaction if the record has ended."""

        def apply(transaction: Transaction) -> list[Result]:
            draft = transaction.draft(self, key)
            return [edit(draft, transaction)] if draft else []

        results = await self._store.write(apply, term)
        return results[0] if results else edit(self.copy(await self.get(key)), None)

    def _select(self, *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
        return self.rows.table.select().where(*conditions)

    async def _first(self, query: sa.Select[Any]) -> R | None:
        return next(iter(await self._load(query.limit(1))), None)

    async def _load(self, query: sa.Select[Any]) -> list[R]:
        return await self._database.read(lambda connection: self.rows.load(connection, query))
