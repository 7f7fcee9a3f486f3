"""How much of the site each user has had, from the ledger that reports of usage read too."""

import json
import math
from collections import defaultdict

from .._model import Amounts, Fairness, FleetView, QuotaRules, finite
from .._registry import DAY, Ledger

_MEASURED = "cores", "memory", "gpus"
_HALF_LIVES_READ = 6
_NOMINAL_CORES = 1000

Shares = dict[tuple[str, str], float]
"""By team and user."""


class Scale:
    """Measures an amount by the resource of which it takes the largest part of the site."""

    def __init__(self, rules: QuotaRules) -> None:
        self._capacity: dict[int, float] = {}
        for key in _MEASURED:
            for shared in (rules.backends, rules.group_pools):
                limits = [one[key] for one in shared.values() if 0 < one.get(key, 0) < math.inf]
                if limits:
                    self._capacity.setdefault(Amounts._fields.index(key), sum(limits))
        # Where cores have no limit they still count, or work without GPUs could cost nothing.
        pools = rules.backends or rules.group_pools
        workers = sum(finite(one).get("workers", 0) for one in pools.values())
        self._capacity.setdefault(Amounts._fields.index("cores"), workers or _NOMINAL_CORES)

    def share(self, amounts: tuple[float, ...]) -> float:
        return max(amounts[index] / capacity for index, capacity in self._capacity.items())


def days_to_read(fairness: Fairness, now: float) -> range:
    return range(int((now - _HALF_LIVES_READ * fairness.half_life) // DAY), int(now // DAY) + 1)


def recent_shares(ledger: Ledger, scale: Scale, fairness: Fairness, now: float) -> Shares:
    shares = defaultdict[tuple[str, str], float](float)
    for account, (cores, memory, gpus, _) in ledger.items():
        middle = (account.day * DAY + min(now, (account.day + 1) * DAY)) / 2
        weight = 0.5 ** ((now - middle) / fairness.half_life)
        team = fairness.team_of(json.loads(account.groups))
        share_seconds = scale.share((0, 0, cores, memory, gpus))
        shares[team, account.owner] += weight * as_recent(share_seconds, fairness)
    return dict(shares)


def as_recent(share_seconds: float, fairness: Fairness) -> float:
    """Return what so much use, just now, adds to a user's recent share."""
    return share_seconds * math.log(2) / fairness.half_life


def present_shares(fleet: FleetView, scale: Scale, fairness: Fairness) -> Shares:
    shares = defaultdict[tuple[str, str], float](float)
    for cluster in fleet.clusters():
        account = fairness.team_of(cluster.owner_groups), cluster.owner
        shares[account] += sum(map(scale.share, fleet.claims.of(cluster.name).values()))
    return dict(shares)
