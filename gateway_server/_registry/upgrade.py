"""Brings a database up to date at start: its schema, its identity and its encryption key."""

import secrets
from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from pydantic import TypeAdapter

from .._errors import StartupError, WrongKey
from .._tls import GatewayIdentity, issue_gateway_identity
from . import tables
from .sealing import Sealer

_IDENTITY = TypeAdapter(GatewayIdentity)
_SEALED = [
    column
    for table in tables.metadata.sorted_tables
    for column in table.c
    if column.name.startswith("sealed")
]


def upgrade(
    connection: sa.Connection, sealer: Sealer, if_new: str | None = None
) -> tuple[str, GatewayIdentity]:
    """Migrate, and return the gateway's id and identity, which last as long as the database.

    With `if_new`, a database that has no identity yet is refused with that message.
    """
    _migrate(connection)
    stored = {row.name: row.value for row in connection.execute(tables.properties.select())}
    if not stored:
        if if_new:
            raise StartupError(if_new)
        identity = sealer.seal(_IDENTITY.dump_json(issue_gateway_identity()))
        stored = {"gateway_id": secrets.token_hex(6), "identity": identity.decode()}
        rows = [{"name": name, "value": value} for name, value in stored.items()]
        connection.execute(tables.properties.insert(), rows)
    identity = stored["identity"].encode()
    if not sealer.can_open(identity):
        raise WrongKey(
            "The database is encrypted with another key. Add that key to "
            "c.DaskGateway.db_encrypt_keys, after the new one. Replicas need the same keys."
        )
    return stored["gateway_id"], _IDENTITY.validate_json(sealer.open(identity))


def _migrate(connection: sa.Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("gateway_migrations")).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    current = MigrationContext.configure(connection).get_current_revision()
    if current is None and sa.inspect(connection).get_table_names():
        raise StartupError(
            "The database holds another program's tables, perhaps dask-gateway's. "
            "Point db_url at a new, empty one."
        )
    if current is not None and current not in known:
        raise StartupError(
            f"The database was written by a newer version of cluster-gateway (schema {current}; "
            f"this version knows up to {max(known)}). Upgrade the gateway, or restore a backup."
        )
    command.upgrade(config, "head")


def reseal(connection: sa.Connection, sealer: Sealer) -> None:
    """Encrypt again, with the first key, all that was encrypted with another."""
    if len(sealer.fingerprints) == 1:
        return
    for column in _SEALED:
        primary_key = list(column.table.primary_key)
        # The rows are read one at a time, since a job's files may be large.
        for key in connection.execute(sa.select(*primary_key).where(column.is_not(None))).all():
            this_row = sa.tuple_(*primary_key) == tuple(key)
            sealed = connection.execute(sa.select(column).where(this_row)).scalar_one()
            # What no key opens is damaged, and must not keep the rest from the new key.
            if not sealer.can_open(sealed, with_current_key=True) and sealer.can_open(sealed):
                connection.execute(
                    sa.update(column.table).where(this_row).values({column: sealer.reseal(sealed)})
                )
    properties = tables.properties
    is_identity = properties.c.name == "identity"
    identity = connection.execute(sa.select(properties.c.value).where(is_identity)).scalar_one()
    resealed = sealer.reseal(identity.encode()).decode()
    connection.execute(properties.update().where(is_identity).values(value=resealed))
