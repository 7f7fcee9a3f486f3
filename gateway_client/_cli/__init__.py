"""The `gateway` command."""

from . import clusters, identity, jobs, outside, site
from .app import main

__all__ = ["clusters", "identity", "jobs", "main", "outside", "site"]
