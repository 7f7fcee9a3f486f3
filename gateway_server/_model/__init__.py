"""The typed values that the core works on. Nothing here does I/O."""

from .blueprint import Blueprint, new_dashboard_secret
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
from .members import (
    JOINED_PHASES,
    LIVE_PHASES,
    STARTING_PHASES,
    MemberRecord,
    Members,
    Phase,
    Presence,
    oldest_first,
)
from .names import MemberId
from .quotas import (
    Allowance,
    Amounts,
    Claimant,
    Claims,
    Drain,
    FleetView,
    Quota,
    QuotaRules,
    claim,
    is_releasing,
)
from .records import THE_GATEWAY, Cluster, Group, Status, statuses_in
from .released_forms import (
    RELEASED_ENGINES,
    RELEASED_PORT_FIELDS,
    cluster_request_form,
    job_request_form,
)
from .roles import MemberRole
from .sharing import Right, Share
from .spec import DEFAULT_ENGINE, DEFAULT_GROUP, ClusterSpec, MemberSpec, StoredSpec

__all__ = [
    "DAMAGED_CLUSTER",
    "DAMAGED_JOB",
    "DEFAULT_ENGINE",
    "DEFAULT_GROUP",
    "DONE",
    "ENGINE_CLASS",
    "JOINED_PHASES",
    "LIVE_PHASES",
    "RELEASED_ENGINES",
    "RELEASED_PORT_FIELDS",
    "STARTING_PHASES",
    "THE_GATEWAY",
    "WAITS_FOR_ROOM",
    "Allowance",
    "Amounts",
    "ApiAddress",
    "Attempt",
    "Blueprint",
    "Claimant",
    "Claims",
    "Cluster",
    "ClusterSpec",
    "ConfiguredBackend",
    "Drain",
    "Endpoint",
    "Event",
    "FleetView",
    "Group",
    "Job",
    "JobLimits",
    "JobSpec",
    "JobStatus",
    "Level",
    "MemberId",
    "MemberRecord",
    "MemberRole",
    "MemberSpec",
    "Members",
    "OwnCluster",
    "Phase",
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
    "Status",
    "StoredSpec",
    "claim",
    "cluster_request_form",
    "is_releasing",
    "job_request_form",
    "new_dashboard_secret",
    "oldest_first",
    "statuses_in",
    "unknown_cluster_spec",
    "unknown_job_spec",
]
