"""The client of cluster-gateway.

cluster = Gateway().new_cluster()
cluster.scale(2)
client = cluster.get_client()
"""

from ._auth import BasicAuth, GatewayAuth, JupyterHubAuth, KerberosAuth, TokenAuth
from ._errors import (
    ClusterNotFoundError,
    GatewayAuthError,
    GatewayClusterError,
    GatewayConnectionError,
    GatewayError,
    GatewayRequestError,
    GatewayServerError,
    GatewayTimeoutError,
    GatewayWarning,
    JobError,
    JobNotFoundError,
    OverLimitError,
    QuotaError,
    WorkerStartError,
)
from ._gateway.cluster_handle import GatewayCluster
from ._gateway.gateway import Gateway
from ._job_reports import Attempt, JobReport, JobStatus
from ._jobs.job import Job
from ._options import Options
from ._reports import ClusterReport, ClusterStatus, Event, Quota, Reason, Share, WorkerGroup
from ._version import __version__

__all__ = [
    "Attempt",
    "BasicAuth",
    "ClusterNotFoundError",
    "ClusterReport",
    "ClusterStatus",
    "Event",
    "Gateway",
    "GatewayAuth",
    "GatewayAuthError",
    "GatewayCluster",
    "GatewayClusterError",
    "GatewayConnectionError",
    "GatewayError",
    "GatewayRequestError",
    "GatewayServerError",
    "GatewayTimeoutError",
    "GatewayWarning",
    "Job",
    "JobError",
    "JobNotFoundError",
    "JobReport",
    "JobStatus",
    "JupyterHubAuth",
    "KerberosAuth",
    "Options",
    "OverLimitError",
    "Quota",
    "QuotaError",
    "Reason",
    "Share",
    "TokenAuth",
    "WorkerGroup",
    "WorkerStartError",
    "__version__",
]
