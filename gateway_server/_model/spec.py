"""What is fixed when a cluster is created."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

from .._units import format_size
from ..backends import Resources
from .released_forms import DUMP_SPEC, LOAD_SPEC

DEFAULT_ENGINE = "dask"
DEFAULT_GROUP = "default"


@dataclass(frozen=True, slots=True)
class MemberSpec:
    """What the primary member, or each worker of one group, holds and runs."""

    resources: Resources
    threads: int
    command: tuple[str, ...]
    environment: dict[str, str]
    settings: dict[str, Any]
    threads_follow_cores: bool = False
    task_resources: dict[str, float] = field(default_factory=dict)
    """What tasks can ask the engine for, such as a GPU."""
    processes: int = 1
    """`threads` and `task_resources` are those of each."""
    extra_arguments: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Room:
    workers: int
    cap: str
    """The cap that is tightest, in words."""


@dataclass(frozen=True, slots=True)
class ClusterSpec:
    scheduler: MemberSpec
    groups: dict[str, MemberSpec]
    max_workers: int
    max_cores: float | None
    max_memory: int | None
    idle_timeout: float
    max_lifetime: float
    adaptive_period: float
    orphan_timeout: float = 0
    max_gpus: int | None = None
    engine_arguments: dict[str, Any] = field(default_factory=dict)
    """What only the cluster's engine understands."""

    def member(self, group: str | None) -> MemberSpec:
        """Return the spec of the group's workers or, for None, of the primary member."""
        return self.scheduler if group is None else self.groups[group]

    def room(self, group: str, beside: Mapping[str, int] | None = None) -> Room:
        """Return how many workers of `group` fit beside the scheduler and so many of each group."""
        others = [(self.groups[name].resources, count) for name, count in (beside or {}).items()]
        held = [(self.scheduler.resources, 1), *others]
        each = self.groups[group].resources
        rooms = [Room(self.max_workers - sum(n for _, n in others), f"{self.max_workers} workers")]
        if self.max_cores is not None:
            free = _millicores(self.max_cores) - sum(_millicores(r.cores) * n for r, n in held)
            cap = f"{self.max_cores:g} cores, the scheduler's included"
            rooms.append(Room(free // _millicores(each.cores), cap))
        if self.max_memory is not None:
            free = self.max_memory - sum(r.memory * n for r, n in held)
            cap = f"{format_size(self.max_memory)} of memory, the scheduler's included"
            rooms.append(Room(free // each.memory, cap))
        if self.max_gpus is not None and each.gpus:
            free = self.max_gpus - sum(r.gpus * n for r, n in held)
            rooms.append(Room(free // each.gpus, f"{self.max_gpus} GPUs"))
        return min(rooms, key=lambda room: room.workers)


StoredSpec: TypeAlias = Annotated[ClusterSpec, LOAD_SPEC, DUMP_SPEC]


def _millicores(cores: float) -> int:
    return round(cores * 1000)
