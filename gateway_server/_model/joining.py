"""Workers that users join to a cluster from their own machines."""

from dataclasses import asdict, dataclass, replace

from ..models import User
from .members import MemberRecord


@dataclass(frozen=True, slots=True)
class JoinTicket:
    """Lets its holder add workers to one cluster."""

    id: str
    secret_hash: str
    maker: str
    maker_groups: tuple[str, ...]
    created_at: float
    expires_at: float
    workers: int
    """How many it admits in all."""
    used: int = 0
    revoked: str | None = None
    """Why it was revoked, as a sentence."""

    @property
    def made_by(self) -> User:
        return User(self.maker, self.maker_groups)

    def is_open(self, now: float) -> bool:
        return not self.revoked and now < self.expires_at and self.used < self.workers


@dataclass(frozen=True, slots=True)
class JoinedHandle:
    """What a joined worker's record holds in place of a backend's handle."""

    ticket: str
    attempt: str | None = None
    """That of the machine's request. A successor has none."""
    successor: str | None = None
    exit_status: int | None = None

    @classmethod
    def of(cls, worker: MemberRecord) -> "JoinedHandle":
        return cls(**(worker.handle or {"ticket": ""}))

    def on(self, worker: MemberRecord) -> MemberRecord:
        return replace(worker, handle=asdict(self))
