"""The one task that changes the caches: it catches up with the database, and commits edits.

Writers of all replicas take turns, and each catches up before it edits. So an edit always sees the
latest state of every record, and needs no retry. Edits that queue up are committed together.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from ..._errors import DamagedPage, NoRoom, StorageUnavailable, Unavailable
from ..._model import SiteState
from ..._request_id import REQUEST_ID
from ..._tasks import is_cancelled
from .. import tables
from ..audit import save_entries
from ..database import Database, Result
from ..head import read_head, site_columns, site_in
from .batch import Batch
from .catch_up import compare_all, load_since
from .transaction import Transaction

if TYPE_CHECKING:
    from .kind import Kind

log = logging.getLogger(__name__)

_LARGEST_BATCH = 256
_COMPARE_ALL_EVERY = 60
_LONGEST_WRITE_ALONE = 120
# After one of these nothing has been committed, and the database still takes other edits.
_PARTIAL_OUTAGES = DamagedPage, NoRoom, StorageUnavailable
_LEAD_LOST = "Another replica has taken the lead."
_UPDATE_HEAD = tables.head.update()


@dataclass(slots=True)
class _Request:
    edit: Callable[[Transaction], Any] | None
    """None if the caller only wants memory to catch up."""
    term: int | None = None
    request_id: str | None = field(default_factory=REQUEST_ID.get)
    done: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    result: Any = None
    error: Exception | None = None

    def apply(self, batch: Batch) -> None:
        self.result = self.error = None
        if self.edit is None:
            return
        # Events and audit entries name the HTTP request that caused them.
        token = REQUEST_ID.set(self.request_id)
        try:
            if self.term not in (None, batch.term):
                raise Unavailable(_LEAD_LOST)
            self.result = self.edit(transaction := Transaction(batch))
        except Exception as error:
            self.error = error
        else:
            transaction.finish()
        finally:
            REQUEST_ID.reset(token)

    def finish(self, error: Exception | None = None) -> None:
        if self.done.done():
            return
        if error := error or self.error:
            self.done.set_exception(error)
        else:
            self.done.set_result(self.result)


class Store:
    def __init__(self, database: Database, gateway_id: str) -> None:
        self.database = database
        self.site = SiteState()
        self.has_failed = False
        """Whether the latest attempt to save something failed."""
        self._gateway_id = gateway_id
        self._kinds: list[Kind[Any]] = []
        self._sequence = self._term = 0
        self._compared_at: float | None = None
        """None while memory is in doubt: a commit whose answer was lost may have happened."""
        self._queue: list[_Request] = []
        self._queue_alone: list[_Request] = []
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def register(self, kind: "Kind[Any]") -> None:
        """Every kind registers itself, and must do so before the store is first used."""
        self._kinds.append(kind)

    async def write(
        self, edit: Callable[[Transaction], Result], term: int | None = None, *, alone: bool = False
    ) -> Result:
        """Call `edit`, commit what it has changed, and return its result.

        `edit` may be called twice, so it must change nothing but its transaction. If it raises,
        nothing is committed. With a `term`, this raises `Unavailable` once another replica has
        taken the lead. With `alone`, the edit shares its commit with no other, and may take long.
        """
        queue = self._queue_alone if alone else self._queue
        result: Result = await self._enqueue(queue, _Request(edit, term))
        return result

    async def catch_up(self) -> None:
        """Afterwards, memory has all that any replica committed before the call."""
        if self._may_be_behind:
            await self._enqueue(self._queue, _Request(None))

    async def require_lead(self, term: int) -> None:
        """Catch up, and raise `Unavailable` if another replica has taken the lead."""
        await self.catch_up()
        if term != self._term:
            raise Unavailable(_LEAD_LOST)

    async def close(self) -> None:
        self._is_closed = True
        if self._task:
            await asyncio.wait([self._task])

    @property
    def _may_be_behind(self) -> bool:
        return self.database.is_shared or self._compared_at is None

    def _enqueue(self, queue: list[_Request], request: _Request) -> asyncio.Future[Any]:
        if self._is_closed:
            raise Unavailable("The gateway is shutting down.")
        queue.append(request)
        # In the caller's task, a cancellation after the commit would leave memory behind.
        self._task = self._task or asyncio.create_task(self._work(), name="write the registry")
        return request.done

    async def _work(self) -> None:
        REQUEST_ID.set(None)  # The task has inherited that of whoever happened to come first.
        try:
            while self._queue or self._queue_alone:
                # The queues take turns, so that many slow edits do not hold up the quick ones.
                if requests := _take(self._queue, _LARGEST_BATCH):
                    await self._serve(requests)
                if requests := _take(self._queue_alone, 1):
                    await self._serve(requests, _LONGEST_WRITE_ALONE)
        except (Exception, asyncio.CancelledError):
            if not is_cancelled():
                log.exception("Could not bring memory in line with the database")
            self._give_up(requests, "The gateway had an internal error; its log has more.")
        self._task = None

    def _give_up(self, requests: list[_Request], why: str) -> None:
        self._compared_at = None
        # Those in the queues fail too, or each would wait out a timeout of its own.
        for request in requests + self._queue + self._queue_alone:
            request.finish(Unavailable(why))
        self._queue.clear()
        self._queue_alone.clear()

    async def _serve(self, requests: list[_Request], timeout: float | None = None) -> None:
        try:
            batch = await self._commit(requests, timeout)
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, _PARTIAL_OUTAGES):
                self._give_up(requests, str(error))
            elif len(requests) == 1:
                requests[0].finish(error)
            else:  # One edit is at fault, and the others must not suffer for it.
                for request in requests:
                    await self._serve([request])
        else:
            self._sequence, self._term = batch.sequence, batch.term
            self.site = batch.site
            for kind, pending in batch.pending.items():
                for key, record in pending.newer.items():
                    kind.publish(key, record)
            for request in requests:
                request.finish()

    async def _commit(self, requests: list[_Request], timeout: float | None) -> Batch:
        def edited(batch: Batch) -> Batch:
            for request in requests:
                request.apply(batch)
            return batch

        if self.database.is_shared and any(request.edit for request in requests):
            batch = await self.database.write(
                lambda connection: self._save(connection, edited(self._caught_up(connection))),
                timeout,
            )
        else:
            batch = Batch(self._kinds, self._sequence, self._term, self.site)
            if self._may_be_behind:
                batch = await self.database.read(self._caught_up)
            if edited(batch).has_changes:
                await self.database.write(lambda connection: self._save(connection, batch), timeout)
        if batch.has_changes:
            self.has_failed = False
        self._compared_at = batch.compared_at or self._compared_at
        return batch

    def _save(self, connection: sa.Connection, batch: Batch) -> Batch:
        if batch.has_changes:
            self.has_failed = True  # It counts as failed until it has been committed.
            batch.sequence += 1
            site = {} if batch.site is batch.stored_site else site_columns(batch.site)
            connection.execute(_UPDATE_HEAD, {"sequence": batch.sequence, **site})
            save_entries(connection, *batch.entries)
            for kind, pending in batch.pending.items():
                if pending.changes:
                    kind.rows.save(connection, pending.changes.values(), batch.sequence)
            for step in batch.steps:
                step(connection)
            self.database.announce(connection)
        return batch

    def _caught_up(self, connection: sa.Connection) -> Batch:
        head = read_head(connection, self.database, self._gateway_id)
        batch, now = Batch(self._kinds, head.sequence, head.term, site_in(head)), time.monotonic()
        # Sequence numbers say nothing of a database that was set back, or edited by hand.
        is_due = self._compared_at is None or now > self._compared_at + _COMPARE_ALL_EVERY
        if is_due or head.sequence < self._sequence:
            compare_all(connection, batch)
            batch.compared_at = now
        elif head.sequence > self._sequence:
            load_since(connection, batch, self._sequence)
        return batch


def _take(queue: list[_Request], count: int) -> list[_Request]:
    """Take the first requests off the queue, and return those whose callers still wait."""
    taken = queue[:count]
    del queue[:count]
    return [request for request in taken if not request.done.cancelled()]
