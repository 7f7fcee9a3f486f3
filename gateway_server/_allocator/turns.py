"""Fair share: the order in which users come to what is free.

The team that has lately had least of its share goes first, and within it the user who has.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

from .._model import Fairness
from .wants import Want

# What a user holds now counts this much beside their recent average. Without it, one user would
# get all that is free at one moment. With much more, those who ask for large pieces would gain.
_WEIGHT_OF_THE_PRESENT = 0.05

_Account = tuple[str, str]
"""A team and a user."""


@dataclass(frozen=True, slots=True)
class Standing:
    """Users' shares of the whole site, by team and user."""

    fairness: Fairness
    recent: Mapping[_Account, float] = field(default_factory=dict)
    """An average over time, in which the past counts half after each half-life."""
    present: Mapping[_Account, float] = field(default_factory=dict)


class Turns:
    """Serves wants in fair order, which changes as users are charged."""

    def __init__(self, wants: Iterable[Want], standing: Standing) -> None:
        self._fairness = fairness = standing.fairness
        used = defaultdict(float, standing.recent)
        for account, share in standing.present.items():
            used[account] += _WEIGHT_OF_THE_PRESENT * share
        used_by_team = defaultdict[str, float](float)
        for (team, _), share in used.items():
            used_by_team[team] += share
        self._wants = defaultdict[_Account, list[Want]](list)
        for want in sorted(wants, key=attrgetter("rank"), reverse=True):
            self._wants[want.team, want.owner].append(want)
        # In both heaps, an entry is the use over the weight, a time that breaks ties, and a name.
        self._users = defaultdict[str, list[tuple[float, float, str]]](list)
        for (team, user), own in self._wants.items():
            score = used[team, user] / fairness.user_weights.get(user, 1)
            heapq.heappush(self._users[team], (score, own[-1].rank[1], user))
        self._teams = sorted(
            (used_by_team[team] / fairness.group_weights.get(team, 1), users[0][1], team)
            for team, users in self._users.items()
        )

    def take(self) -> Want | None:
        """Remove and return the next want. Call `charge` or `put_back` before taking another."""
        while self._teams:
            if not (users := self._users[team := self._teams[0][2]]):
                heapq.heappop(self._teams)
            elif own := self._wants[team, users[0][2]]:
                return own.pop()
            else:
                heapq.heappop(users)
        return None

    def put_back(self, want: Want) -> None:
        self._wants[want.team, want.owner].append(want)

    def charge(self, want: Want, units: int = 1) -> None:
        cost, fairness = _WEIGHT_OF_THE_PRESENT * want.cost * units, self._fairness
        _charge_first(self._users[want.team], cost / fairness.user_weights.get(want.owner, 1))
        _charge_first(self._teams, cost / fairness.group_weights.get(want.team, 1))


def _charge_first(heap: list[tuple[float, float, str]], cost: float) -> None:
    score, time, name = heap[0]
    heapq.heapreplace(heap, (score + cost, time, name))


def places(
    wants: Iterable[Want], pools: Mapping[str, str | None], firsts: set[str], standing: Standing
) -> dict[str, int]:
    """Number the wants from 1, in the order in which they would get room if nothing changed.

    Each pool has a line of its own. `pools` names the one that each want waits for, or None if it
    waits for a slot. `firsts` have room held for them.
    """
    waiting = [want for want in wants if want.key in pools]
    turns, order = Turns([want for want in waiting if want.key not in firsts], standing), []
    while want := turns.take():
        order.append(want)
        turns.charge(want, want.count)
    lengths, found = Counter[str](), {}
    for want in (*(one for one in waiting if one.key in firsts), *order):
        lengths[line := pools[want.key] or want.owner] += 1
        found[want.key] = lengths[line]
    return found
