"""Rows of records that have one field to encrypt."""

import logging
from typing import Any

import sqlalchemy as sa

from ..._errors import Damaged
from ..sealing import Sealer
from ..store import FlatRows
from ..store.rows import R, adapter_of

log = logging.getLogger(__name__)


class RowsWithSealedField(FlatRows[R]):
    """The field `name` is kept in the column `sealed_<name>`. If damaged, it is `stand_in`."""

    def __init__(
        self, table: sa.Table, record_type: type[R], name: str, stand_in: object, sealer: Sealer
    ) -> None:
        super().__init__(table, record_type)
        self._name, self._stand_in, self._sealer = name, stand_in, sealer
        self._field = adapter_of(record_type.__dataclass_fields__[name].type)

    def to_row(self, record: R) -> dict[str, Any]:
        sealed = self._sealer.seal(self._field.dump_json(getattr(record, self._name)))
        return super().to_row(record) | {f"sealed_{self._name}": sealed}

    def from_row(self, row: dict[str, Any]) -> R:
        try:
            value = self._field.validate_json(self._sealer.open(row[f"sealed_{self._name}"]))
        except Damaged:
            whose = row.get("owner") or row[self.key.name]
            log.warning("The %s of one of %r's %s is damaged", self._name, whose, self.table)
            value = self._stand_in
        return super().from_row(row | {self._name: value})
