from datetime import datetime
from typing import Literal

from ..._model import NotificationStatus, Outcome
from .common import Cursor, PageSize, Reply, Request


class NotificationsQuery(Request):
    scope: Literal["mine", "all"] = "mine"
    owner: str | None = None
    """For admins: whose notifications."""
    limit: PageSize = 100
    cursor: Cursor | None = None


class NotificationReport(Reply):
    id: str
    """A webhook carries it as `webhook-id`."""
    owner: str
    destination: str
    """A mail address, or a webhook's host."""
    job: str | None
    schedule: str | None
    outcome: Outcome
    status: NotificationStatus
    tries: int
    problem: str | None
    """Why the latest try failed."""
    created_at: datetime


class NotificationPage(Reply):
    items: list[NotificationReport]
    next: str | None


class SigningKey(Reply):
    key: str
