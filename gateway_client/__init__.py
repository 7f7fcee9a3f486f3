"""The client of cluster-gateway. Start from `Gateway`:

```python
with Gateway().new_cluster() as cluster:
    cluster.scale(2)
    client = cluster.get_client()
```
"""

import importlib
from typing import TYPE_CHECKING

from . import _moved, _version
from ._account_reports import NotificationReport, SecretReport
from ._audit_entries import AuditEntry
from ._auth import BasicAuth, GatewayAuth, JupyterHubAuth, KerberosAuth, TokenAuth
from ._build_reports import BuildReport
from ._cost import Cost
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
    ScheduleNotFoundError,
    WorkerStartError,
)
from ._job_reports import Attempt, ItemCounts, JobReport, JobStatus, Step
from ._join_tickets import JoinTicket
from ._line_reports import Waiter
from ._member_reports import MemberReport
from ._modes import Asynchronous, Blocking
from ._options import Options
from ._reason import Reason
from ._reports import (
    ClusterReport,
    ClusterStatus,
    Event,
    GroupBackend,
    Notice,
    Quota,
    Share,
    WorkerGroup,
)
from ._schedule_reports import ScheduleReport, Tick
from ._use_reports import Budget, UseHistory, UseReport

__all__ = [
    "Asynchronous",
    "Attempt",
    "AuditEntry",
    "BasicAuth",
    "Blocking",
    "Budget",
    "BuildReport",
    "ClusterNotFoundError",
    "ClusterReport",
    "ClusterStatus",
    "Cost",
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
    "GroupBackend",
    "ItemCounts",
    "Job",
    "JobError",
    "JobMap",
    "JobNotFoundError",
    "JobReport",
    "JobStatus",
    "JoinTicket",
    "JupyterHubAuth",
    "KerberosAuth",
    "MemberReport",
    "Notice",
    "NotificationReport",
    "Options",
    "OverLimitError",
    "Quota",
    "QuotaError",
    "Reason",
    "Schedule",
    "ScheduleNotFoundError",
    "ScheduleReport",
    "SecretReport",
    "Share",
    "Step",
    "Tick",
    "TokenAuth",
    "UseHistory",
    "UseReport",
    "Waiter",
    "WorkerGroup",
    "WorkerStartError",
    "__version__",
]

# These load most of the package, which the command does without.
_LOADED_LATE = {
    "Gateway": "._gateway",
    "GatewayCluster": "._gateway",
    "Job": "._jobs.job",
    "JobMap": "._jobs.job_map",
    "Schedule": "._jobs.schedule",
}

if TYPE_CHECKING:
    from ._gateway import Gateway, GatewayCluster
    from ._jobs.job import Job
    from ._jobs.job_map import JobMap
    from ._jobs.schedule import Schedule

    __version__: str
else:
    # Type checkers must not see this function, or they would accept any name from this package.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _version.client_version()
        if name not in _LOADED_LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(
            importlib.import_module(_LOADED_LATE[name], __name__), name
        )
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_moved.register_old_modules()
