"""Tags, costs and budgets."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from ..._model import parse_tags
from ..._services import Cost
from .common import Reply

NewTags = Annotated[dict[str, Any], AfterValidator(parse_tags)]


class CostReport(Reply):
    amount: float
    """So far."""
    hourly: float
    """With the members that run now."""
    currency: str

    @classmethod
    def of(cls, cost: Cost | None) -> "CostReport | None":
        if cost is None:
            return None
        amount, hourly = round(cost.amount, 6), round(cost.hourly, 6)
        return cls(amount=amount, hourly=hourly, currency=cost.currency)


class PriceReport(Reply):
    hourly: float | None
    """Null if the site has no prices."""
    currency: str
    warning: str | None
    """That the price is for fewer workers than were asked for."""


class BudgetReport(Reply):
    kind: str
    """`user`, `group` or `tag`."""
    name: str
    amount: float
    spent: float
    """In this calendar month, in UTC."""
    currency: str
    state: Literal["open", "warning", "spent"]
    stop_running: bool
    """Whether running work is stopped when it is spent."""


class BudgetList(Reply):
    items: list[BudgetReport]
