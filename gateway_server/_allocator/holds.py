"""How long a hold may last, and who may have the next.

Room that never comes free, as under a cluster that is never stopped, must not close a quota to
everybody. So a hold lapses, and after any hold that was not met the pool rests for as long. Then
other owners come first. An owner's next hold may last twice as long, so that long jobs cannot
outlast them all.
"""

import math
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from .._model import Hold
from .wants import Want

_LONGEST_HOLD = 7 * 86400


@dataclass(slots=True)
class _History:
    """Of the holds on one pool."""

    holder: Want | None = None
    began: float = 0
    rests_until: float = -math.inf
    lengths: dict[str, float] = field(default_factory=dict)
    """How long the next hold may last, for each owner whose last one has lapsed."""
    passed_over: set[str] = field(default_factory=set)


class HoldTimer:
    def __init__(self, first_length: float) -> None:
        self.first_length, self._now = first_length, -math.inf
        self._histories = defaultdict[str, _History](_History)

    def review(
        self, holds: Mapping[str, Hold], wants: Mapping[str, Want], now: float
    ) -> dict[str, Hold]:
        """Return those of the last decision's holds that may go on."""
        decided_at, self._now = self._now, now
        for pool in {*self._histories, *(pool for pool, hold in holds.items() if hold.want)}:
            history = self._histories[pool]
            holder = wants.get(holds[pool].want) if pool in holds else None
            if history.holder and history.holder.key != (holder and holder.key):
                self._rest(history)
            elif history.holder:
                self._lapse_if_due(history, history.holder.owner)
            elif holder and now >= history.rests_until:
                history.holder, history.began = holder, now
            elif decided_at >= history.rests_until:  # Nobody else has wanted a hold.
                history.passed_over.clear()
        if not wants:
            self._histories = defaultdict(
                _History,
                {key: one for key, one in self._histories.items() if now < one.rests_until},
            )
        return {p: one for p, one in holds.items() if not one.want or self._histories[p].holder}

    def may_hold(self, pool: str, owner: str) -> bool:
        if (history := self._histories.get(pool)) is None:
            return True
        return self._now >= history.rests_until and owner not in history.passed_over

    def note_grants(self, granted: Container[str]) -> None:
        for history in self._histories.values():
            if (holder := history.holder) and holder.key in granted:
                history.holder = None
                history.lengths.pop(holder.owner, None)
                history.passed_over.clear()

    def _lapse_if_due(self, history: _History, owner: str) -> None:
        if self._now >= history.began + (length := history.lengths.get(owner, self.first_length)):
            history.lengths[owner] = min(2 * length, _LONGEST_HOLD)
            history.passed_over.add(owner)
            self._rest(history)

    def _rest(self, history: _History) -> None:
        history.holder, history.rests_until = None, self._now + (self._now - history.began)
