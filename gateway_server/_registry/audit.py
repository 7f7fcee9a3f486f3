"""The trail of who changed what. An entry is committed together with its change."""

import time
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa

from .._request_id import REQUEST_ID
from . import tables
from .database import Database
from .expiry import delete_in_batches

_audit = tables.audit


@dataclass(frozen=True, slots=True)
class AuditEntry:
    actor: str | None
    """None for the gateway itself."""
    action: str
    message: str
    owner: str | None = None
    cluster: str | None = None
    time: float = field(default_factory=lambda: time.time())
    request_id: str | None = field(default_factory=REQUEST_ID.get)


def save_entries(connection: sa.Connection, *entries: AuditEntry) -> None:
    if entries:
        connection.execute(_audit.insert(), [asdict(entry) for entry in entries])


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, entry: AuditEntry) -> None:
        await self._database.write(lambda connection: save_entries(connection, entry))

    async def page(
        self, user: str | None, cluster: str | None, before: int | None, limit: int
    ) -> dict[int, AuditEntry]:
        """Return entries by their ids, newest first.

        With a `user`, return only what they did and what was done to their things.
        """
        query = _audit.select().order_by(_audit.c.id.desc()).limit(limit)
        if user is not None:
            query = query.where((_audit.c.actor == user) | (_audit.c.owner == user))
        if cluster is not None:
            query = query.where(_audit.c.cluster == cluster)
        if before is not None:
            query = query.where(_audit.c.id < before)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return {(values := row._asdict()).pop("id"): AuditEntry(**values) for row in rows}

    async def forget(self, before: float) -> None:
        await delete_in_batches(self._database, _audit.c.id, _audit.c.time < before, size=500)
