"""Our own API."""

from . import (
    clusters,
    config,
    costs,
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
    use,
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
        costs,
        use,
        site,
        config,
    )
]
