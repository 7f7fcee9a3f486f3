"""Our own API."""

from . import clusters, history, identity, jobs, site

ROUTES = [module.routes for module in (identity, clusters, history, jobs, site)]
