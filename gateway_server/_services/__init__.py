"""What the gateway does for its callers, whichever API they use."""

from .accounting import Accounting, Usage
from .admission import Admission
from .agent_reports import AgentReport
from .agents import AgentLink, Agents
from .backends import Backends
from .cluster_requests import CreateRequest, GroupRequest, variables
from .clusters import Changed, Clusters
from .drivers import Drivers, Ending
from .job_files import JobFiles
from .job_logs import JobLogs
from .job_requests import JobRequest
from .jobs import Jobs
from .logs import Logs
from .origins import Origins, RealLogin
from .permissions import require_admin
from .sharing import Sharing
from .sizing import Size
from .specs import cluster_spec
from .tokens import TOKEN_PREFIX, TokenRequest, Tokens, TokenStatus

__all__ = [
    "TOKEN_PREFIX",
    "Accounting",
    "Admission",
    "AgentLink",
    "AgentReport",
    "Agents",
    "Backends",
    "Changed",
    "Clusters",
    "CreateRequest",
    "Drivers",
    "Ending",
    "GroupRequest",
    "JobFiles",
    "JobLogs",
    "JobRequest",
    "Jobs",
    "Logs",
    "Origins",
    "RealLogin",
    "Sharing",
    "Size",
    "TokenRequest",
    "TokenStatus",
    "Tokens",
    "Usage",
    "cluster_spec",
    "require_admin",
    "variables",
]
