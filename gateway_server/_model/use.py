"""What a cluster's workers, or a driver, have really used."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..backends import Resources


@dataclass(frozen=True, slots=True)
class Use:
    """`gateway_agent.use_history` explains the fields."""

    series: Mapping[str, Sequence[float | None]]
    """They are all as long as `seconds`."""
    groups: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(filter(None, self.series["seconds"]))

    def samples(self, *names: str) -> Iterator[tuple[float, ...]]:
        """Yield the seconds and these values of each sample that has them all."""
        rows = zip(*(self.series.get(name, ()) for name in ("seconds", *names)), strict=False)
        return (row for row in rows if None not in row)

    def total(self, name: str) -> float:
        """Return the series' values times their seconds, added up."""
        return sum(seconds * value for seconds, value in self.samples(name))

    def unused(self, held: str, used: str) -> float:
        return sum(seconds * max(a - b, 0) for seconds, a, b in self.samples(held, used))

    def most(self, name: str) -> float:
        return max(filter(None, self.series.get(name, ())), default=0)

    def peak_of(self, group: str) -> float:
        return self.groups.get(group, {}).get("peak", 0)

    def holding(self, held: Resources) -> "Use":
        """For a driver, which does not know its own size."""
        count = len(self.series["seconds"])
        sizes = {"cores": [held.cores] * count, "memory_limit": [float(held.memory)] * count}
        return replace(self, series={**self.series, **sizes})
