"""Finds backend, authenticator and engine classes."""

import contextlib
import functools
from collections.abc import Collection
from importlib.metadata import EntryPoints, entry_points
from pkgutil import resolve_name
from typing import TypeVar

from .._engines import Engine
from .._errors import StartupError
from .._text import listed, shown, suggestion
from ..auth import Authenticator
from ..backends import Backend
from . import compat

_Plugin = TypeVar("_Plugin", Backend, Authenticator, Engine)

_GROUPS = {
    Backend: "cluster_gateway.backends",
    Authenticator: "cluster_gateway.authenticators",
    Engine: "cluster_gateway.engines",
}
_entry_points = functools.cache(entry_points)  # It reads a file of every installed package.


def find_class(base: type[_Plugin], value: object, built_in: Collection[str] = ()) -> type[_Plugin]:
    """The class that a setting names: by entry point, by dotted name, or as itself.

    `built_in` are the names that need no entry point, for the message about an unknown one.
    """
    kind = base.__name__.lower()
    points: EntryPoints = _entry_points().select(group=_GROUPS[base])
    found = value
    if isinstance(value, str):
        name = value.strip().lower()
        target = points[name].value if name in points.names else compat.class_name(value)
        try:
            found = resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            cause = f" ({error})" if "." in target else ""
            names = sorted({*points.names, *built_in})
            raise StartupError(
                f"Cannot load the {kind} {shown(value)}{cause}.{suggestion(value, names)} "
                f"Installed: {listed(names)}."
            ) from None
    if not (isinstance(found, type) and issubclass(found, base) and found is not base):
        raise StartupError(f"{shown(value)} is not a subclass of {base.__name__}.")
    return found


def installed(base: type[_Plugin]) -> list[type[_Plugin]]:
    """Those that can be imported; one whose extra is missing is left out."""
    classes = []
    for point in sorted(_entry_points().select(group=_GROUPS[base]), key=lambda point: point.name):
        with contextlib.suppress(ImportError):
            classes.append(point.load())
    return classes
