"""Gives a process that has loaded Dask the home directory of a member's account."""

from __future__ import annotations

import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import dask.config

from .loading import settings_read, started_with


def can_move_home(environment: Mapping[str, str]) -> bool:
    """Return whether neither home has packages, and the account reads the same Dask settings."""
    if not (environment.get("HOME") and started_with("HOME")):
        return False
    packages = site.getusersitepackages()
    # Unlike `Path.exists`, this says no to a directory that the account may not enter.
    has_packages = packages in sys.path or os.path.isdir(_moved(packages, environment))  # noqa: PTH112
    if site.ENABLE_USER_SITE and has_packages:
        return False
    paths = [_moved(path, environment) for path in dask.config.paths]
    return list(dask.config.collect_yaml(paths)) == settings_read


def move_home(environment: Mapping[str, str]) -> None:
    """Correct the paths that the loading has noted."""
    if environment.get("HOME") == started_with("HOME"):
        return
    dask.config.paths[:] = [_moved(path, environment) for path in dask.config.paths]
    dask.config.PATH = _moved(dask.config.PATH, environment)
    site.USER_SITE = _moved(site.getusersitepackages(), environment)
    site.USER_BASE = _moved(site.getuserbase(), environment)
    sysconfig.get_config_vars()["userbase"] = site.USER_BASE


def _moved(path: str, environment: Mapping[str, str]) -> str:
    old = str(started_with("HOME"))
    if not Path(path).is_relative_to(old) or Path(path).is_relative_to(sys.prefix):
        return path
    return str(Path(environment["HOME"], Path(path).relative_to(old)))
