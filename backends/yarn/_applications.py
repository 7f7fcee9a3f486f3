"""Finds the gateway's applications, with one question to the ResourceManager for all of them."""

from collections import OrderedDict
from typing import Any

import skein

from gateway_server.backends import Member, TemporaryError

from .._shared_poll import SharedPoll
from ._application import application_name
from ._skein import Skein
from ._status import ACTIVE_STATES, is_active, is_running, refusal

_FRESH_FOR = 0.5
_ENDED_KEPT = 1000


class Applications:
    def __init__(self, connection: Skein, tag: str) -> None:
        self._skein, self._tag = connection, tag
        self._active = SharedPoll(lambda: self._search(states=ACTIVE_STATES))
        self._ended = OrderedDict[str, Any]()

    def close(self) -> None:
        self._active.close()

    async def active(self) -> list[Any]:
        """Return the reports of those that have not ended. The list may be a moment old."""
        return await self._active.recent(_FRESH_FOR)

    async def all_of(self, member: Member) -> list[Any]:
        """Ask afresh. A member has two if a submit that had timed out went through after all."""
        states = list(skein.model.ApplicationState.values())
        return _own(
            member, await self._search(states=states, name=application_name(member.cluster))
        )

    async def of(self, member: Member) -> Any:
        """Return the report of the member's application, or None if YARN knows of none."""
        if found := _own(member, await self.active()):
            return found[0]
        if member.cluster in self._ended:
            return self._ended[member.cluster]
        found = await self.all_of(member)
        if found and not is_active(found[0]):
            self._ended[member.cluster] = found[0]
            if len(self._ended) > _ENDED_KEPT:
                self._ended.popitem(last=False)
        return found[0] if found else None

    async def _search(self, **criteria: Any) -> list[Any]:
        try:
            reports = await self._skein.driver(lambda driver: driver.get_applications(**criteria))
        except skein.DriverError as error:
            raise TemporaryError(str(refusal(error))) from error
        return [report for report in reports if self._tag in report.tags]


def _own(member: Member, reports: list[Any]) -> list[Any]:
    """Return the member's applications. Anybody can copy a name and a tag, but not a user.

    They are in the order in which their schedulers check in, and all but the first are turned away.
    """
    wanted = application_name(member.cluster), member.owner
    own = [report for report in reports if (report.name, report.user) == wanted]
    return sorted(
        own, key=lambda report: (not is_running(report), not is_active(report), report.id)
    )
