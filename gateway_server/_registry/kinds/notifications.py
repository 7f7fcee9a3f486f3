"""Notifications. One is live until it has been sent, or given up."""

from collections.abc import Sequence

import sqlalchemy as sa

from ..._model import Notification, NotificationStatus
from .. import tables
from ..expiry import delete_in_batches
from ..sealing import Sealer
from ..store import ListedKind, Store, Transaction
from .sealed_field import RowsWithSealedField

_MOST_UNSENT = _MOST_KEPT = 1000
_notifications = tables.notifications.c


class StoredNotifications(ListedKind[Notification]):
    live_statuses = frozenset({NotificationStatus.SENDING})

    def __init__(self, store: Store, sealer: Sealer) -> None:
        rows = RowsWithSealedField(tables.notifications, Notification, "destination", None, sealer)
        super().__init__(store, "notification", rows)

    def add(self, transaction: Transaction, notifications: Sequence[Notification]) -> None:
        """Add notifications of one owner. Those past the owner's bound are added as failed."""
        if not notifications:
            return
        owner = notifications[0].owner
        unsent = sum(one.owner == owner for one in transaction.records(self).values())
        for number, one in enumerate(notifications, unsent):
            if number >= _MOST_UNSENT:
                one.status, one.ended_at = NotificationStatus.FAILED, one.created_at
                one.problem = f"A user may have {_MOST_UNSENT} notifications that are not sent yet."
            transaction.add(self, one)

    async def forget_ended(self, before: float) -> None:
        """Delete those that ended before then, and all but each owner's newest."""
        place = sa.func.row_number().over(
            partition_by=_notifications.owner, order_by=_notifications.created_at.desc()
        )
        ended = sa.select(_notifications.key, place.label("place"))
        ranked = ended.where(_notifications.ended_at.is_not(None)).subquery()
        surplus = sa.select(ranked.c.key).where(ranked.c.place > _MOST_KEPT)
        is_due = (_notifications.ended_at < before) | _notifications.key.in_(surplus)
        await delete_in_batches(self._database, _notifications.key, is_due, size=500)
