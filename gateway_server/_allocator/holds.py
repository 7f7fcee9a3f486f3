"""How long a hold may last.

Room that never comes free, as under a cluster that is never stopped, must not close a quota to
everybody. So a hold lapses, and its want rests for as long. Each next hold may last twice as long,
so that long jobs cannot outlast them all.
"""

from collections.abc import Container, Mapping

from .._model import Hold

_LONGEST_HOLD = 7 * 86400


class HoldTimer:
    def __init__(self, first_length: float) -> None:
        self.first_length = first_length
        self._turns: dict[tuple[str, str], tuple[float, float]] = {}
        """By pool and want: when the latest hold began, and how long it may last."""

    def review(
        self, holds: Mapping[str, Hold], wants: Container[str], now: float
    ) -> tuple[dict[str, Hold], set[tuple[str, str]]]:
        """Return the holds that may go on, and the pairs of a pool and a want that must rest."""
        held = {(pool, hold.want) for pool, hold in holds.items() if hold.want}
        self._turns = {pair: turn for pair, turn in self._turns.items() if pair[1] in wants}
        for pair in held:
            began, length = self._turns.setdefault(pair, (now, self.first_length))
            if now >= began + 2 * length:
                self._turns[pair] = now, min(2 * length, _LONGEST_HOLD)
        turns = self._turns.items()
        resting = {pair for pair, (began, length) in turns if length <= now - began < 2 * length}
        return {
            pool: one for pool, one in holds.items() if (pool, one.want) not in resting
        }, resting
