"""An engine decides what a cluster's members run. `Engine` has all in which engines differ.

The contract is private: it hands an engine the gateway's own records, which are still changing.
"""

from .base import Engine
from .catalog import Engines
from .dask import DaskEngine
from .launches import launch_of, shape_of, worker_shapes
from .members import (
    AGENT_DIGEST,
    AgentArchive,
    Variables,
    join_script,
    link_files,
    member_environment,
    scheduler_variables,
)
from .spares import spare_shape
from .spark import SparkEngine
from .tickets import is_ticket_of, ticket_for, with_ticket

__all__ = [
    "AGENT_DIGEST",
    "BUILT_IN",
    "AgentArchive",
    "Engine",
    "Engines",
    "Variables",
    "is_ticket_of",
    "join_script",
    "launch_of",
    "link_files",
    "member_environment",
    "scheduler_variables",
    "shape_of",
    "spare_shape",
    "ticket_for",
    "with_ticket",
    "worker_shapes",
]

BUILT_IN: dict[str, type[Engine]] = {cls.name: cls for cls in (DaskEngine, SparkEngine)}
