"""Each engine's part in the client. `Engine` has all in which they differ, and is private.

Another engine is found under its name in the entry points `cluster_gateway.client_engines`.
"""

from .base import Access, Connection, Engine
from .catalog import conf_keywords, field_merger, find_engine, split_keywords
from .dask import DaskConnection
from .spark import SparkConnection, SparkEngine

__all__ = [
    "Access",
    "Connection",
    "DaskConnection",
    "Engine",
    "SparkConnection",
    "SparkEngine",
    "conf_keywords",
    "field_merger",
    "find_engine",
    "split_keywords",
]
