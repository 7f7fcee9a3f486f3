"""The client of cluster-gateway. Start from `Gateway`:

```python
with Gateway().new_cluster() as cluster:
    cluster.scale(2)
    client = cluster.get_client()
```
"""

from . import _moved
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
from ._gateway import Gateway, GatewayCluster
from ._job_reports import Attempt, JobReport, JobStatus
from ._jobs.job import Job
from ._modes import Asynchronous, Blocking
from ._options import Options
from ._reason import Reason
from ._reports import ClusterReport, ClusterStatus, Event, Quota, Share, WorkerGroup
from ._version import __version__

__all__ = [
    "Asynchronous",
    "Attempt",
    "BasicAuth",
    "Blocking",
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

_moved.register_old_modules()
