from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from .._model import SiteState
from . import tables
from .database import Database

_SITE = TypeAdapter(SiteState)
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


def site_in(head: sa.Row[Any]) -> SiteState:
    return _SITE.validate_python({**head.site, "drains": head.drains})


def site_columns(site: SiteState) -> dict[str, Any]:
    """The drains have a column of their own, where the first release reads and writes them."""
    stored = _SITE.dump_python(site, mode="json")
    return {"drains": stored.pop("drains"), "site": stored}
