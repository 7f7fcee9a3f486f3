"""How records become rows, and rows records."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from ..._errors import Conflict
from ..database import reading_rows_of

_KEYS_PER_QUERY = 5000


class Record(Protocol):
    """A dataclass. It is *live* until it has ended, and then changes only if revived."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    revision: int
    """The store adds one at each change."""
    ended_at: float | None


R = TypeVar("R", bound=Record)


@dataclass(slots=True)
class Change(Generic[R]):
    old: R | None
    """None if the record is being added."""
    new: R
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Values for an added row that are no part of the record."""


class Rows(Generic[R]):
    """Reads and writes the records of one table.

    The table has a primary key of one text column, which is also a field of the record, and the
    indexed columns `sequence` and `ended_at`, and `revision`.
    """

    def __init__(self, table: sa.Table) -> None:
        self.table = table
        [self.key] = table.primary_key

    def key_of(self, record: R) -> str:
        key: str = getattr(record, self.key.name)
        return key

    def load(
        self, connection: sa.Connection, query: sa.Select[Any], known: Mapping[str, R] | None = None
    ) -> list[R]:
        """Return the records that `query`, a select on the table, finds.

        `known` has earlier states of some, so that a large record need not be read whole.
        """
        raise NotImplementedError

    def save(
        self, connection: sa.Connection, changes: Collection[Change[R]], sequence: int
    ) -> None:
        """Write the changes, and mark each row with `sequence`."""
        raise NotImplementedError

    def load_keys(self, connection: sa.Connection, keys: Iterable[str]) -> list[R]:
        queries = (self.table.select().where(self.key.in_(lot)) for lot in in_lots(keys))
        return [record for query in queries for record in self.load(connection, query)]


adapter_of: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
"""Making an adapter takes most of the time of opening a registry."""


class FlatRows(Rows[R]):
    """For records of one row each. A field is stored in the column of its name."""

    def __init__(self, table: sa.Table, record_type: type[R]) -> None:
        super().__init__(table)
        self._adapter: TypeAdapter[R] = adapter_of(record_type)
        self._stored = {one.name for one in fields(record_type) if one.name in table.c}
        self._update = table.update().where(self.key == sa.bindparam("this_key"))

    def to_row(self, record: R) -> dict[str, Any]:
        return dict(self._adapter.dump_python(record, include=self._stored, mode="json"))

    def from_row(self, row: dict[str, Any]) -> R:
        return self._adapter.validate_python(row)

    def load(
        self, connection: sa.Connection, query: sa.Select[Any], known: Mapping[str, R] | None = None
    ) -> list[R]:
        with reading_rows_of(self.table):
            return [self.from_row(row._asdict()) for row in connection.execute(query)]

    def save(
        self, connection: sa.Connection, changes: Collection[Change[R]], sequence: int
    ) -> None:
        added, changed = [], []
        for change in changes:
            row = {**self.to_row(change.new), **change.columns, "sequence": sequence}
            if change.old is None:
                added.append(row)
            else:
                if change.old.ended_at is not None:
                    self._require_unchanged(connection, change.old)
                row["this_key"] = row.pop(self.key.name)
                changed.append(row)
        # Updates go first, since one may free a unique name for a record that is added.
        if changed:
            connection.execute(self._update, changed)
        if added:
            connection.execute(self.table.insert(), added)

    def _require_unchanged(self, connection: sa.Connection, record: R) -> None:
        query = sa.select(self.table.c.revision).where(self.key == self.key_of(record))
        if connection.scalar(query) != record.revision:
            raise Conflict("The record has changed meanwhile.")


def in_lots(keys: Iterable[str]) -> Iterator[list[str]]:
    """Split the keys into lists that are short enough for one query."""
    remaining = iter(keys)
    while lot := list(itertools.islice(remaining, _KEYS_PER_QUERY)):
        yield lot
