import asyncio

import sqlalchemy as sa

from .._model import Cluster
from ..backends._log_marks import CUT_FOR_STORAGE
from . import tables
from .database import Database
from .sealing import Sealer
from .storage import storage_left

# Even a user who is out of storage must be able to see how a job ended.
_LEAST_KEPT = 4096
_members, _jobs = tables.members.c, tables.jobs.c


class SavedLogs:
    """The last output of members that have been stopped."""

    def __init__(self, database: Database, sealer: Sealer) -> None:
        self._database, self._sealer = database, sealer

    async def get(self, cluster: str, member: str) -> bytes | None:
        query = sa.select(_members.sealed_log).where(_is_member(cluster, member))
        sealed = await self._database.read(lambda connection: connection.scalar(query))
        return None if sealed is None else self._sealer.open(sealed)

    async def add(self, cluster: Cluster, member: str, tail: bytes, job_storage: int) -> bool:
        """False if one was saved before, which then stands. A driver's counts toward its job."""
        unsaved = _is_member(cluster.name, member), _members.sealed_log.is_(None)
        its_job = _jobs.owner == cluster.owner, _jobs.id == cluster.job
        whole = await asyncio.to_thread(self._sealer.seal, tail)

        def save(connection: sa.Connection) -> bool:
            kept = tail
            if cluster.drives and len(tail) > _LEAST_KEPT:
                room = max(storage_left(connection, cluster.owner, job_storage), _LEAST_KEPT)
                if len(tail) > room:
                    kept = CUT_FOR_STORAGE + tail[len(CUT_FOR_STORAGE) - room :]
            self._database.require_room(connection, len(kept))
            sealed = whole if kept is tail else self._sealer.seal(kept)
            update = tables.members.update().where(*unsaved).values(sealed_log=sealed)
            if not connection.execute(update).rowcount:
                return False
            if cluster.drives:
                size = _jobs.kept_size + len(kept)
                connection.execute(tables.jobs.update().where(*its_job).values(kept_size=size))
            return True

        return await self._database.write(save)


def _is_member(cluster: str, member: str) -> sa.ColumnElement[bool]:
    return (_members.cluster == cluster) & (_members.name == member)
