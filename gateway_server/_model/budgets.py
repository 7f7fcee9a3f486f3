"""Limits on what a user, a group or a tag may cost in a calendar month, in UTC."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..models import User
from .prices import Price
from .tags import Tags

EVERYBODY = "*"


class Payer(NamedTuple):
    """Whose budgets a cluster or job counts toward."""

    owner: str
    groups: Iterable[str]
    tags: Tags

    def budget_keys(self) -> Iterator[str]:
        yield f"user:{self.owner}"
        yield from (f"group:{group}" for group in self.groups)
        yield from (f"tag:{name}={value}" for name, value in self.tags.items())


@dataclass(frozen=True, slots=True)
class BudgetAlert:
    """That a budget is past its threshold. The leader stores these, and all replicas heed them."""

    is_spent: bool
    message: str


def worst_alert(alerts: Mapping[str, BudgetAlert], payer: Payer) -> BudgetAlert | None:
    found = filter(None, map(alerts.get, payer.budget_keys())) if alerts else ()
    return max(found, key=lambda alert: alert.is_spent, default=None)


@dataclass(frozen=True, slots=True)
class Budget:
    """`c.Costs` explains the fields."""

    kind: str
    name: str
    amount: float
    warn_at: float
    stop_running: bool
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    def is_open_to(self, user: User) -> bool:
        """Whether the user's work counts toward it or, for a tag's, may do so."""
        if self.kind == "tag":
            return bool(self.users & {user.name, EVERYBODY} or self.groups & user.groups)
        return self.name in (user.groups if self.kind == "group" else {user.name})

    def alert(self, spent: float, currency: str) -> BudgetAlert | None:
        whose = self.name if self.kind == "user" else f"the {self.kind} {self.name}"
        places = 4 if 0 < self.amount < 0.1 else 2
        budget = f"The budget of {whose}, {self.amount:,.{places}f} {currency} a month,"
        if spent >= self.amount:
            way_out = "until next month or until an admin raises it"
            then = "Nothing runs" if self.stop_running else "Nothing starts or grows"
            return BudgetAlert(True, f"{budget} is spent. {then} {way_out}.")
        if spent >= self.warn_at * self.amount:
            then = "running work is stopped" if self.stop_running else "nothing starts or grows"
            return BudgetAlert(
                False, f"{budget} is over {self.warn_at:.0%} spent. At its end, {then}."
            )
        return None


@dataclass(frozen=True, slots=True)
class CostRules:
    currency: str = "USD"
    prices: Mapping[str, Price] = field(default_factory=dict)
    budgets: Mapping[str, Budget] = field(default_factory=dict)
    """By key."""
    user_budget: Budget | None = None
    """For each user who is not in `budgets`."""
    check_period: float = 30

    @property
    def has_budgets(self) -> bool:
        return bool(self.budgets or self.user_budget)

    def budget(self, key: str) -> Budget | None:
        kind, _, name = key.partition(":")
        if key not in self.budgets and kind == "user" and self.user_budget:
            return replace(self.user_budget, name=name)
        return self.budgets.get(key)
