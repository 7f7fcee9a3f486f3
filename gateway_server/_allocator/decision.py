"""One decision: who gets room now, and for whom room is held back.

Wants come in fair order, and each that fits is granted. The first that does not fit a pool gets a
**hold** on it once it has waited long enough. From then on others may pass only if they do not
delay it. A want holds a pool only while it fits all narrower ones, so no two holds deadlock.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .._model import NOTHING, Amounts, Hold, add_up
from .rooms import Free, Room, is_within, subtract, times_within
from .turns import Standing, Turns
from .wants import Site, Want

_NO_BORROWING = Hold("", NOTHING)


@dataclass(slots=True)
class Decision:
    grants: Counter[str] = field(default_factory=Counter)
    """Units by want, in the order of their first grants."""
    waiting: dict[str, str | None] = field(default_factory=dict)
    """For each want that is not granted in full, the pool that is short, or None for a slot."""
    holds: dict[str, Hold] = field(default_factory=dict)
    """By pool. A cohort's hold is for no want, and stops all borrowing."""
    owed: dict[tuple[str, str], Amounts] = field(default_factory=dict)
    """By cohort and backend's pool: what waits for the backend, though within its group's pool."""


def allocate(wants: Sequence[Want], site: Site, standing: Standing) -> Decision:
    return _Allocation(site, standing).decide(wants)


class _Allocation:
    def __init__(self, site: Site, standing: Standing) -> None:
        self._site, self._standing, self._decision = site, standing, Decision()
        self._slots = dict(site.slots)
        self._rooms = {key: Room(pool, None) for key, pool in site.pools.items()}
        for room in self._rooms.values():
            if cohort := room.pool.cohort:
                room.cohort = self._rooms[cohort]
                room.cohort.is_closed = cohort in site.holds
        self._unpromised: dict[str, Free] = {}

    def decide(self, wants: Sequence[Want]) -> Decision:
        decision, holders = self._decision, {hold.want for hold in self._site.holds.values()}
        for holder in _unless_outranked([one for one in wants if one.key in holders], wants):
            self._renew_holds(holder)
        turns = Turns(wants, self._standing)
        while want := turns.take():
            short = self._first_short(want)
            if short is not None:
                self._wait(want, short, was_holder=want.key in holders)
            elif self._lacks_slot(want):
                decision.waiting[want.key] = None
                self._release(want, 0)
            else:
                self._grant(want)
                if decision.grants[want.key] < want.count:
                    turns.put_back(want)
                turns.charge(want)
        decision.holds |= {key: room.hold for key, room in self._rooms.items() if room.hold}
        return decision

    def _renew_holds(self, want: Want) -> None:
        for key, need in want.needs:
            hold = self._site.holds.get(key)
            if hold and hold.want == want.key and self._rooms[key].could_ever_fit(need):
                self._rooms[key].keep_for(Hold(want.key, need), self._site.endings(key))

    def _first_short(self, want: Want) -> int | None:
        """Return the position among the want's needs of the first that cannot be met."""
        for position, (key, need) in enumerate(want.needs):
            room = self._rooms[key]
            if not (room.has_own_room(want, need) or room.can_borrow(want, need)):
                return position
        return None

    def _lacks_slot(self, want: Want) -> bool:
        is_first = want.takes_slot and want.key not in self._decision.grants
        return is_first and self._slots.get(want.owner, 1) < 1

    def _grant(self, want: Want) -> None:
        if want.takes_slot and want.key not in self._decision.grants and want.owner in self._slots:
            self._slots[want.owner] -= 1
        self._decision.grants[want.key] += 1
        cohorts = {}
        for key, need in want.needs:
            (room := self._rooms[key]).take(want, need)
            if room.cohort:
                cohorts[room.cohort] = need
        for cohort, need in cohorts.items():
            cohort.take(want, need)

    def _wait(self, want: Want, short: int, *, was_holder: bool) -> None:
        key, need = want.needs[short]
        room, self._decision.waiting[want.key] = self._rooms[key], key
        lacks_slot = self._lacks_slot(want)
        if was_holder:
            self._release(want, 0 if lacks_slot else short + 1)
        if lacks_slot:
            return
        is_owed = short > 0 and key.startswith("backend:") and self._note_debt(want, short)
        if room.has_line or not (room.could_ever_fit(need) and self._may_hold(key, want)):
            return
        room.has_line = True
        has_waited = self._site.now - want.since >= self._standing.fairness.hold_after
        if (has_waited or is_owed) and want.key not in self._decision.grants:
            for narrower, taken in want.needs[: short + 1]:
                if self._rooms[narrower].hold is None and self._may_hold(narrower, want):
                    hold = Hold(want.key, taken)
                    self._rooms[narrower].keep_for(hold, self._site.endings(narrower))

    def _may_hold(self, pool: str, want: Want) -> bool:
        return self._site.may_hold(pool, want.owner)

    def _release(self, want: Want, start: int) -> None:
        for key, _ in want.needs[start:]:
            if (hold := self._rooms[key].hold) and hold.want == want.key:
                self._rooms[key].hold = None

    def _note_debt(self, want: Want, short: int) -> bool:
        """Return whether borrowers must make way on the backend, for a want within its own pool."""
        narrower, (backend, need) = want.needs[:short], want.needs[short]
        cohorts = {one for key, _ in narrower if (one := self._rooms[key].pool.cohort)}
        cohorts = {one for one in cohorts if self._could_recall(one, backend, need)}
        if not cohorts:
            return False
        for key, _ in narrower:
            self._unpromised.setdefault(key, dict(self._rooms[key].free))
        missing = want.count - self._decision.grants[want.key]
        fitting = (times_within(taken, self._unpromised[key]) for key, taken in narrower)
        if not (units := int(min(missing, *fitting))):
            return False
        for key, taken in narrower:
            subtract(self._unpromised[key], taken, units)
        for cohort in cohorts:
            owed = self._decision.owed.get((cohort, backend), NOTHING)
            more = Amounts._make(units * amount for amount in need)
            self._decision.owed[cohort, backend] = add_up([owed, more])
            self._decision.holds[cohort] = _NO_BORROWING
        return True

    def _could_recall(self, cohort: str, backend: str, need: Amounts) -> bool:
        """Return whether the need would fit once the cohort's borrowers had made way."""
        borrowed, free = self._site.borrowed(cohort, backend), dict(self._rooms[backend].free)
        subtract(free, borrowed, -1)
        return any(borrowed) and is_within(need, free)


def _unless_outranked(holders: Sequence[Want], wants: Sequence[Want]) -> list[Want]:
    """A hold must not keep its owner's own want of a higher priority waiting."""
    first = {holder.owner: holder.rank[0] for holder in holders}
    for want in (one for one in wants if one.owner in first):
        first[want.owner] = min(first[want.owner], want.rank[0])
    return [holder for holder in holders if holder.rank[0] == first[holder.owner]]
