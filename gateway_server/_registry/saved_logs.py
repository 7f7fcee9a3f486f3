"""The last output of members that have been stopped."""

import contextlib
from collections.abc import AsyncIterator

import sqlalchemy as sa

from .._errors import OverQuota, StorageUnavailable
from .._model import Cluster, MemberRole
from ..backends._log_marks import CUT_FOR_STORAGE
from . import tables
from .blobs import Content, Contents, Stored
from .database import Database
from .storage import SMALLEST_BLOB, storage_left

# Even a user who is out of storage must be able to see how a job ended.
_LEAST_KEPT = 4096
_members, _jobs = tables.members.c, tables.jobs.c


class SavedLogs:
    """Only a driver's log is long enough for a blob, and only it counts toward a user's storage."""

    def __init__(self, database: Database, contents: Contents) -> None:
        self._database, self._contents = database, contents

    async def get(self, cluster: str, member: str) -> bytes | None:
        query = sa.select(_members.sealed_log, _members.log_blob).where(_is_member(cluster, member))

        def find(connection: sa.Connection) -> Content | None:
            sealed, blob = connection.execute(query).first() or (None, None)
            if blob:
                return self._contents.of_blob(connection, blob)
            return None if sealed is None else self._contents.of_small_row(len(sealed), sealed)

        content = await self._database.read(find)
        return None if content is None else await content.read()

    async def add(self, cluster: Cluster, member: str, tail: bytes, job_storage: int) -> bool:
        """Return False if a log was saved before, which then stands."""
        owner = cluster.owner
        if _is_driver(cluster, member) and len(tail) > _LEAST_KEPT:
            left = await self._database.read(lambda one: storage_left(one, owner, job_storage))
            if len(tail) > (room := max(left, _LEAST_KEPT)):
                tail = CUT_FOR_STORAGE + tail[len(CUT_FOR_STORAGE) - room :]
        if len(tail) > SMALLEST_BLOB:
            # This is the only copy, so it goes into the row if it cannot go into a blob.
            with contextlib.suppress(StorageUnavailable, OverQuota):
                async with self._contents.storing(
                    owner, _in_one_piece(tail), expected_size=len(tail), storage=job_storage
                ) as stored:
                    return await self._save(cluster, member, stored)
        return await self._save(cluster, member, self._contents.in_row(tail))

    async def _save(self, cluster: Cluster, member: str, stored: Stored) -> bool:
        unsaved = _is_member(cluster.name, member), _members.sealed_log.is_(None)
        its_job = _jobs.owner == cluster.owner, _jobs.id == cluster.job
        values = {"sealed_log": stored.sealed, "log_blob": stored.blob_id}

        def save(connection: sa.Connection) -> bool:
            self._contents.attach(connection, stored)
            if not connection.execute(tables.members.update().where(*unsaved), values).rowcount:
                return False
            if _is_driver(cluster, member) and not stored.blob_id:  # A blob counts by itself.
                size = _jobs.kept_size + stored.size
                connection.execute(tables.jobs.update().where(*its_job).values(kept_size=size))
            return True

        return await self._database.write(save)


def _is_driver(cluster: Cluster, member: str) -> bool:
    return cluster.members[member].role is MemberRole.DRIVER


def _is_member(cluster: str, member: str) -> sa.ColumnElement[bool]:
    return (_members.cluster == cluster) & (_members.name == member)


async def _in_one_piece(data: bytes) -> AsyncIterator[bytes]:
    yield data
