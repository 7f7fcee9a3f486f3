"""What the gateway does for its callers, whichever API they use."""

from .accounting import Accounting, Usage
from .admission import Admission
from .agent_reports import AgentReport
from .agents import AgentLink, Agents
from .backends import Backends
from .budget_watch import BudgetWatch
from .builders import BuildEnding, Builders
from .builds import BuildAndResult, Builds
from .cluster_requests import CreateRequest, GroupRequest, variables
from .clusters import Changed, Clusters
from .costs import Cost, Costs
from .deliveries import Deliveries
from .drivers import Drivers
from .endings import Ending
from .indexes import Indexes
from .job_admission import JobAdmission
from .job_files import JobFiles
from .job_logs import JobLogs
from .job_outputs import JobOutputs, OutputList
from .job_requests import JobRequest, MapRequest
from .job_retries import JobRetries
from .jobs import Jobs
from .joined_members import Machine
from .joins import Admitted, Joins
from .line import Wait, Waiter, Waiters
from .logs import Logs
from .map_items import Exchange, MapItems
from .member_uploads import MemberUploads
from .notifications import NotificationRules, NotificationSender
from .offers import Offers
from .options_handler import MistakeInOptions
from .origins import Origins, RealLogin
from .overview import Overview, Waste
from .permissions import require_admin
from .reloads import Loaded, Reloads
from .schedule_owners import ScheduleOwners
from .schedules import ChangedSchedule, ScheduleRequest, Schedules
from .sharing import Sharing
from .sizing import Size
from .software_changes import SoftwareChanges
from .software_messages import PlatformFacts
from .software_requests import SoftwareAdmission, SoftwareRequest
from .spares import Spares
from .specs import cluster_spec
from .ticker import Ticker
from .tokens import METRICS_PREFIX, TOKEN_PREFIX, TokenRequest, Tokens, TokenStatus
from .true_use import LARGEST_HISTORY, Dated, Findings, TrueUse
from .user_secrets import Secrets

__all__ = [
    "LARGEST_HISTORY",
    "METRICS_PREFIX",
    "TOKEN_PREFIX",
    "Accounting",
    "Admission",
    "Admitted",
    "AgentLink",
    "AgentReport",
    "Agents",
    "Backends",
    "BudgetWatch",
    "BuildAndResult",
    "BuildEnding",
    "Builders",
    "Builds",
    "Changed",
    "ChangedSchedule",
    "Clusters",
    "Cost",
    "Costs",
    "CreateRequest",
    "Dated",
    "Deliveries",
    "Drivers",
    "Ending",
    "Exchange",
    "Findings",
    "GroupRequest",
    "Indexes",
    "JobAdmission",
    "JobFiles",
    "JobLogs",
    "JobOutputs",
    "JobRequest",
    "JobRetries",
    "Jobs",
    "Joins",
    "Loaded",
    "Logs",
    "Machine",
    "MapItems",
    "MapRequest",
    "MemberUploads",
    "MistakeInOptions",
    "NotificationRules",
    "NotificationSender",
    "Offers",
    "Origins",
    "OutputList",
    "Overview",
    "PlatformFacts",
    "RealLogin",
    "Reloads",
    "ScheduleOwners",
    "ScheduleRequest",
    "Schedules",
    "Secrets",
    "Sharing",
    "Size",
    "SoftwareAdmission",
    "SoftwareChanges",
    "SoftwareRequest",
    "Spares",
    "Ticker",
    "TokenRequest",
    "TokenStatus",
    "Tokens",
    "TrueUse",
    "Usage",
    "Wait",
    "Waiter",
    "Waiters",
    "Waste",
    "cluster_spec",
    "require_admin",
    "variables",
]
