"""The spares of warm pools. One is live until it has been stopped, or its member has started."""

from ..._model import Spare
from .. import tables
from ..expiry import delete_in_batches
from ..sealing import Sealer
from ..store import Kind, Store
from .sealed_field import RowsWithSealedField


class StoredSpares(Kind[Spare]):
    def __init__(self, store: Store, sealer: Sealer) -> None:
        rows = RowsWithSealedField(tables.spares, Spare, "settings", {}, sealer)
        super().__init__(store, "spare", rows)

    def on(self, backend: str) -> list[Spare]:
        return [spare for spare in self.cached.values() if spare.backend == backend]

    async def forget_ended(self) -> None:
        columns = tables.spares.c
        await delete_in_batches(
            self._database, columns.key, columns.ended_at.is_not(None), size=500
        )
