"""Prices and budgets."""

from ..._model import Budget
from ...models import User
from ..context import Context
from ..models import costs as models
from ..models.clusters import Create
from ..routing import Routes

routes = Routes("/api/v2")


@routes.add("POST", "/price")
async def get_price(context: Context, user: User, body: Create) -> models.PriceReport:
    """What an hour of such a cluster would cost. Nothing is created."""
    cost, warning = await context.clusters.price(user, body.request())
    hourly = round(cost.hourly, 6) if cost else None
    return models.PriceReport(hourly=hourly, currency=context.costs.rules.currency, warning=warning)


@routes.add("GET", "/budgets")
async def list_budgets(context: Context, user: User) -> models.BudgetList:
    """The budgets that you can spend from or, for an admin, all."""
    budgets, currency = await context.costs.budgets(user), context.costs.rules.currency
    return models.BudgetList(items=[_report(*one, currency) for one in budgets.items()])


def _report(budget: Budget, spent: float, currency: str) -> models.BudgetReport:
    alert = budget.alert(spent, currency)
    return models.BudgetReport(
        kind=budget.kind,
        name=budget.name,
        amount=budget.amount,
        spent=round(spent, 6),
        currency=currency,
        state=("spent" if alert.is_spent else "warning") if alert else "open",
        stop_running=budget.stop_running,
    )
