"""Our own API."""

from . import (
    clusters,
    engines,
    history,
    identity,
    job_contents,
    jobs,
    join_tickets,
    line,
    notifications,
    schedules,
    secrets,
    site,
    software,
    uploads,
)

ROUTES = [
    module.routes
    for module in (
        identity,
        clusters,
        history,
        join_tickets,
        jobs,
        job_contents,
        schedules,
        secrets,
        notifications,
        software,
        uploads,
        engines,
        line,
        site,
    )
]
