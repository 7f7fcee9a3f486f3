"""The `gateway` command."""

from . import (
    admin,
    clusters,
    costs,
    external_tools,
    identity,
    job_contents,
    jobs,
    joining,
    line,
    notifications,
    schedules,
    secrets,
    site,
    software,
)
from .app import main

__all__ = [
    "admin",
    "clusters",
    "costs",
    "external_tools",
    "identity",
    "job_contents",
    "jobs",
    "joining",
    "line",
    "main",
    "notifications",
    "schedules",
    "secrets",
    "site",
    "software",
]
