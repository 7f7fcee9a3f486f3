"""What is free in one pool while a decision is being made."""

import math
from collections.abc import Iterable

from .._model import Amounts, Hold
from .wants import Pool, Want

Free = dict[int, float]
"""By the position in `Amounts` of each field that is limited."""

_ROUNDING = 1e-6
_CLUSTERS = Amounts._fields.index("clusters")


def free_of(pool: Pool, use: Amounts) -> Free:
    return {
        Amounts._fields.index(key): most - getattr(use, key) for key, most in pool.limits.items()
    }


def is_within(need: Amounts, free: Free) -> bool:
    for index, amount in free.items():
        if need[index] > amount + _ROUNDING and need[index]:
            return False
    return True


def times_within(need: Amounts, free: Free) -> float:
    fits = ((amount + _ROUNDING) // need[at] for at, amount in free.items() if need[at])
    return max(min(fits, default=math.inf), 0)


def subtract(free: Free, need: Amounts, times: float = 1) -> None:
    for index in free:
        free[index] -= need[index] * times


class Room:
    def __init__(self, pool: Pool, cohort: "Room | None") -> None:
        self.pool, self.cohort = pool, cohort
        self.free, self.free_for_firm = free_of(pool, pool.use), free_of(pool, pool.firm)
        self.hold: Hold | None = None
        self.has_line = False
        """Whether a want has been found that waits for this pool."""
        self.is_closed = False
        """For a cohort: whether nobody may borrow, since a lender waits."""
        self._spare: Free = {}
        self._holder_starts_in = 0.0

    def has_own_room(self, want: Want, need: Amounts) -> bool:
        """With a hold, a want may pass if it ends before the holder can start, or leaves enough."""
        if not is_within(need, self.free):
            return False
        return not self._would_delay_holder(want) or is_within(need, self._spare)

    def can_borrow(self, want: Want, need: Amounts) -> bool:
        if self.cohort is None or self.cohort.is_closed or self._would_delay_holder(want):
            return False
        if need.clusters > self.free.get(_CLUSTERS, math.inf) and need.clusters:
            return False
        return is_within(want.firm, self.free_for_firm) and is_within(need, self.cohort.free)

    def could_ever_fit(self, need: Amounts) -> bool:
        return is_within(need, free_of(self.pool, Amounts()))

    def take(self, want: Want, need: Amounts) -> None:
        if self._would_delay_holder(want):
            subtract(self._spare, need)
        elif self.hold and self.hold.want == want.key:
            self.hold = None
        subtract(self.free, need)
        if self.cohort:
            subtract(self.free_for_firm, want.firm)

    def keep_for(self, hold: Hold, endings: Iterable[tuple[float, Amounts]]) -> None:
        """Work out when the holder is sure to fit, and what will be spare then."""
        self.hold, free, seconds = hold, dict(self.free), 0.0
        for ends_in, amounts in sorted(endings):
            if is_within(hold.amounts, free):
                break
            subtract(free, amounts, -1)
            seconds = ends_in
        if not is_within(hold.amounts, free):  # Nobody knows when, so anything could delay it.
            free, seconds = dict(self.free), 0
        subtract(free, hold.amounts)
        self._spare, self._holder_starts_in = free, seconds

    def _would_delay_holder(self, want: Want) -> bool:
        if self.hold is None or self.hold.want == want.key:
            return False
        return want.duration > self._holder_starts_in
