"""The state that edits see while they are being committed together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic

from ..._model import SiteState
from ..audit import AuditEntry
from ..database import Work
from .rows import Change, R

if TYPE_CHECKING:
    from .kind import Kind


class Pending(Generic[R]):
    """The live records of one kind as a batch has them: the cache, with what is newer on top."""

    def __init__(self, cached: Mapping[str, R]) -> None:
        self.newer: dict[str, R | None] = {}
        """What other replicas have committed, and what this batch has changed."""
        self.changes: dict[str, Change[R]] = {}
        """What this batch must save."""
        self._cached = cached

    def get(self, key: str) -> R | None:
        record = self.newer.get(key, self._cached.get(key))
        return record if record and record.ended_at is None else None

    def values(self) -> Iterator[R]:
        return filter(None, map(self.get, {**self._cached, **self.newer}))

    def count(self) -> int:
        replaced = sum(key in self._cached for key in self.newer)
        still_live = sum(self.get(key) is not None for key in self.newer)
        return len(self._cached) - replaced + still_live

    def put(self, key: str, record: R | None) -> None:
        """None stands for a record that the database no longer has."""
        self.newer[key] = record

    def apply(self, key: str, change: Change[R]) -> None:
        self.put(key, change.new)
        self.changes.setdefault(key, change).new = change.new


class Batch:
    """The database as one SQL transaction finds it, and what its edits have changed so far."""

    def __init__(
        self, kinds: Iterable["Kind[Any]"], sequence: int, term: int, site: SiteState
    ) -> None:
        self.sequence, self.term, self.site = sequence, term, site
        self.stored_site = site
        self.pending = {kind: kind.new_pending() for kind in kinds}
        self.entries: list[AuditEntry] = []
        self.steps: list[Work[None]] = []
        self.has_changes = False
        self.compared_at: float | None = None
        """Set if memory has been compared with all live rows for this batch."""
