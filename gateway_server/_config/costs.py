"""The section `c.Costs`."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from traitlets import Bool, Unicode
from traitlets.config import Configurable

from .._errors import StartupError
from .._model import Budget, CostRules, Price, parse_tags
from .._text import listed, normal_name, shown, suggestion
from ..traits import Duration, Names, _Parsed, _ParsedDict

_Terms = dict[str, Any]
"""A budget's `amount`, and whatever else the admin has given for it alone."""

_PRICE_KEYS = {"core": "core", "cores": "core", "memory": "memory", "gpu": "gpu", "gpus": "gpu"}


class _Prices(_ParsedDict[dict[str, float]]):
    info_text = "prices by backend"

    def parse(self, value: object) -> dict[str, dict[str, float]]:
        if not (isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())):
            example = "{'local': {'core': 0.04}}"
            raise ValueError(f"takes prices by backend, as in {example}, not {shown(value)}")
        prices = {}
        for name, given in value.items():
            own = _with_known_keys(given, _PRICE_KEYS)
            price = {_PRICE_KEYS[key]: _money(one) for key, one in own.items()}
            prices[str(name).strip().lower()] = price
        return prices


class _Threshold(_Parsed[float]):
    info_text = "share"

    def parse(self, value: object) -> float:
        return _threshold(value)


class _Budget(_Parsed[_Terms]):
    info_text = "budget"

    def parse(self, value: object) -> _Terms:
        return _terms(value)


class _Budgets(_ParsedDict[_Terms]):
    info_text = "budgets by name"

    def parse(self, value: object) -> dict[str, _Terms]:
        if not isinstance(value, Mapping):
            raise ValueError(f"takes budgets by name, as in {{'x': 500}}, not {shown(value)}")
        return dict(self.entry(str(name), terms) for name, terms in value.items())

    def entry(self, name: str, given: object) -> tuple[str, _Terms]:
        return normal_name(name), _terms(given)


class _TagBudgets(_Budgets):
    def entry(self, name: str, given: object) -> tuple[str, _Terms]:
        tag, equals, value = name.partition("=")
        if not equals:
            raise ValueError(f"takes tags such as 'project=apollo', not {shown(name)}")
        terms = _terms(given, "users", "groups")
        if not (terms.get("users") or terms.get("groups")):
            raise ValueError(
                f"must say who may use {shown(name)}, as in {{'amount': 500, 'groups': ['ml']}}. "
                "For everybody, give 'users': '*'"
            )
        return "=".join(*parse_tags({tag: value}).items()), terms


class Costs(Configurable):
    """Prices, and budgets for each calendar month in UTC.

    A budget is an amount, or a dict of its `amount` and its own `warn_at` or `stop_running`.
    """

    prices = _Prices(
        help="By backend, what an hour costs of one `core`, one GiB of `memory` and one `gpu`, "
        "such as `{'local': {'core': 0.04, 'memory': 0.005}}`. What is left out is free."
    ).tag(config=True)
    currency = Unicode("USD", help="The word that is shown after amounts.").tag(config=True)
    user_budget = _Budget(None, allow_none=True, help="The budget of each user.").tag(config=True)
    user_budgets = _Budgets(help="The budgets of named users, instead of `user_budget`.").tag(
        config=True
    )
    group_budgets = _Budgets(help="The budgets for all members of a group together.").tag(
        config=True
    )
    tag_budgets = _TagBudgets(
        help="The budgets of tags, each with the `users` or `groups` who may use the tag, such as "
        "`{'project=apollo': {'amount': 500, 'groups': ['ml']}}`."
    ).tag(config=True)
    warn_at = _Threshold("80%", help="Users are warned when so much of a budget is spent.").tag(
        config=True
    )
    stop_running = Bool(
        False, help="Whether a budget that is spent also stops the clusters and jobs that run."
    ).tag(config=True)
    check_period = Duration(30, help="How often budgets are compared with the month's cost.").tag(
        config=True, positive=True
    )

    def rules(self, backends: Collection[str]) -> CostRules:
        for name in self.prices.keys() - backends:
            raise StartupError(
                f"c.Costs.prices names {shown(name)}, but the backends are {listed(backends)}."
            )
        kinds = {"user": self.user_budgets, "group": self.group_budgets, "tag": self.tag_budgets}
        named = [self._budget(kind, *one) for kind, all in kinds.items() for one in all.items()]
        of_each = self._budget("user", "", self.user_budget) if self.user_budget else None
        prices = {name: Price(**price) for name, price in self.prices.items()}
        if (named or of_each) and not any(map(any, prices.values())):
            raise StartupError("c.Costs has budgets but no prices, so nothing would count.")
        budgets = {budget.key: budget for budget in named}
        return CostRules(self.currency.strip(), prices, budgets, of_each, self.check_period)

    def _budget(self, kind: str, name: str, terms: _Terms) -> Budget:
        usual: _Terms = {"warn_at": self.warn_at, "stop_running": self.stop_running}
        return Budget(kind, name, **usual | terms)


def _terms(value: object, *more_keys: str) -> _Terms:
    given = value if isinstance(value, Mapping) else {"amount": value}
    terms = _with_known_keys(given, ("amount", "warn_at", "stop_running", *more_keys))
    if "amount" not in terms:
        raise ValueError(f"needs an amount in {shown(value)}")
    if not isinstance(terms.get("stop_running", False), bool):
        raise ValueError(
            f"takes True or False for stop_running, not {shown(terms['stop_running'])}"
        )
    parsers = {"amount": _money, "warn_at": _threshold, "stop_running": bool}
    return {key: parsers.get(key, _names)(one) for key, one in terms.items()}


def _with_known_keys(given: Mapping[Any, Any], known: Collection[str]) -> dict[str, Any]:
    values = {str(key).strip().lower(): value for key, value in given.items()}
    for key in values.keys() - known:
        raise ValueError(f"has no {shown(key)}.{suggestion(key, known)} It takes {listed(known)}")
    return values


def _money(value: object) -> float:
    """A comma is refused, since it parts thousands in some countries and decimals in others."""
    is_plain = re.fullmatch(r"[\d.]+(e-?\d+)?", text := str(value).strip().lower())
    if not (is_plain and text.count(".") < 2 and text != "." and float(text) < math.inf):
        raise ValueError(f"takes plain amounts such as 1500 or 0.04, not {shown(value)}")
    return float(text)


def _threshold(value: object) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) *(%?)", str(value).strip())
    if not (found and 0 < (share := float(found[1]) / (100 if found[2] else 1)) <= 1):
        raise ValueError(f"takes a share such as 0.8 or '80%', not {shown(value)}")
    return share


def _names(value: object) -> frozenset[str]:
    return frozenset(Names().parse(value))
