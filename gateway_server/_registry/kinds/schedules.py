"""Schedules. What each tick submits, the **template**, is stored apart and read at each tick."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from ..._errors import NoSchedule, Refusal
from ..._model import NO_SUBSCRIPTION, Job, Schedule
from .. import tables
from ..blobs import Contents, Stored
from ..database import Work
from ..job_data import software_rows
from ..sealing import Sealer
from ..storage import require_storage
from ..store import Kind, Store, Transaction
from .sealed_field import RowsWithSealedField

_REQUEST, _SOFTWARE = "request", "software-"
_data = tables.schedule_data.c


@dataclass(frozen=True, slots=True)
class Template:
    request: bytes
    files: Mapping[str, Stored]
    """The rows that each job gets for its files."""


class StoredSchedules(Kind[Schedule]):
    def __init__(self, store: Store, sealer: Sealer, contents: Contents) -> None:
        rows = RowsWithSealedField(
            tables.schedules, Schedule, "subscription", NO_SUBSCRIPTION, sealer
        )
        super().__init__(store, "schedule", rows)
        self._sealer, self._contents = sealer, contents

    async def by_name(self, owner: str, name: str) -> Schedule | None:
        return await self._live_by_name(owner, name)

    async def template(self, schedule: Schedule) -> Template:
        query = tables.schedule_data.select().where(_data.schedule == schedule.key)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        stored = {row.kind: Stored(row.size, row.sealed, row.blob_id) for row in rows}
        if (request := stored.pop(_REQUEST, None)) is None:
            raise self.missing(schedule.key)
        files = {kind: one for kind, one in stored.items() if not kind.startswith(_SOFTWARE)}
        return Template(self._sealer.open(request.sealed), files)

    def saving_template(
        self, schedule: Schedule, template: Template, trial: Sequence[Job], storage: int
    ) -> Work[None]:
        """Return the step that stores a template. The software of the `trial` jobs is kept too."""
        software = (one for job in trial for one in software_rows(job).values())
        by_kind = {f"{_SOFTWARE}{one.blob_id}": one for one in software}
        by_kind |= {**template.files, _REQUEST: self._contents.in_row(template.request)}

        def save(connection: sa.Connection) -> None:
            connection.execute(tables.schedule_data.delete().where(_data.schedule == schedule.key))
            self._contents.attach(connection, *by_kind.values())
            rows = [asdict(one) | {"kind": kind} for kind, one in by_kind.items()]
            connection.execute(tables.schedule_data.insert().values(schedule=schedule.key), rows)
            require_storage(connection, schedule.owner, storage, self._database.now(connection))

        return save

    def remove(self, transaction: Transaction, draft: Schedule, now: float) -> None:
        def delete(connection: sa.Connection) -> None:
            connection.execute(tables.schedules.delete().where(tables.schedules.c.key == draft.key))

        draft.ended_at = now
        transaction.execute(delete)

    # What the store calls

    def missing(self, key: str) -> Refusal:
        return NoSchedule("The schedule has been deleted.")

    def own_name(self, record: Schedule) -> tuple[str, str]:
        return record.owner, record.name
