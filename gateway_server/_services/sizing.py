"""Changes to the number of workers that a cluster wants, within its caps and the quotas."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from .._errors import Invalid
from .._model import Cluster, FleetView, Group, Level, QuotaRules, allowance, payer_of, set_target
from .._text import counted, listed, shown
from .._units import parse_cores, parse_size
from ..backends import Resources

_LEAST_MEMORY = 1024**2


@dataclass(frozen=True, slots=True)
class Size:
    """A count of workers, or what they must have together."""

    count: int | None = None
    cores: float | str | None = None
    memory: float | str | None = None


@dataclass(frozen=True, slots=True)
class Sizing:
    """Changes one group of a draft. Each change returns a warning if it granted less."""

    cluster: Cluster
    group: str
    by: str
    quotas: QuotaRules
    fleet: FleetView

    def scale(self, count: int, *, wait_in_line: bool = False) -> str | None:
        group, was_in_line = self._forgive_failures(), self.cluster.groups[self.group].is_in_line
        allowed, warning = self._within_limits(count)
        capped, why_capped = self._within_caps(count)
        group.requested = min(count, self.cluster.spec.chain_room(self.group).workers)
        group.is_in_line = allowed < capped and (wait_in_line or self.cluster.is_in_line)
        if group.is_in_line:
            self._set_target(allowed)
            self.cluster.set_adaptive(self.group, False)
            group.limited, group.requested = None, capped
            self._note("in_line", f"Waiting in line for {self._in_words(capped)}.")
            return why_capped or self.fleet.spent_budget(payer_of(self.cluster))
        if (self._target, group.adaptive, was_in_line) != (allowed, False, False):
            self._set_target(allowed)
            self.cluster.set_adaptive(self.group, False)
            group.limited = None
            message = warning or f"Scaling to {self._in_words(allowed)}."
            self._note("scaled", message, Level.WARNING if warning else Level.INFO)
        return warning

    def adapt(self, minimum: int, maximum: int | None) -> str | None:
        """The bounds ignore quotas and other groups, which may leave more room later."""
        group = self._forgive_failures()
        _, capped = self._within_caps(minimum if maximum is None else maximum)
        least, limited = self._within_limits(minimum)
        self.cluster.set_adaptive(self.group, True)
        group.low_demand_since, group.is_in_line = None, False
        alone = self.cluster.spec.chain_room(self.group).workers
        group.minimum = min(minimum, alone)
        group.maximum = alone if maximum is None else min(maximum, alone)
        self._set_target(min(max(self._target, least), group.maximum))
        group.requested = max(self._target, group.minimum)
        most = self._in_words(group.maximum)
        self._note("adapting", f"Adapting between {group.minimum} and {most}.")
        return capped if self.cluster.is_in_line else limited or capped

    def stop_adapting(self) -> None:
        group = self.cluster.groups[self.group]
        if group.adaptive:
            self.cluster.set_adaptive(self.group, False)
            group.limited, group.requested = None, self._target
            self._note("scaled", f"Staying at {self._in_words(self._target)}.")

    @property
    def _target(self) -> int:
        return self.cluster.target(self.group)

    def _set_target(self, count: int) -> None:
        set_target(self.cluster, self.group, count, self.quotas, self.fleet)

    def _forgive_failures(self) -> Group:
        """Whoever asks again after failures gets a new attempt at once."""
        for part in map(self.cluster.groups.__getitem__, self.cluster.spec.chain(self.group)):
            part.failures, part.problem = 0, None
        return self.cluster.groups[self.group]

    def _within_limits(self, count: int) -> tuple[int, str | None]:
        capped, warning = self._within_caps(count)
        allowed = allowance(self.cluster, self.group, self.quotas, self.fleet)
        if capped <= allowed.workers:
            return capped, warning
        return int(allowed.workers), f"{_instead(int(allowed.workers), count)}. {allowed.why}"

    def _within_caps(self, count: int) -> tuple[int, str | None]:
        room = self.cluster.chain_room(self.group)
        if count <= room.workers:
            return count, None
        return room.workers, f"{_instead(room.workers, count)}: a cluster is capped at {room.cap}."

    def _in_words(self, workers: int) -> str:
        return self.cluster.in_words(self.group, workers)

    def _note(self, code: str, message: str, level: Level = Level.INFO) -> None:
        self.cluster.note(time.time(), code, message, level, by=self.by)


def group_named(cluster: Cluster, name: str | None) -> str:
    """Return the group's name as it is stored or, with no name, that of the first group."""
    if name is None:
        return next(iter(cluster.groups))
    if (group := name.strip().lower()) not in (known := cluster.spec.chains):
        raise Invalid(f"The cluster has no group {shown(name)}, only {listed(known)}.")
    if cluster.spec.groups[group].is_joined:
        raise Invalid(
            f"The workers of {group!r} were joined from other machines, so it cannot be scaled. "
            "Stop them there, or revoke their join ticket."
        )
    return group


def workers_for(each: Resources, size: Size) -> int:
    """Return how many workers with `each` it takes to have at least `size`."""
    if [size.count, size.cores, size.memory].count(None) == 3 or (
        size.count is not None and (size.cores, size.memory) != (None, None)
    ):
        raise Invalid("Give count, or else cores or memory.")
    if size.count is not None:
        return size.count
    cores = _amount("cores", size.cores, parse_cores)
    memory = _amount("memory", size.memory, parse_size)
    if 0 < memory < _LEAST_MEMORY:
        raise Invalid(f"memory is only {memory:.0f} bytes. Give a unit, as in '200 GB'.")
    return math.ceil(max(round(cores / each.cores, 6), memory / each.memory))


def _amount(name: str, value: float | str | None, parse: Callable[[object], float]) -> float:
    try:
        return 0 if value in (None, 0, "0") else parse(value)
    except ValueError as error:
        raise Invalid(f"{name} {error}.") from None


def _instead(allowed: int, asked: int) -> str:
    return f"Using {counted(allowed, 'worker')} instead of {shown(asked)}"
