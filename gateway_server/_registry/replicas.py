"""The replicas that share the database, and which of them leads.

A heartbeat renews the replica's row. Rows expire by the database's clock.
"""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._errors import StartupError, Unavailable
from . import tables
from .database import Database, Work
from .head import read_head

log = logging.getLogger(__name__)

HEARTBEAT_PERIOD = 1
HEARTBEAT_TIMEOUT = 6
"""A replica that has sent no heartbeat for this long is gone, and no longer leads."""
LONGEST_VACANCY = HEARTBEAT_TIMEOUT + HEARTBEAT_PERIOD
"""For how long a replica may have been dead when another takes its lead."""

# An older replica whose row has expired cannot start again, but it may only have been paused.
_LONGEST_PAUSE = 60
_replicas = tables.replicas


@dataclass(frozen=True, slots=True)
class ConfigState:
    """How a replica's latest reading of its config went."""

    digests: dict[str, str]
    """Of the settings in force that replicas must share, keyed so that they give away no value."""
    loaded_at: float
    changed: list[str] = field(default_factory=list)
    needs_restart: list[str] = field(default_factory=list)
    sealed_problem: str | None = None
    """Why the latest reading was refused. It is encrypted, since it may quote a password."""
    request: int = 0
    """The number of the latest request to all replicas that this one has followed."""
    requested_by: str | None = None


@dataclass(frozen=True, slots=True)
class Profile:
    """What replicas must know of each other. Versions mix, so a new field needs a default."""

    host: str = ""
    urls: dict[str, str] = field(default_factory=dict)
    """Where each backend's agents find this replica."""
    places: dict[str, str] = field(default_factory=dict)
    """What `MemberBackend.place` says, for each backend that is tied to a host or the like."""
    keys: list[str] = field(default_factory=list)
    """Fingerprints of the encryption keys."""
    schema: int = 1
    """The newest migration that the replica knows. The first release does not say."""
    own_url: str = ""
    """Where other replicas find this one, and no other."""
    config: ConfigState | None = None

    def conflict_with(self, other: "Profile") -> str | None:
        if self.keys[0] not in other.keys or other.keys[0] not in self.keys:
            return (
                f"The replica on {other.host} and this one could not read each other's secrets. "
                "Each needs the other's first key among its c.DaskGateway.db_encrypt_keys."
            )
        for backend, place in self.places.items():
            if other.places.get(backend, place) != place:
                return (
                    f"The backend {backend!r} cannot be spread over replicas in different places. "
                    f"Another has it in {other.places[backend]}, and this one in {place}."
                )
        return None


@dataclass(frozen=True, slots=True)
class _Membership:
    """What a heartbeat has found. `term` is set only if this replica leads."""

    alive: dict[str, Profile]
    term: int | None = None
    conflict: str | None = None


