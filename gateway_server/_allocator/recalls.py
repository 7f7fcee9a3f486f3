"""Which borrowed workers must be given back."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._model import Amounts
from .rooms import Free, free_of, subtract
from .wants import Pool


class Loan(NamedTuple):
    """Workers of one shape whose owner's group is in a cohort. They may or may not be borrowed."""

    key: tuple[str, str]
    pools: tuple[str, ...]
    """All that they count toward."""
    each: Amounts
    workers: int
    rank: tuple[bool, float]
    """The highest goes first."""


def recall(
    loans: Sequence[Loan], pools: Mapping[str, Pool], owed: Mapping[tuple[str, str], Amounts]
) -> Counter[tuple[str, str]]:
    """Return how many workers of each loan must go.

    A group that keeps within its own pool is never refused, so a cohort can be overdrawn. Borrowers
    make way for that, and for what is `owed` on a backend. The use of `pools` must leave out what
    is being given back already.
    """
    free = {key: free_of(pool, pool.use) for key, pool in pools.items()}
    cohorts = {pool.cohort for pool in pools.values() if pool.cohort}
    for (_, backend), amounts in owed.items():
        subtract(free[backend], amounts)
    recalled, order = Counter[tuple[str, str]](), sorted(loans, key=lambda loan: loan.rank)[::-1]
    for cohort, short in [*((one, one) for one in sorted(cohorts)), *owed]:
        # A cluster loses its last worker only when no other has one to spare.
        for kept in (1, 0):
            for loan in (one for one in order if short in one.pools):
                groups = [free[key] for key in loan.pools if pools[key].cohort == cohort]
                while (
                    loan.workers - recalled[loan.key] > kept
                    and _relieves(loan.each, free[short])
                    and any(_relieves(loan.each, group) for group in groups)
                ):
                    recalled[loan.key] += 1
                    for key in loan.pools:
                        subtract(free[key], loan.each, -1)
    return recalled


def _relieves(each: Amounts, free: Free) -> bool:
    return any(round(amount, 3) < 0 < each[index] for index, amount in free.items())
