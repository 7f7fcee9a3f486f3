"""API tokens and browser sessions. Only a digest of each secret is stored."""

import contextlib
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa
from cachetools import LRUCache

from .._errors import Conflict, Unavailable
from . import tables
from .audit import AuditEntry, save_entries
from .database import Database

MOST_PER_OWNER = 100
_NOTE_USE_EVERY = 300
_IN_USE = 60

_tokens = tables.tokens


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    digest: str
    is_session: bool
    owner: str
    groups: list[str]
    admin: bool
    note: str
    created_at: float
    expires_at: float
    last_used_at: float | None = None
    origin: dict[str, Any] | None = None


class TokenStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._seen = LRUCache[str, tuple[Token, float]](10_000)

    async def add(self, token: Token, entry: AuditEntry) -> None:
        """An owner's oldest session makes way for a new one, but a token never does."""
        alike = sa.select(_tokens.c.digest).where(
            _tokens.c.owner == token.owner,
            _tokens.c.is_session == token.is_session,
            _tokens.c.expires_at > token.created_at,
        )

        def insert(connection: sa.Connection) -> str | None:
            held = connection.scalars(alike.order_by(_tokens.c.created_at)).all()
            if len(held) >= MOST_PER_OWNER:
                if not token.is_session:
                    raise Conflict(f"{token.owner} has {len(held)} tokens. Revoke one first.")
                connection.execute(_tokens.delete().where(_tokens.c.digest == held[0]))
            connection.execute(_tokens.insert(), asdict(token))
            save_entries(connection, entry)
            return held[0] if len(held) >= MOST_PER_OWNER else None

        if ousted := await self._database.write(insert):
            self._seen.pop(ousted, None)

    async def use(self, digest: str) -> Token | None:
        token, now = await self._find(digest), time.time()
        if token and (token.last_used_at or 0) + _NOTE_USE_EVERY < now < token.expires_at:
            self._seen[digest] = replace(token, last_used_at=now), self._seen[digest][1]
            used = _tokens.update().where(_tokens.c.id == token.id).values(last_used_at=now)
            with contextlib.suppress(Unavailable):
                await self._database.write(lambda connection: connection.execute(used))
        return token

    async def get(self, token_id: str) -> Token | None:
        return next(iter(await self._select(_tokens.c.id == token_id)), None)

    async def of(self, owner: str | None) -> list[Token]:
        """The owner's, or everybody's."""
        return await self._select(sa.true() if owner is None else _tokens.c.owner == owner)

    async def remove(self, token: Token, entry: AuditEntry) -> None:
        def delete(connection: sa.Connection) -> None:
            if connection.execute(_tokens.delete().where(_tokens.c.id == token.id)).rowcount:
                save_entries(connection, entry)

        try:
            await self._database.write(delete)
        finally:
            self._seen.pop(token.digest, None)

    async def forget(self, expired_before: float) -> None:
        statement = _tokens.delete().where(_tokens.c.expires_at < expired_before)
        await self._database.write(lambda connection: connection.execute(statement))

    async def _find(self, digest: str) -> Token | None:
        known, seen_at = self._seen.get(digest, (None, 0))
        if known and not self._database.is_shared:
            return known  # Nobody else can have revoked it.
        try:
            token = next(iter(await self._select(_tokens.c.digest == digest)), None)
        except Unavailable:
            # One that was in use until the database went away stands, so that streams can resume.
            if digest in self._seen and seen_at > self._database.last_success_at - _IN_USE:
                return known
            raise
        self._seen.pop(digest, None)
        if token:
            self._seen[digest] = token, time.time()
        return token

    async def _select(self, condition: sa.ColumnElement[bool]) -> list[Token]:
        query = _tokens.select().where(condition).order_by(_tokens.c.created_at)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [Token(**row._asdict()) for row in rows]
