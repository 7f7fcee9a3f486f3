"""The client's exceptions and its warning."""

from ._reason import Reason


class GatewayWarning(UserWarning):
    """The gateway did not do quite what you asked, or your versions differ from a cluster's."""


class GatewayError(Exception):
    """The base of all errors that this client raises."""

    # For a refusal by the gateway: the reply's HTTP status, and the code in its body.
    _status: int | None = None
    _code: str | None = None
    # The request's field that the gateway is too old to know.
    _unknown_field: str | None = None


class GatewayRequestError(GatewayError, ValueError):
    """The gateway refused a value, or this client did before sending it."""


class ClusterNotFoundError(GatewayRequestError):
    """There is no cluster of that name, or the cluster has no such scheduler or worker."""


class JobNotFoundError(GatewayRequestError):
    """There is no job of that id."""


class ScheduleNotFoundError(GatewayRequestError):
    """There is no schedule of that name."""


class GatewayAuthError(GatewayError):
    """The gateway refused your credentials, or they do not permit what you asked for."""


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
    """A cluster failed or has stopped, or its state does not allow what you asked for.

    Attributes:
        cluster_name: The cluster's name, if it is known.
        reason: Why the cluster ended, with the exit status and the last output, if it is known.
    """

    def __init__(
        self, message: str, cluster_name: str | None = None, reason: Reason | None = None
    ) -> None:
        super().__init__(message)
        self.cluster_name = cluster_name
        self.reason = reason


class WorkerStartError(GatewayClusterError):
    """Workers keep failing to start, and `reason` says why the latest did.

    The cluster is still running, and the gateway goes on trying.
    """


class JobError(GatewayError):
    """A job failed or was stopped, so it has no result. Or it cannot be deleted or retried.

    Attributes:
        job_id: The id of the job that failed or was stopped.
        reason: Why that job ended, with the program's last output.
    """

    def __init__(
        self, message: str, job_id: str | None = None, reason: Reason | None = None
    ) -> None:
        super().__init__(message)
        self.job_id = job_id
        self.reason = reason
