"""Warns of groups' names that look mistyped. A login may know any group, so none is refused."""

from collections.abc import Iterable, Iterator

from .._model import CostRules, QuotaRules
from .._text import shown, suggestion
from ..auth import Authenticator


def misspelt_groups(
    quotas: QuotaRules, costs: CostRules, authenticators: Iterable[Authenticator]
) -> Iterator[str]:
    known = {*quotas.group_pools, *(group for one in authenticators for group in one.groups)}
    named = {
        "Quotas.group_weights": set(quotas.fairness.group_weights),
        "Costs.group_budgets": {one.name for one in costs.budgets.values() if one.kind == "group"},
    }
    for setting, groups in named.items():
        for group in sorted(groups - known):
            if near := suggestion(group, known):
                yield f"c.{setting} names {shown(group)}, which has no pool or listed users.{near}"
