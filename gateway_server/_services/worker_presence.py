"""Which workers an agent is told of, and what it says of them.

The work is proportional to the number of members that have changed.
"""

from collections.abc import Mapping, Set
from dataclasses import replace

from .._model import (
    ARRIVED_PHASES,
    MemberRecord,
    MemberRole,
    Members,
    Phase,
    Presence,
    oldest_first,
)

_FEW, _NOBODY = 20, Members()


class JoinedWorkers:
    """Lists the names of a cluster's workers that have joined. A list is reused while it holds."""

    def __init__(self) -> None:
        self._seen = Members()
        self._joined: dict[str, MemberRecord] = {}
        self._lists: dict[str, tuple[list[str], list[str]]] = {}

    def of(self, members: Members, group: str) -> tuple[list[str], list[str]]:
        """Return the group's joined workers, oldest first, and those of them that must retire."""
        self._follow(members)
        if group not in self._lists:
            joined = oldest_first(one for one in self._joined.values() if one.group == group)
            retiring = [one.name for one in joined if one.phase is Phase.RETIRING]
            self._lists[group] = [one.name for one in joined], retiring
        return self._lists[group]

    def _follow(self, members: Members) -> None:
        for name in members.changed_since(self._seen):
            if self._joined.pop(name, None):
                self._lists.clear()
            if (member := members.get(name)) and member.phase in ARRIVED_PHASES:
                self._joined[name] = member
                self._lists.clear()
        self._seen = members


class Presences:
    """Enters one link's reports into members' records. Each report names all connected workers."""

    def __init__(self) -> None:
        self._entered: tuple[Members, Mapping[str, Presence]] = (_NOBODY, {})

    def enter(
        self, members: Members, reported: Mapping[str, Presence], expiring: Set[str], now: float
    ) -> None:
        # A record can be out of line only if it, or what is said of it, differs from the last time.
        # That holds even if the last time was never committed.
        records, said = self._entered
        news = {name for name, _ in reported.items() ^ said.items()}
        for name in members.changed_since(records) | news | expiring:
            worker = members.get(name)
            if worker is None or worker.role is not MemberRole.WORKER or worker.is_finishing:
                continue
            if (presence := reported.get(name, Presence.AWAY)) is not worker.presence:
                worker = replace(worker, presence=presence, presence_since=now)
            if name in expiring and worker.phase is not Phase.RETIRING:
                # Its creation has passed by any replica's clock.
                worker = replace(worker, retire_at=worker.created_at)
            members.put(worker)
        # A small cluster keeps no copy to compare with, since checking all its workers is cheap.
        self._entered = (members.copy() if len(members) > _FEW else _NOBODY, reported)
