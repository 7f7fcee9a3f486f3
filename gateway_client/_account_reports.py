"""What the gateway says about secrets and notifications."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ._reports import from_json, local_time


@dataclass(frozen=True, slots=True, kw_only=True)
class SecretReport:
    """All that can be read of a secret.

    Attributes:
        name: `NAME` or, for a group's secret, `GROUP/NAME`.
        set_at: When it got its present value, in local time.
        set_by: Who gave it that.
    """

    name: str
    set_at: datetime
    set_by: str


@dataclass(frozen=True, slots=True, kw_only=True)
class NotificationReport:
    """One mail or webhook about a job, or about a tick that could not submit one.

    Attributes:
        id: The webhook's `webhook-id`.
        destination: The mail address, or the webhook's host.
        job: The job's id, if there is a job.
        schedule: The name of the schedule, if there is one.
        outcome: How the job ended: `done`, `failed` or `stopped`.
        status: `sending`, `sent`, or `failed` once the gateway has given up.
        tries: How often it was tried.
        problem: Why the latest try failed, if it did.
        created_at: When the job ended, in local time.
    """

    id: str
    destination: str
    job: str | None
    schedule: str | None
    outcome: str
    status: str
    tries: int
    problem: str | None
    created_at: datetime


def parse_secret(raw: Mapping[str, Any]) -> SecretReport:
    return from_json(SecretReport, raw, set_at=local_time(raw["set_at"]))


def parse_notification(raw: Mapping[str, Any]) -> NotificationReport:
    return from_json(NotificationReport, raw, created_at=local_time(raw["created_at"]))
