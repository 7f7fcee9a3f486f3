"""What the allocator is told. It knows nothing of jobs, clusters or workers."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from .._model import NOTHING, Amounts, Hold, Limits


@dataclass(frozen=True, slots=True)
class Want:
    """A request that waits for `count` units, each of which fits whole or not at all."""

    key: str
    owner: str
    team: str
    needs: tuple[tuple[str, Amounts], ...]
    """What one unit takes from each pool. The owner's pool comes first, and backends last."""
    cost: float
    """The share of the whole site that one unit is."""
    rank: tuple[float, float]
    """The lowest goes first among its owner's. The second number is the time of the request."""
    since: float
    """When it came into the line, by the clock of `Site.now`."""
    count: int = 1
    firm: Amounts = NOTHING
    """As much of a unit as cannot be borrowed."""
    duration: float = math.inf
    """The most seconds for which a unit keeps its room."""
    takes_slot: bool = False
    """Whether it adds one to its owner's jobs that are under way."""


@dataclass(frozen=True, slots=True)
class Pool:
    """A quota, as it is now."""

    limits: Limits
    use: Amounts
    cohort: str | None = None
    """The key of the pool from which this one may borrow."""
    firm: Amounts = NOTHING


@dataclass(frozen=True, slots=True)
class Site:
    now: float
    pools: Mapping[str, Pool]
    slots: Mapping[str, float] = field(default_factory=dict)
    """How many more jobs each owner may have under way. One who is left out has no limit."""
    holds: Mapping[str, Hold] = field(default_factory=dict)
    """By pool: those of the last decision, if they may go on."""
    may_hold: Callable[[str, str], bool] = lambda pool, owner: True
    endings: Callable[[str], Iterable[tuple[float, Amounts]]] = lambda pool: ()
    """For a pool: within how many seconds each amount is sure to be given back."""
    borrowed: Callable[[str, str], Amounts] = lambda cohort, backend: NOTHING
    """For the pools of a cohort and a backend: the most that a recall could free there."""


def job_key(key: str) -> str:
    return f"job/{key}"


def want_key(cluster: str, group: str | None = None) -> str:
    """Return the key of a whole cluster or build, or of the workers of one of its groups."""
    return f"cluster/{cluster}" if group is None else f"workers/{cluster}/{group}"