class Replicas:
    def __init__(self, database: Database, gateway_id: str, on_change: Callable[[], None]) -> None:
        self.own_name = secrets.token_hex(6)
        self.alive: dict[str, Profile] = {}
        self.term: int | None = None
        """Set while this replica believes that it leads. Only a transaction knows for sure."""
        self._database, self._gateway_id = database, gateway_id
        self._on_change = on_change
        self._profile = Profile()
        self._term_changed = asyncio.Event()
        self._older_may_return_until = -math.inf

    @property
    def is_alone(self) -> bool:
        return self.alive.keys() <= {self.own_name}

    @property
    def has_older(self) -> bool:
        """Whether a replica may be alive that would not understand all that this one can store."""
        return _has_older(self.alive) or time.monotonic() < self._older_may_return_until

    def urls(self, backend: str) -> list[str]:
        return sorted({p.urls[backend] for p in self.alive.values() if backend in p.urls})

    def others(self) -> dict[str, str]:
        """Return the URLs of the other replicas, by their names."""
        alive = self.alive.items()
        return {name: one.own_url for name, one in alive if one.own_url and name != self.own_name}

    async def join(self, profile: Profile, once_admitted: Work[None], timeout: float) -> None:
        def enter(connection: sa.Connection) -> _Membership:
            membership = self._renew(connection)
            if not membership.conflict:
                once_admitted(connection)
                membership = self._renew(connection)  # The work may have outlasted the row.
            return membership

        self._profile = replace(profile, schema=tables.VERSION)
        # A conflicting replica may have just been killed, so wait until its row would expire.
        deadline = time.monotonic() + HEARTBEAT_TIMEOUT + HEARTBEAT_PERIOD
        while (membership := await self._database.write(enter, timeout)).conflict:
            if time.monotonic() > deadline:
                raise StartupError(membership.conflict)
            await asyncio.sleep(HEARTBEAT_PERIOD)
        self._adopt(membership)

    def check_places(self, places: dict[str, str]) -> None:
        """Raise `StartupError` if this replica would no longer fit with the others."""
        profile = replace(self._profile, places=places)
        for other in self.alive.values():
            if conflict := profile.conflict_with(other):
                raise StartupError(conflict)

    def amend(self, **changes: Any) -> None:
        """Change this replica's profile. The others learn of it at its next heartbeat."""
        self._profile = replace(self._profile, **changes)
        self.alive = self.alive | {self.own_name: self._profile}

    async def heartbeat(self) -> None:
        membership = await self._database.write(self._renew)
        self._adopt(membership)
        if membership.conflict:
            raise Unavailable(membership.conflict)

    async def leave(self) -> None:
        """Delete this replica's row, so that the others need not wait for it to expire."""
        gone = _replicas.delete().where(_replicas.c.name == self.own_name)
        await self._database.write(lambda connection: connection.execute(gone))

    async def term_other_than(self, term: int | None) -> int | None:
        """Wait until `self.term` is no longer `term`, and return it."""
        while self.term == term:
            self._term_changed.clear()
            await self._term_changed.wait()
        return self.term

    def _renew(self, connection: sa.Connection) -> _Membership:
        head = read_head(connection, self._database, self._gateway_id)
        now, is_shared = self._database.now(connection), self._database.is_shared
        # A row that expires later than any could is from before the clock was set back.
        is_current = _replicas.c.expires_at.between(now, now + HEARTBEAT_TIMEOUT + HEARTBEAT_PERIOD)
        # This gateway holds the lock on a SQLite file, so any other row is of one that has ended.
        is_gone = ~is_current if is_shared else sa.true()
        connection.execute(_replicas.delete().where(is_gone | (_replicas.c.name == self.own_name)))
        replicas = {r.name: _profile(r.profile) for r in connection.execute(_replicas.select())}
        for other in replicas.values():
            if conflict := self._profile.conflict_with(other):
                return _Membership(replicas, conflict=conflict)
        row = {
            "name": self.own_name,
            "profile": asdict(self._profile),
            "expires_at": now + HEARTBEAT_TIMEOUT,
        }
        connection.execute(_replicas.insert(), row)
        replicas[self.own_name] = self._profile
        if head.leader in replicas:
            return _Membership(replicas, head.term if head.leader == self.own_name else None)
        connection.execute(tables.head.update(), {"leader": self.own_name, "term": head.term + 1})
        return _Membership(replicas, head.term + 1)

    def _adopt(self, membership: _Membership) -> None:
        if membership.term != self.term:
            if self._database.is_shared:
                log.info("This replica %s", "now leads" if membership.term else "no longer leads")
            self.term = membership.term
            self._term_changed.set()
        if _has_older(self.alive):
            self._older_may_return_until = time.monotonic() + _LONGEST_PAUSE
        alive = dict(membership.alive)
        if self.own_name in alive:  # The profile may have been amended since the heartbeat began.
            alive[self.own_name] = self._profile
        if alive != self.alive:
            self.alive = alive
            self._on_change()


def _has_older(replicas: dict[str, Profile]) -> bool:
    return any(profile.schema < tables.VERSION for profile in replicas.values())


_profile = TypeAdapter(Profile).validate_python
