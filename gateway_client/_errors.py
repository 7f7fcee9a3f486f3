from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._reports import Reason


class GatewayWarning(UserWarning):
    """The gateway did something other than what was asked, or versions differ."""


class GatewayError(Exception):
    """The base of all errors that this client raises."""


class GatewayRequestError(GatewayError, ValueError):
    """A value was refused, by the gateway or before it was sent."""


class ClusterNotFoundError(GatewayRequestError):
    """There is no cluster of that name."""


class JobNotFoundError(GatewayRequestError):
    """There is no job of that id."""


class GatewayAuthError(GatewayError):
    """The credentials were refused, or do not permit this."""


class LoginThrottled(GatewayAuthError):
    """Too many logins from this address have failed, perhaps somebody else's."""


class OverLimitError(GatewayRequestError):
    """You have as many connections or transfers under way as the gateway allows one user."""


class QuotaError(GatewayError):
    """A new cluster or job does not fit a quota, or its backend is being drained."""


class GatewayServerError(GatewayError):
    """The gateway failed, or stayed unavailable for as long as the client retried."""


class GatewayConnectionError(GatewayError, ConnectionError):
    """The gateway could not be reached."""


class GatewayTimeoutError(GatewayError, TimeoutError):
    """A cluster or its workers were not ready in time, or a job had not ended."""


class GatewayClusterError(GatewayError):
    """A cluster failed or has stopped. `reason` has the code, exit status and log tail."""

    def __init__(
        self, message: str, cluster_name: str | None = None, reason: Reason | None = None
    ) -> None:
        super().__init__(message)
        self.cluster_name = cluster_name
        self.reason = reason


class WorkerStartError(GatewayClusterError):
    """Workers keep failing to start. The cluster lives, and the gateway goes on trying."""


class JobError(GatewayError):
    """A job failed or was stopped, and `reason` says why. Or it cannot be deleted yet."""

    def __init__(
        self, message: str, job_id: str | None = None, reason: Reason | None = None
    ) -> None:
        super().__init__(message)
        self.job_id = job_id
        self.reason = reason
