"""Turns a user's arguments into the body of the request that creates a cluster."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from .. import _settings
from .._engines import split_keywords
from .._errors import GatewayRequestError
from .._options import Options

WorkerGroups: TypeAlias = Mapping[str, Mapping[str, Any]]


def create_request(
    options: Mapping[str, Any] | None,
    overrides: Mapping[str, Any],
    workers: int | None,
    groups: WorkerGroups | None = None,
) -> dict[str, Any]:
    """Return the body. `overrides` are cluster options, except for `engine` and its arguments."""
    engine_fields, overrides = split_keywords(overrides)
    chosen = _settings.default_options() if options is None else options
    chosen = chosen._choices() if isinstance(chosen, Options) else chosen
    request = {"options": {**chosen, **overrides}, "workers": workers} | engine_fields
    if groups is None:
        return request
    if not (isinstance(groups, Mapping) and all(isinstance(g, Mapping) for g in groups.values())):
        raise GatewayRequestError("worker_groups takes options by name, as in {'big': {...}}.")
    return request | {"groups": {name: _group_request(own) for name, own in groups.items()}}


def _group_request(given: Mapping[str, Any]) -> dict[str, Any]:
    options = dict(given._choices() if isinstance(given, Options) else given)
    return {"workers": options.pop("n_workers", 0), "options": options}
