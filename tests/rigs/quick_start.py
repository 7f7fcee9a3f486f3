"""Spares the hundreds of gateways that run in a test's own process two costs of a first start.

A gateway that runs as a process of its own pays both, so both stay tested.
"""

import functools

import sqlalchemy as sa

from gateway_server._registry import upgrade
from gateway_server._registry.database import reserve

_migrate = upgrade._migrate


def start_quickly(monkeypatch):
    monkeypatch.setattr(reserve, "_SIZE", 0)  # It matters only on a full disk.
    monkeypatch.setattr(upgrade, "_migrate", _migrate_unless_new)


def _migrate_unless_new(connection):
    if connection.dialect.name != "sqlite" or sa.inspect(connection).get_table_names():
        _migrate(connection)
        return
    for statement in _migrated_database():
        connection.exec_driver_sql(statement)


@functools.cache
def _migrated_database():
    """The statements that make what the migrations make of an empty database."""
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        _migrate(connection)
        _begin, *statements, _commit = connection.connection.iterdump()
    engine.dispose()
    return statements
