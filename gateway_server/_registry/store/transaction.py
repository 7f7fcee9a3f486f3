"""What one edit reads and changes. All of it is committed, or none of it."""

from typing import TYPE_CHECKING, Any

from ..._errors import Conflict
from ..._model import SiteState
from ..audit import AuditEntry
from ..database import Work
from .batch import Batch, Pending
from .rows import Change, R

if TYPE_CHECKING:
    from .kind import Kind


class Transaction:
    """One edit's reads and changes. It sees the latest state of every live record."""

    def __init__(self, batch: Batch) -> None:
        self.site: SiteState = batch.site
        """Assign another to change it."""
        self._batch = batch
        self._changes: dict[tuple[Kind[Any], str], Change[Any]] = {}
        self._entries: list[AuditEntry] = []
        self._steps: list[Work[None]] = []

    def records(self, kind: "Kind[R]") -> Pending[R]:
        """Return the kind's live records as they were when this edit began, only to be read."""
        return self._batch.pending[kind]

    def draft(self, kind: "Kind[R]", key: str) -> R | None:
        """Return a copy of a live record, or None. The copy is committed if it comes to differ."""
        if (kind, key) not in self._changes:
            if (old := self.records(kind).get(key)) is None:
                return None
            self._changes[kind, key] = Change(old, kind.copy(old))
        draft: R = self._changes[kind, key].new
        return draft

    def add(self, kind: "Kind[R]", record: R, **columns: object) -> None:
        """Add a record. `columns` are values for its row that are no part of the record."""
        key = kind.rows.key_of(record)
        records = self.records(kind)
        if records.get(key) or key in records.changes or (kind, key) in self._changes:
            raise Conflict(f"The {kind.noun} {key} exists already.")
        self._changes[kind, key] = Change(None, record, columns)

    def revive(self, kind: "Kind[R]", ended: R) -> R:
        """Return a live copy of a record that has ended.

        The commit raises `Conflict` if the record has been changed or deleted since it was read.
        """
        key = kind.rows.key_of(ended)
        if self.records(kind).get(key) or key in self.records(kind).changes:
            raise Conflict(f"The {kind.noun} has changed meanwhile.")
        draft = kind.copy(ended)
        draft.ended_at = None
        self._changes[kind, key] = Change(ended, draft)
        return draft

    def audit(self, entry: AuditEntry) -> None:
        self._entries.append(entry)

    def execute(self, step: Work[None]) -> None:
        """Run SQL once the records have been saved. If it raises, nothing is committed.

        Pass `alone=True` to `Store.write` if the step may take long, or refuse.
        """
        self._steps.append(step)

    def finish(self) -> None:
        """Hand all that has changed to the batch. The store calls this if the edit has returned."""
        batch = self._batch
        for (kind, key), change in self._changes.items():
            if change.old is None or kind.differs(change.old, change.new):
                kind.prepare(change)
                batch.pending[kind].apply(key, change)
                batch.has_changes = True
        if self._entries or self._steps or self.site is not batch.site:
            batch.entries += self._entries
            batch.steps += self._steps
            batch.site, batch.has_changes = self.site, True
