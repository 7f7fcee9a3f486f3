"""Which Dask workers have work or state that no other worker could take over."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..link import log
from .demand import Groups, Members, group_for

# A costly worker that helps out with plain tasks may be asked to leave while they are this brief.
_BRIEF = 5
_UNFINISHED = frozenset(["waiting", "no-worker", "queued", "processing"])

_Restriction = tuple[frozenset[str], frozenset[str]]


class Pins:
    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._restricted: dict[Any, _Restriction] = {}
        self._restrictions = Counter[_Restriction]()

    def note_transition(self, key: Any, state: str) -> None:
        """Follow the tasks that name their workers, since a search of all tasks would be slow."""
        if state == "waiting":
            task = self._scheduler.tasks[key]
            addresses, hosts = task.worker_restrictions, task.host_restrictions
            if (addresses or hosts) and not task.loose_restrictions and key not in self._restricted:
                restriction = frozenset(addresses or ()), frozenset(hosts or ())
                self._restricted[key] = restriction
                self._restrictions[restriction] += 1
        elif key in self._restricted and state not in _UNFINISHED:
            restriction = self._restricted.pop(key)
            self._restrictions[restriction] -= 1
            if not self._restrictions[restriction]:
                del self._restrictions[restriction]

    def members(self, groups: Groups, members: Members) -> set[str]:
        """Return the members that adapting must not retire."""
        addresses = {*self._named_by_tasks(), *self._kept_by_plugins()}
        pinned = set()
        for name, group in groups.items():
            helps_out = bool(group["resources"]) and group_for({}, groups) != name
            for member in group["members"]:
                for worker in members.get(member, ()):
                    is_busy = _has_own_work(worker) if helps_out else worker.processing
                    if is_busy or worker.actors or worker.address in addresses:
                        pinned.add(member)
        return pinned

    def _named_by_tasks(self) -> Iterator[str]:
        scheduler = self._scheduler
        for addresses, hosts in self._restrictions:
            yield from addresses
            for host in hosts:
                found = scheduler.host_info.get(scheduler.coerce_hostname(host), {})
                yield from found.get("addresses", ())

    def _kept_by_plugins(self) -> set[str]:
        """Dask's shuffle keeps the workers that take part in it this way, and so may any plugin."""
        scheduler = self._scheduler
        free = list(scheduler.workers.values())
        for name, plugin in list(scheduler.plugins.items()):
            try:
                free = list(plugin.valid_workers_downscaling(scheduler, free))
            except Exception:
                log.debug("The plugin %s did not say which workers may go.", name, exc_info=True)
        return set(scheduler.workers) - {worker.address for worker in free}


def _has_own_work(worker: Any) -> bool:
    return bool(worker.long_running) or any(
        task.resource_restrictions or worker.executing.get(task, 0) > _BRIEF
        for task in worker.processing
    )
