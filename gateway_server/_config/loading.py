"""Runs the config file and adds the command line's settings."""

import functools
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from traitlets.config import Config
from traitlets.config.loader import DeferredConfigString, PyFileConfigLoader

from .._errors import StartupError
from .._text import shown, suggestion
from . import compat
from .origins import Origins, is_admins_code, place_of
from .site import Site, build_site


def load_site(path: Path | None, assignments: Sequence[str] = ()) -> Site:
    """Read and check the config. An error about a setting begins with the line that made it."""
    origins, began = Origins(), time.time()
    config = read_config(path, assignments, origins)
    origins.note(config, None)
    try:
        site = build_site(config)
    except StartupError as error:
        raise StartupError(origins.located(str(error))) from None
    again = functools.partial(load_site, path and path.expanduser().absolute(), assignments)
    return replace(site, read_at=began, read_again=again)


def read_config(
    path: Path | None, assignments: Sequence[str] = (), origins: Origins | None = None
) -> Config:
    """Return the file's config. `assignments`, such as `Proxy.address=:8000`, win over it."""
    config = (
        _run(path, origins or Origins()) if path else Config(Backend=Config(builtin_options=True))
    )
    for assignment in assignments:
        target, equals, value = assignment.partition("=")
        section, _, name = target.strip().removeprefix("c.").partition(".")
        if not (equals and section[:1].isupper() and name[:1].islower()):
            raise StartupError(
                f"A setting is given as Section.name=value, not {shown(assignment)}."
            )
        config[section][name] = DeferredConfigString(value)
    return config


def _run(path: Path, origins: Origins) -> Config:
    path = path.expanduser().absolute()
    if not path.is_file():
        near = suggestion(path.name, (other.name for other in path.parent.glob("*.py")))
        raise StartupError(f"There is no config file {path}.{near}")
    compat.alias_modules()
    try:
        with origins.following(path):
            return PyFileConfigLoader(path.name, str(path.parent)).load_config()
    except Exception as error:
        is_theirs = isinstance(error, ImportError) and "gateway_server" in (error.name or "")
        hint = " That part of dask-gateway has no counterpart here." if is_theirs else ""
        raise StartupError(f"{_described(error, path)}.{hint}") from None


def _described(error: Exception, path: Path) -> str:
    """Say where the admin's own code failed, and how."""
    kind = type(error).__name__
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        return f"{error.filename}, line {error.lineno}: {kind}: {error.msg}"
    where = str(path)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_admins_code(frame, path):
            where = place_of(frame, line) or where
    return f"{where}: {kind}: {error}"
