"""How a cluster's endpoints are stored.

The first release has a column for each of its four, which its replicas read and write beside ours.
So those four stay there, and any others share one more column.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from .._model import RELEASED_PORT_FIELDS


def endpoint_columns(endpoints: Mapping[str, int]) -> dict[str, Any]:
    others = {name: port for name, port in endpoints.items() if name not in RELEASED_PORT_FIELDS}
    released = {column: endpoints.get(name) for name, column in RELEASED_PORT_FIELDS.items()}
    return released | {"other_endpoints": others or None}


def stored_endpoints(row: sa.Row[Any]) -> dict[str, int]:
    ports = {name: getattr(row, column) for name, column in RELEASED_PORT_FIELDS.items()}
    released = {name: port for name, port in ports.items() if port is not None}
    return released | dict(row.other_endpoints or {})
