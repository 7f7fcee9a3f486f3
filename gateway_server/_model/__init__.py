"""The typed values that the core works on. Nothing here does I/O."""

from .blueprint import Blueprint, new_dashboard_secret
from .builds import Contents, FinishedBuild, Platform, minor_version, new_build, progress_of
from .claims import Amounts, Claims, claim, is_releasing
from .configured_backend import ENGINE_CLASS, ApiAddress, ConfiguredBackend, Policy
from .damage import DAMAGED_CLUSTER, DAMAGED_JOB, unknown_cluster_spec, unknown_job_spec
from .endpoints import Endpoint
from .events import Event, Level, Reason
from .jobs import (
    DONE,
    WAITS_FOR_ROOM,
    Attempt,
    Job,
    JobLimits,
    JobSpec,
    JobStatus,
    OwnCluster,
    Program,
    ResultFormat,
    ResultOf,
    Retries,
)
from .joining import JoinedHandle, JoinTicket
from .member_software import guest_packages, has_engine_of, has_python_of, joined_packages
from .members import (
    ARRIVED_PHASES,
    LIVE_PHASES,
    STARTING_PHASES,
    MemberRecord,
    Members,
    Phase,
    Presence,
    oldest_first,
)
from .names import MemberId
from .notices import current_notices, memory_advice
from .overflow import allowance, grow, set_target
from .package_lines import checked_packages, without_logins
from .quotas import (
    Allowance,
    Claimant,
    Drain,
    FleetView,
    Quota,
    QuotaRules,
)
from .records import (
    NO_SOFTWARE_STATUS,
    THE_GATEWAY,
    BuildOrder,
    Cluster,
    Group,
    Locate,
    Status,
    statuses_in,
)
from .released_forms import (
    RELEASED_ENGINES,
    RELEASED_PORT_FIELDS,
    cluster_request_form,
    job_request_form,
)
from .roles import MemberRole
from .sharing import Right, Share
from .software import Archive, Packages, Software, SoftwareRules, SoftwareStatus
from .spec import DEFAULT_ENGINE, DEFAULT_GROUP, JOINED, Caps, ClusterSpec, MemberSpec, StoredSpec
from .work import UNTROUBLED, Crash, Loss, Notice, Stall, WorkStatus

__all__ = [
    "ARRIVED_PHASES",
    "DAMAGED_CLUSTER",
    "DAMAGED_JOB",
    "DEFAULT_ENGINE",
    "DEFAULT_GROUP",
    "DONE",
    "ENGINE_CLASS",
    "JOINED",
    "LIVE_PHASES",
    "NO_SOFTWARE_STATUS",
    "RELEASED_ENGINES",
    "RELEASED_PORT_FIELDS",
    "STARTING_PHASES",
    "THE_GATEWAY",
    "UNTROUBLED",
    "WAITS_FOR_ROOM",
    "Allowance",
    "Amounts",
    "ApiAddress",
    "Archive",
    "Attempt",
    "Blueprint",
    "BuildOrder",
    "Caps",
    "Claimant",
    "Claims",
    "Cluster",
    "ClusterSpec",
    "ConfiguredBackend",
    "Contents",
    "Crash",
    "Drain",
    "Endpoint",
    "Event",
    "FinishedBuild",
    "FleetView",
    "Group",
    "Job",
    "JobLimits",
    "JobSpec",
    "JobStatus",
    "JoinTicket",
    "JoinedHandle",
    "Level",
    "Locate",
    "Loss",
    "MemberId",
    "MemberRecord",
    "MemberRole",
    "MemberSpec",
    "Members",
    "Notice",
    "OwnCluster",
    "Packages",
    "Phase",
    "Platform",
    "Policy",
    "Presence",
    "Program",
    "Quota",
    "QuotaRules",
    "Reason",
    "ResultFormat",
    "ResultOf",
    "Retries",
    "Right",
    "Share",
    "Software",
    "SoftwareRules",
    "SoftwareStatus",
    "Stall",
    "Status",
    "StoredSpec",
    "WorkStatus",
    "allowance",
    "checked_packages",
    "claim",
    "cluster_request_form",
    "current_notices",
    "grow",
    "guest_packages",
    "has_engine_of",
    "has_python_of",
    "is_releasing",
    "job_request_form",
    "joined_packages",
    "memory_advice",
    "minor_version",
    "new_build",
    "new_dashboard_secret",
    "oldest_first",
    "progress_of",
    "set_target",
    "statuses_in",
    "unknown_cluster_spec",
    "unknown_job_spec",
    "without_logins",
]
