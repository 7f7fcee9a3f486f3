from typing import Any

import sqlalchemy as sa

from .database import Database


async def delete_in_batches(
    database: Database, key: sa.Column[Any], *conditions: sa.ColumnElement[bool], size: int
) -> None:
    """One transaction for all would keep every other writer waiting."""
    statement = key.table.delete().where(key.in_(sa.select(key).where(*conditions).limit(size)))
    while await database.write(lambda connection: connection.execute(statement).rowcount) == size:
        pass
