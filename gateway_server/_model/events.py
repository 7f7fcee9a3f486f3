"""What happened to a cluster, and why something ended."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer, model_validator

from .names import MemberId


class _AboutMember:
    """Stores `member` as a bare name, which the first release can read, and its id beside it."""

    __slots__ = ()

    @model_serializer(mode="wrap")
    def _store(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        stored: dict[str, Any] = serialize(self)
        member = stored["member"]
        return stored | {"member": member and member["name"], "member_id": member}

    @model_validator(mode="before")
    @classmethod
    def _load(cls, stored: Any) -> Any:
        if isinstance(stored, dict) and isinstance(name := stored.get("member"), str):
            return stored | {"member": stored.get("member_id") or MemberId.from_first_release(name)}
        return stored


class Level(StrEnum):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Reason(_AboutMember):
    """Why a member, a cluster or a job ended: a code for programs, and a message for people."""

    code: str
    message: str
    failure: bool = False
    member: MemberId | None = None
    """The member whose log explains it."""
    exit_status: int | None = None


@dataclass(slots=True)
class Event(_AboutMember):
    """A line of a cluster's history."""

    sequence: int
    time: float
    level: Level
    code: str
    message: str
    member: MemberId | None
    actor: str | None = None
    """Who asked for it. An event with an actor goes into the audit trail too."""
    request_id: str | None = None
