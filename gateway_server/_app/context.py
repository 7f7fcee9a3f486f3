"""Puts the services together."""

from collections.abc import Mapping
from pathlib import Path

from .._api import Context, JobBodies
from .._config import Site
from .._http_client import HttpClient
from .._login import BrowserLogin, Login, OpenRequests, Throttle
from .._model import ConfiguredBackend
from .._proxy import Relay, SchedulerRoutes, Streams
from .._registry import Registry
from .._services import (
    Accounting,
    Admission,
    Agents,
    Backends,
    Builders,
    Builds,
    Clusters,
    Deliveries,
    Drivers,
    Indexes,
    JobAdmission,
    JobLogs,
    JobOutputs,
    JobRetries,
    Jobs,
    Joins,
    Logs,
    MapItems,
    Origins,
    ScheduleOwners,
    Schedules,
    Secrets,
    Sharing,
    SoftwareAdmission,
    SoftwareChanges,
    Tokens,
    Waiters,
)


def api_context(
    site: Site,
    registry: Registry,
    backends: Mapping[str, ConfiguredBackend],
    agents: Agents,
    routes: SchedulerRoutes,
    relay: Relay,
    state_directory: Path,
) -> Context:
    gateway, proxy = site.gateway, site.proxy
    admission = Admission(
        site.backends,
        site.engines,
        gateway.max_workers_per_cluster,
        lambda: registry.drains,
        lambda: registry.replicas.has_older,
    )
    software = SoftwareAdmission(registry, site.engines, site.software)
    clusters = Clusters(registry, admission, software, site.quotas)
    logs = Logs(registry, backends)
    origins = Origins(site.authenticators, registry.identity.server.key)
    tokens = Tokens(registry, origins, gateway.token_max_lifetime, gateway.session_lifetime)
    throttle = Throttle(
        gateway.login_failure_limit, gateway.login_failure_period, proxy.trusted_proxies
    )
    login = Login(site.authenticators, tokens, throttle, proxy.prefix)
    job_admission = JobAdmission(
        registry, site.engines, admission, software, clusters, site.quotas, site.notifications
    )
    jobs = Jobs(registry, site.engines, job_admission, site.job_limits)
    return Context(
        prefix=proxy.prefix,
        public_url=proxy.public_url,
        body_timeout=proxy.unfinished_connection_timeout,
        has_public_metrics=gateway.public_metrics,
        login=login,
        browser_login=BrowserLogin(login, tokens, proxy.prefix, proxy.public_url),
        open_requests=OpenRequests(registry),
        registry=registry,
        configured_backends=backends,
        engines=site.engines,
        admission=admission,
        agents=agents,
        streams=Streams(routes, proxy.resume_timeout),
        relay=relay,
        locate=routes.locate,
        joins=Joins(
            registry, site.engines, clusters, gateway.allow_joining, gateway.max_workers_per_cluster
        ),
        clusters=clusters,
        sharing=Sharing(registry, clusters),
        backends=Backends(registry, site.backends, site.quotas, clusters),
        tokens=tokens,
        accounting=Accounting(registry),
        logs=logs,
        secrets=Secrets(registry, gateway.max_secrets),
        waiters=Waiters(registry, site.quotas, site.job_limits.running),
        jobs=jobs,
        job_retries=JobRetries(registry, jobs, admission),
        job_outputs=JobOutputs(registry, site.job_limits),
        map_items=MapItems(registry, site.job_limits),
        schedules=Schedules(
            registry, jobs, ScheduleOwners(registry, origins), gateway.max_schedules
        ),
        job_bodies=JobBodies(state_directory, site.job_limits),
        job_logs=JobLogs(registry, logs),
        drivers=Drivers(registry, site.engines, site.job_limits),
        builds=Builds(registry, site.software),
        builders=Builders(registry, site.engines, site.software, site.job_limits.storage),
        indexes=Indexes(site.software, registry.sealer, HttpClient(config=gateway.config)),
        deliveries=Deliveries(registry, site.engines, site.software),
        software_changes=SoftwareChanges(
            registry, site.engines, clusters, software, site.quotas, site.software
        ),
    )
