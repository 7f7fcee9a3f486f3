"""The secrets of users and of groups."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from .._errors import Invalid, OverQuota
from .._model import SecretName, SecretUse, SecretValue, require_deliverable
from .._text import shown, suggestion
from . import tables
from .audit import AuditEntry, save_entries
from .database import Database
from .sealing import Sealer

_secrets = tables.secrets.c


@dataclass(frozen=True, slots=True)
class StoredSecret:
    """All of a secret but its value."""

    name: SecretName
    set_at: float
    set_by: str


class StoredSecrets:
    """Where a method takes an `owner`, that user is whose secret a name without a group means."""

    def __init__(self, database: Database, sealer: Sealer) -> None:
        self._database, self._sealer = database, sealer

    async def put(
        self, owner: str, name: SecretName, value: bytes, most: int, entry: AuditEntry
    ) -> StoredSecret:
        """Add or replace a secret, unless its user or group would then have more than `most`."""
        stored = StoredSecret(name, entry.time, str(entry.actor))
        row = {"is_of_group": bool(name.group), "holder": name.group or owner, "name": name.name}
        row |= {"sealed": self._sealer.seal(value), "set_at": entry.time, "set_by": entry.actor}

        def save(connection: sa.Connection) -> None:
            delete = tables.secrets.delete().where(_is_secret(owner, name))
            is_new = not connection.execute(delete).rowcount
            others = sa.select(sa.func.count()).where(_has_holder_of(owner, name))
            if is_new and connection.execute(others).scalar_one() >= most:
                raise OverQuota(f"A user or a group may have {most} secrets. Delete some.")
            self._database.require_room(connection, len(value))
            connection.execute(tables.secrets.insert(), row)
            save_entries(connection, entry)

        await self._database.write(save)
        return stored

    async def remove(self, owner: str, name: SecretName, entry: AuditEntry) -> bool:
        """Return whether there was such a secret."""

        def delete(connection: sa.Connection) -> bool:
            statement = tables.secrets.delete().where(_is_secret(owner, name))
            if found := bool(connection.execute(statement).rowcount):
                save_entries(connection, entry)
            return found

        return await self._database.write(delete)

    async def of(self, owner: str, groups: Collection[str] | None) -> list[StoredSecret]:
        """List the owner's secrets, and then those of `groups` or, for None, of all groups."""
        of_groups = _secrets.is_of_group & (
            sa.true() if groups is None else _secrets.holder.in_(groups)
        )
        query = sa.select(*(column for column in _secrets if column is not _secrets.sealed))
        query = query.where(_has_holder_of(owner, SecretName("")) | of_groups)
        query = query.order_by(*tables.secrets.primary_key)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [
            StoredSecret(
                SecretName(r.name, r.holder if r.is_of_group else None), r.set_at, r.set_by
            )
            for r in rows
        ]

    async def values(
        self, owner: str, groups: Collection[str], uses: Sequence[SecretUse]
    ) -> tuple[SecretValue, ...]:
        """Return the present values. Raises `Invalid` if one is missing, or cannot be used so."""
        found = []
        for use in uses:
            if (group := use.secret.group) and group not in groups:
                raise Invalid(f"You are not in the group {shown(group)}, whose secret you name.")
            if (sealed := await self._sealed(owner, use.secret)) is None:
                known = (str(one.name) for one in await self.of(owner, groups))
                hint = suggestion(str(use.secret), known) or " Set it with `gateway secret set`."
                raise Invalid(f"There is no secret {use.secret}.{hint}")
            found.append(SecretValue.of(use, self._sealer.open(sealed)))
            require_deliverable(found)
        return tuple(found)

    async def _sealed(self, owner: str, name: SecretName) -> bytes | None:
        query = sa.select(_secrets.sealed).where(_is_secret(owner, name))
        sealed: bytes | None = await self._database.read(lambda one: one.scalar(query))
        return sealed


def _has_holder_of(owner: str, name: SecretName) -> sa.ColumnElement[bool]:
    return (_secrets.is_of_group == bool(name.group)) & (_secrets.holder == (name.group or owner))


def _is_secret(owner: str, name: SecretName) -> sa.ColumnElement[bool]:
    return _has_holder_of(owner, name) & (_secrets.name == name.name)
