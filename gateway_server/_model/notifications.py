"""A **notification** is one message to one destination, about a job or a schedule's tick."""

import secrets
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, TypeAlias

Outcome: TypeAlias = Literal["done", "failed", "stopped"]


@dataclass(frozen=True, slots=True)
class Destination:
    form: Literal["mail", "webhook", "slack", "teams"]
    target: str = field(repr=False)
    """A mail address, or a URL. A webhook's URL is a secret."""
    label: str
    """What may be shown of the target."""


@dataclass(frozen=True, slots=True)
class Topic:
    """What a notification tells of. Without a job, it is a tick for which none could be made."""

    outcome: Outcome
    code: str
    message: str
    job: str | None = None
    title: str | None = None
    schedule: str | None = None
    tick: str | None = None


class NotificationStatus(StrEnum):
    SENDING = "sending"
    SENT = "sent"
    FAILED = "failed"


@dataclass(slots=True)
class Notification:
    key: str
    owner: str
    destination: Destination | None
    """None if it is damaged in the database."""
    topic: Topic
    created_at: float
    status: NotificationStatus = NotificationStatus.SENDING
    tries: int = 0
    problem: str | None = None
    """Why the latest try failed."""
    ended_at: float | None = None
    revision: int = 0


@dataclass(frozen=True, slots=True)
class Subscription:
    """Who is told how a job ends, and of which outcomes."""

    destinations: tuple[Destination, ...] = ()
    outcomes: tuple[Outcome, ...] = ()

    def notifications(self, owner: str, topic: Topic, now: float) -> list[Notification]:
        wanted = self.destinations if topic.outcome in self.outcomes else ()
        return [Notification(secrets.token_hex(16), owner, one, topic, now) for one in wanted]


NO_SUBSCRIPTION = Subscription()
