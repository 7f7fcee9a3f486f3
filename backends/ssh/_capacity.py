"""The hosts as the admin lists them, and what fits on each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from traitlets import HasTraits, Integer, TraitError, TraitType, Unicode

from gateway_server.backends import Resources
from gateway_server.traits import Cores, Size


class _Entry(HasTraits):
    host = Unicode()
    port = Integer(22, min=1, max=65535)
    username = Unicode()
    address = Unicode()
    cores = Cores(1)
    memory = Size(0)
    gpus = Integer(0, min=0)


@dataclass(frozen=True, slots=True)
class Allocation:
    """What one member takes of a host. GPUs are given by their numbers."""

    cores: float
    memory: int
    gpus: list[int]


@dataclass(frozen=True, slots=True)
class HostSpec:
    host: str
    port: int
    username: str
    address: str
    """Where its members listen."""
    capacity: Resources

    @property
    def name(self) -> str:
        return self.host if self.port == 22 else f"{self.host}:{self.port}"

    def offer(self, wanted: Resources, held: Iterable[Allocation]) -> tuple[Any, Allocation] | None:
        """Return the host's rank for a member (higher is better) and its share, if it fits."""
        held = list(held)
        cores = round(self.capacity.cores - sum(one.cores for one in held) - wanted.cores, 3)
        memory = self.capacity.memory - sum(one.memory for one in held) - wanted.memory
        gpus = sorted(set(range(self.capacity.gpus)).difference(*(one.gpus for one in held)))
        if cores < 0 or memory < 0 or len(gpus) < wanted.gpus:
            return None
        # Hosts with GPUs are kept for those who need them. Otherwise the emptiest is best.
        wastes_gpus = bool(self.capacity.gpus and not wanted.gpus)
        rank = not wastes_gpus, min(cores / self.capacity.cores, memory / self.capacity.memory)
        return rank, Allocation(wanted.cores, wanted.memory, gpus[: wanted.gpus])


class Hosts(TraitType[list[HostSpec], Any]):
    info_text = "list"

    def make_dynamic_default(self) -> list[HostSpec]:
        return []

    def validate(self, obj: HasTraits, value: Any) -> list[HostSpec]:
        if not isinstance(value, list | tuple):
            raise TraitError("hosts takes a list of dicts, each with host, cores and memory.")
        specs = [one if isinstance(one, HostSpec) else _spec(one) for one in value]
        if len({spec.name for spec in specs}) < len(specs):
            raise TraitError("hosts names a host twice.")
        return specs


def _spec(given: Any) -> HostSpec:
    if not (isinstance(given, Mapping) and given.keys() >= {"host", "cores", "memory"}):
        raise TraitError(f"Each of hosts is a dict with host, cores and memory, unlike {given!r}.")
    if unknown := given.keys() - set(_Entry.class_trait_names()):
        known = ", ".join(_Entry.class_trait_names())
        raise TraitError(f"A host has no setting {unknown.pop()!r}. It takes: {known}.")
    entry = _Entry(**given)
    if entry.memory < 2**20:
        raise TraitError(f"The memory of {entry.host} needs a unit, as in '64 GiB'.")
    host, capacity = entry.host.strip(), Resources(entry.cores, entry.memory, entry.gpus)
    return HostSpec(
        host, entry.port, entry.username.strip(), entry.address.strip() or host, capacity
    )
