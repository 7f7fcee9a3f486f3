"""All that handlers may use."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._engines import Engines
from .._login import BrowserLogin, Login, OneTimeLink, OpenRequests, Throttle
from .._model import ConfiguredBackend, Locate
from .._proxy import Relay, Streams
from .._registry import Registry
from .._services import (
    Accounting,
    Admission,
    Agents,
    Backends,
    Builders,
    Builds,
    Clusters,
    Costs,
    Deliveries,
    Drivers,
    Indexes,
    JobLogs,
    JobOutputs,
    JobRetries,
    Jobs,
    Joins,
    Logs,
    MapItems,
    Overview,
    Reloads,
    Schedules,
    Secrets,
    Sharing,
    SoftwareAdmission,
    SoftwareChanges,
    Spares,
    Tokens,
    TrueUse,
    Waiters,
)
from .job_body import JobBodies


@dataclass(frozen=True)
class Lasting:
    """What a reload leaves as it is, with the connections and the counts that it holds."""

    prefix: str
    public_url: str
    body_timeout: float
    registry: Registry
    configured_backends: Mapping[str, ConfiguredBackend]
    engines: Engines
    throttle: Throttle
    one_time_link: OneTimeLink
    open_requests: OpenRequests
    agents: Agents
    spares: Spares
    streams: Streams
    relay: Relay
    locate: Locate
    logs: Logs
    true_use: TrueUse
    reloads: Reloads
    job_outputs: JobOutputs
    map_items: MapItems
    job_bodies: JobBodies
    job_logs: JobLogs
    drivers: Drivers
    software_admission: SoftwareAdmission
    builds: Builds
    builders: Builders
    indexes: Indexes
    deliveries: Deliveries


@dataclass(frozen=True)
class Context(Lasting):
    """A reload makes a new one. A request keeps the one with which it began."""

    has_public_metrics: bool
    login: Login
    browser_login: BrowserLogin
    tokens: Tokens
    admission: Admission
    joins: Joins
    clusters: Clusters
    sharing: Sharing
    backends: Backends
    costs: Costs
    accounting: Accounting
    overview: Overview
    secrets: Secrets
    waiters: Waiters
    jobs: Jobs
    job_retries: JobRetries
    schedules: Schedules
    software_changes: SoftwareChanges
