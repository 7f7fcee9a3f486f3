"""The admin's choices for how room is shared out while requests wait for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

NO_TEAM = ""
"""The team of all users who are in no group that has a weight."""


@dataclass(frozen=True, slots=True)
class Fairness:
    """`c.Quotas` explains the fields. Times are in seconds."""

    group_weights: Mapping[str, float] = field(default_factory=dict)
    user_weights: Mapping[str, float] = field(default_factory=dict)
    half_life: float = 86400
    hold_after: float = 300
    hold_for: float = 3600
    recall_notice: float = 120

    def team_of(self, groups: Iterable[str]) -> str:
        """Return the one of these groups whose share a user's requests count toward."""
        weighted = sorted(self.group_weights.keys() & groups)
        return max(weighted, key=self.group_weights.__getitem__, default=NO_TEAM)
