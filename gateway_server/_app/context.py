"""Puts the services together."""

from collections.abc import Mapping
from pathlib import Path

from .._api import Context, JobBodies, Lasting
from .._config import Site
from .._http_client import HttpClient
from .._login import BrowserLogin, Login, OneTimeLink, OpenRequests, Throttle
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
    Costs,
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
    Overview,
    Reloads,
    ScheduleOwners,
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


def lasting_services(
    site: Site,
    registry: Registry,
    backends: Mapping[str, ConfiguredBackend],
    routes: SchedulerRoutes,
    relay: Relay,
    reloads: Reloads,
    state_directory: Path,
) -> Lasting:
    gateway, proxy, logs = site.gateway, site.proxy, Logs(registry, backends)
    return Lasting(
        prefix=proxy.prefix,
        public_url=proxy.public_url,
        body_timeout=proxy.unfinished_connection_timeout,
        registry=registry,
        configured_backends=backends,
        engines=site.engines,
        throttle=Throttle(
            gateway.login_failure_limit, gateway.login_failure_period, proxy.trusted_proxies
        ),
        one_time_link=OneTimeLink(),
        open_requests=OpenRequests(registry),
        agents=Agents(registry, backends),
        spares=Spares(registry, backends, site.engines),
        streams=Streams(routes, proxy.resume_timeout),
        relay=relay,
        locate=routes.locate,
        logs=logs,
        true_use=TrueUse(registry),
        reloads=reloads,
        job_outputs=JobOutputs(registry, site.job_limits),
        map_items=MapItems(registry, site.job_limits),
        job_bodies=JobBodies(state_directory, site.job_limits),
        job_logs=JobLogs(registry, logs),
        drivers=Drivers(registry, site.engines, site.job_limits),
        software_admission=SoftwareAdmission(registry, site.engines, site.software),
        builds=Builds(registry, site.software),
        builders=Builders(registry, site.engines, site.software, site.job_limits.storage),
        indexes=Indexes(site.software, registry.sealer, HttpClient(config=gateway.config)),
        deliveries=Deliveries(registry, site.engines, site.software),
    )


def api_context(site: Site, lasting: Lasting) -> Context:
    gateway, registry, software = site.gateway, lasting.registry, lasting.software_admission
    admission = Admission(
        site.backends,
        site.engines,
        gateway.max_workers_per_cluster,
        lambda: registry.drains,
        lambda: registry.replicas.has_older,
    )
    costs = Costs(registry, site.costs)
    clusters = Clusters(registry, admission, software, site.quotas, costs)
    origins = Origins(site.authenticators, registry.identity.server.key)
    tokens = Tokens(registry, origins, gateway.token_max_lifetime, gateway.session_lifetime)
    login = Login(site.authenticators, tokens, lasting.throttle, lasting.prefix)
    job_admission = JobAdmission(
        registry,
        site.engines,
        admission,
        software,
        clusters,
        site.quotas,
        site.notifications,
        costs,
    )
    jobs = Jobs(registry, site.engines, job_admission, site.job_limits)
    waiters = Waiters(registry, site.quotas, site.job_limits.running)
    return Context(
        **vars(lasting),
        has_public_metrics=gateway.public_metrics,
        login=login,
        browser_login=BrowserLogin(
            login, tokens, lasting.one_time_link, lasting.prefix, lasting.public_url
        ),
        tokens=tokens,
        admission=admission,
        joins=Joins(
            registry, site.engines, clusters, gateway.allow_joining, gateway.max_workers_per_cluster
        ),
        clusters=clusters,
        sharing=Sharing(registry, clusters),
        backends=Backends(registry, site.backends, site.quotas, clusters),
        costs=costs,
        accounting=Accounting(registry, costs),
        overview=Overview(registry, site.backends, site.quotas, waiters),
        secrets=Secrets(registry, gateway.max_secrets),
        waiters=waiters,
        jobs=jobs,
        job_retries=JobRetries(registry, jobs, admission),
        schedules=Schedules(
            registry, jobs, ScheduleOwners(registry, origins), gateway.max_schedules
        ),
        software_changes=SoftwareChanges(
            registry, site.engines, clusters, software, site.quotas, site.software
        ),
    )
