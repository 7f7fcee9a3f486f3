"""A **warm pool** keeps **spares**: processes that have the engine loaded, and no cluster yet."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..backends import Member, Resources, Role, Settings
from ..models import User
from .timetable import Timetable

_MINUTE = 60


@dataclass(frozen=True, slots=True)
class WarmPool:
    name: str
    sizes: Mapping[Role, int]
    options: Mapping[str, Any]
    user: User
    """Its spares are like the members that this user would get with those options."""
    during: Timetable | None = None

    def size(self, role: Role, now: float) -> int:
        """Return how many spares it wants now."""
        minute = now // _MINUTE * _MINUTE
        is_on = self.during is None or self.during.next_after(minute - 1) == minute
        return self.sizes[role] if is_on else 0


@dataclass(slots=True)
class Spare:
    key: str
    backend: str
    pool: str
    role: Role
    likeness: str
    """It can become only a member that has the same."""
    resources: Resources
    settings: Settings = field(repr=False)
    secret_digest: str = field(repr=False)
    created_at: float
    is_launched: bool = False
    is_dismissed: bool = False
    instance: str | None = None
    """The process that first showed the secret."""
    link: str | None = None
    """`replica/number` of its connection. It counts while that replica lives."""
    cluster: str | None = None
    member: str | None = None
    """This and `cluster` say who has claimed it."""
    ended_at: float | None = None
    revision: int = 0

    @property
    def is_free(self) -> bool:
        return self.member is None and not self.is_dismissed

    def is_ready(self, replicas: Mapping[str, object]) -> bool:
        is_linked = (self.link or "").partition("/")[0] in replicas
        return self.is_free and self.is_launched and is_linked

    def reference(self) -> Member:
        """Return the spare as its backend knows it: a worker whose scheduler is elsewhere."""
        return Member(self.key, Role.WORKER, "", settings=self.settings, is_guest=True)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
