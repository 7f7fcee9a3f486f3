"""Which spares a backend should have. No I/O and no clock: only the facts given."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field

from ..._model import Amounts, Spare, add_up, times
from ...backends import Resources, Role
from .profiles import Profile

# From this share of their lifetime on, spares are replaced one by one, so that the pool stays full.
_AGEING_FROM = 0.75


@dataclass(frozen=True, slots=True)
class Room:
    """What a backend's capacity leaves, beside what clusters claim."""

    limits: Mapping[str, float]
    claimed: Amounts

    def holds(self, spares: Iterable[Spare | Profile]) -> bool:
        return self.beside(spares).is_within_limits

    def beside(self, spares: Iterable[Spare | Profile]) -> "Room":
        return Room(self.limits, add_up([self.claimed, *map(_amounts, spares)]))

    @property
    def is_within_limits(self) -> bool:
        use = self.claimed
        return all(
            getattr(use, key) <= most for key, most in self.limits.items() if key != "clusters"
        )


@dataclass(slots=True)
class Changes:
    dismissed: list[Spare] = field(default_factory=list)
    added: list[Profile] = field(default_factory=list)


def resize(
    wanted: Iterable[tuple[Profile, int]],
    spares: Collection[Spare],
    ready: Container[str],
    ages: Mapping[str, float],
    room: Room,
) -> Changes:
    """`spares` are those that no member holds, and `ages` are shares of their lifetime."""
    changes, by_profile = Changes(), defaultdict[tuple[str, str], list[Spare]](list)
    for spare in sorted(spares, key=lambda one: (one.key not in ready, ages[one.key], one.key)):
        if spare.is_free:
            by_profile[spare.pool, spare.likeness].append(spare)
    missing = []
    for profile, size in wanted:
        own = by_profile.pop((profile.pool.name, profile.likeness), [])
        kept = [spare for spare in own if ages[spare.key] < 1][:size]
        is_full = kept and len(kept) == size and all(spare.key in ready for spare in kept)
        if is_full and ages[kept[-1].key] >= _AGEING_FROM:
            kept.pop()
        names = {spare.key for spare in kept}
        changes.dismissed += [spare for spare in own if spare.key not in names]
        missing += [profile] * (size - len(kept))
    changes.dismissed += [spare for unwanted in by_profile.values() for spare in unwanted]
    room = room.beside(spares)
    for profile in missing:
        if room.holds([profile]):
            room = room.beside([profile])
            changes.added.append(profile)
    return changes


def in_the_way(spares: Iterable[Spare], ready: Container[str], room: Room) -> list[Spare]:
    """Return the free spares that must go, for the rest to fit. The least useful go first."""
    free = (spare for spare in spares if spare.is_free)
    going = []
    for spare in sorted(free, key=lambda s: (s.key not in ready, s.role is Role.WORKER, s.key)):
        if room.holds([spare]):
            room = room.beside([spare])
        else:
            going.append(spare)
    return going


def _amounts(spare: Spare | Profile) -> Amounts:
    resources: Resources = spare.resources if isinstance(spare, Spare) else spare.shape.resources
    return times(1, resources)._replace(workers=int(spare.role is Role.WORKER))
