"""Keeps schedules in line with what is known of their owners, in whose names they act."""

from .._model import LastLogin
from .._registry import AuditEntry, Registry, Token, Transaction
from ..models import User
from .origins import Origin, Origins, RealLogin


class ScheduleOwners:
    def __init__(self, registry: Registry, origins: Origins) -> None:
        self._registry, self._schedules, self._origins = registry, registry.schedules, origins

    async def login_of(self, user: User, used: Token | RealLogin) -> LastLogin:
        """`used` is what the request was logged in with."""
        if isinstance(used, RealLogin):
            return self._origins.last_login(user, self._origins.record(used))
        source = await self._registry.tokens.use(used.parent) if used.parent else used
        return self._origins.last_login(user, Origin.of(source or used))

    def acting_for(self, owner: str, login: LastLogin) -> User:
        return self._origins.acting_for(owner, login)

    async def note_login(self, login: RealLogin) -> None:
        own = (one for one in self._schedules.cached.values() if one.owner == login.user.name)
        keys = [one.key for one in own if self._origins.after_login(one.login, login) != one.login]

        def edit(transaction: Transaction) -> None:
            for draft in filter(None, (transaction.draft(self._schedules, key) for key in keys)):
                draft.login = self._origins.after_login(draft.login, login)

        if keys:
            await self._registry.store.write(edit)

    async def pause_all(self, owner: str, *, by: str) -> None:
        """Pause the owner's schedules, and those of services whose tokens the owner made."""

        def edit(transaction: Transaction) -> None:
            for one in transaction.records(self._schedules).values():
                if owner in (one.owner, one.login.user) and (not one.paused or one.queue):
                    draft = transaction.draft(self._schedules, one.key)
                    assert draft is not None
                    draft.pause(why := f"Paused when the admin {by} ended {owner}'s tokens.")
                    message = f"The schedule {one.name}: {why}"
                    transaction.audit(AuditEntry(by, "schedule_paused", message, one.owner))

        await self._registry.store.write(edit)
