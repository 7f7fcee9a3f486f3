"""Finds engines by name, and sorts out the keywords that are meant for one."""

import functools
from collections.abc import Mapping
from typing import Any

from .._errors import GatewayRequestError
from .base import Engine, Merger
from .dask import DaskEngine
from .spark import SparkEngine

_BUILT_IN = {engine.name: engine for engine in (DaskEngine(), SparkEngine())}
_FIELDS = {name: merge for engine in _BUILT_IN.values() for name, merge in engine.fields.items()}


def find_engine(name: object) -> Engine:
    """Return the engine that a user or a report names. No name means the default."""
    key = str(name or DaskEngine.name).strip().lower()
    return _BUILT_IN.get(key) or _installed(key)


@functools.lru_cache
def _installed(name: str) -> Engine:
    from importlib.metadata import entry_points

    for point in entry_points(group="cluster_gateway.client_engines", name=name):
        engine: Engine = point.load()()
        return engine
    return Engine()


def split_keywords(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the fields of a request that concern the engine, and the keywords that are left."""
    left = dict(keywords)
    fields = {name: left.pop(name, None) for name in ("engine", *_FIELDS)}
    names = find_engine(fields["engine"]).arguments
    fields["engine_arguments"] = {name: left.pop(name) for name in names if name in left}
    # An empty field is left out, since an older gateway may not know it.
    return {name: value for name, value in fields.items() if value}, left


def conf_keywords(engine: str | None, pairs: Mapping[str, str]) -> dict[str, Any]:
    """Return the keywords for which the command's `--conf` stands.

    They are the engine's arguments if it has any, and otherwise Spark's settings.
    """
    if not (names := find_engine(engine).arguments):
        return SparkEngine.job_fields(pairs)
    for name in pairs:
        if name not in names:
            raise GatewayRequestError(f"--conf takes {', '.join(names)} here, not {name!r}.")
    return dict(pairs)


def field_merger(name: str) -> Merger | None:
    """Return how an engine lays one value of this field over another, if it is an engine's."""
    return _FIELDS.get(name)
