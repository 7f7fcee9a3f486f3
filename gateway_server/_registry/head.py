from typing import Any

import sqlalchemy as sa

from . import tables
from .database import Database

_properties = tables.properties.c
_GATEWAY_ID = sa.select(_properties.value).where(_properties.name == "gateway_id")
_HEAD = sa.select(tables.head, _GATEWAY_ID.scalar_subquery().label("gateway_id"))


def read_head(connection: sa.Connection, database: Database, gateway_id: str) -> sa.Row[Any]:
    """Return the head row, after checking that the database is still this gateway's.

    In a database that was made anew, every running member would look like a stray.
    """
    head = connection.execute(_HEAD).first()
    if head is None or head.gateway_id != gateway_id:
        raise database.mark_lost("has been emptied or replaced")
    return head
