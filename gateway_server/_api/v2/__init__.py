"""Our own API."""

from . import clusters, engines, history, identity, jobs, site

ROUTES = [module.routes for module in (identity, clusters, history, jobs, engines, site)]
