"""Our own API."""

from . import clusters, engines, history, identity, jobs, site, uploads

ROUTES = [module.routes for module in (identity, clusters, history, jobs, uploads, engines, site)]
