"""The workers of running applications: containers, and the names by which they are claimed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import skein

from gateway_server.backends import Launch, Member

from ._application import encoded
from ._status import ACTIVE_CONTAINER_STATES

_CLAIM = "cluster-gateway/"
_MEMBER_NAME = re.compile(r"[a-z0-9-]{1,48}")


@dataclass(frozen=True, slots=True)
class WorkerContainers:
    containers: Mapping[str, Any]
    claims: Mapping[str, str]
    """Container ids by member name. The application master keeps them, so they outlive us."""

    @classmethod
    def read(cls, master: Any, expected: Sequence[Member] = ()) -> "WorkerContainers":
        """Ended containers pile up, so they are read only if an expected one is missing."""
        # The claims are read first, so that every claim's container is in the list.
        stored = master.kv.get_prefix(_CLAIM).items()
        claims = {key.removeprefix(_CLAIM): id.decode(errors="replace") for key, id in stored}
        for states in (ACTIVE_CONTAINER_STATES, list(skein.model.ContainerState.values())):
            found = cls({c.id: c for c in master.get_containers(states=states)}, claims)
            if all(found.container_of(worker) is not None for worker in expected):
                break
        return found

    def container_of(self, worker: Member) -> Any:
        claimed = worker.handle["container"] if worker.handle else self.claims.get(worker.name, "")
        return self.containers.get(claimed)

    def active(self, cluster: str) -> dict[str, str]:
        """Return container ids by name. An unclaimed one gets a name that no member has."""
        # The application's owner can write claims too, and names go into the gateway's log.
        names = {id: name for name, id in self.claims.items() if _MEMBER_NAME.fullmatch(name)}
        return {
            names.get(id, f"{cluster}-unclaimed-{id}"): id
            for id, container in self.containers.items()
            if str(container.state) in ACTIVE_CONTAINER_STATES
        }


def add(master: Any, worker: Launch) -> str:
    """Ask for a container and claim it. If the gateway dies in between, it is swept."""
    container = master.add_container(worker.member.group, env=encoded(worker.environment))
    master.kv.put(_CLAIM + worker.member.name, container.id.encode())
    return str(container.id)


def kill(master: Any, worker: Member) -> None:
    claimed = (
        worker.handle["container"]
        if worker.handle
        else master.kv.get(_CLAIM + worker.name, b"").decode()
    )
    if claimed:
        master.kill_container(claimed)
    master.kv.discard(_CLAIM + worker.name)
