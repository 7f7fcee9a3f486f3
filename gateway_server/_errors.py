"""Errors that are meant to be read: by the admin at start, or by a user in a reply."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import ClassVar


class StartupError(Exception):
    """The gateway will not start. The message says what to change."""


class WrongKey(StartupError):
    """None of the keys opens the database."""


class Refusal(Exception):
    """A request that is turned down, with a sentence for whoever sent it."""

    status: ClassVar[int] = 400
    code: ClassVar[str] = "bad_request"
    headers: Mapping[str, str] = MappingProxyType({})


class Unauthenticated(Refusal):
    status, code = 401, "unauthenticated"


class Forbidden(Refusal):
    status, code = 403, "forbidden"


class NotFound(Refusal):
    status, code = 404, "not_found"


class NoJob(Refusal):
    status, code = 404, "no_job"


class NoSchedule(Refusal):
    status, code = 404, "no_schedule"


class NoSecret(Refusal):
    status, code = 404, "no_secret"


class NoOutput(Refusal):
    """The job has no such output or item."""

    status, code = 404, "no_output"


class NoBuild(Refusal):
    status, code = 404, "no_build"


class TooSlow(Refusal):
    status, code = 408, "request_timeout"


class Conflict(Refusal):
    status, code = 409, "conflict"


class JobConflict(Refusal):
    status, code = 409, "job_conflict"


class ScheduleConflict(Refusal):
    status, code = 409, "schedule_conflict"


class BuildConflict(Refusal):
    status, code = 409, "build_conflict"


class OverQuota(Refusal):
    status, code = 409, "over_quota"


class Damaged(Refusal):
    status, code = 409, "damaged"


class NoUpload(Refusal):
    """The upload is unknown or unfinished. Its sender can begin it again."""

    status, code = 409, "no_upload"


class OlderReplica(Refusal):
    """The feature has to wait until all replicas have been upgraded."""

    status, code = 409, "older_replica"


class OtherUser(Refusal):
    """The request was meant for another user than the one who is logged in."""

    status, code = 409, "other_user"


class Gone(Refusal):
    status, code = 410, "gone"


class TooLarge(Refusal):
    status, code = 413, "too_large"


class Invalid(Refusal):
    status, code = 422, "invalid"


class Throttled(Refusal):
    status, code = 429, "throttled"

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(retry_after)}


class UploadBusy(Throttled):
    """Another request is sending the same content."""

    code = "upload_busy"


class BadGateway(Refusal):
    status, code = 502, "bad_gateway"


class Unavailable(Refusal):
    status, code = 503, "unavailable"


class DamagedPage(Unavailable):
    """A part of the database cannot be read. What does not need that part still works."""


class StorageUnavailable(Unavailable):
    """The store of blobs cannot be used. What needs no blob still works."""

    code = "storage_unavailable"


class NoRoom(Unavailable):
    """The database's disk is full. What takes no more room still works."""
