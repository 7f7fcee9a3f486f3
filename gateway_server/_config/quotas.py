"""The section `c.Quotas`."""

import math
from collections.abc import Callable, Collection, Mapping

from traitlets.config import Configurable

from .._errors import StartupError
from .._model import Amounts, Fairness, Quota, QuotaRules, finite
from .._text import listed, normal_name, shown, suggestion
from .._units import parse_cores, parse_size
from ..traits import Duration, _Parsed, _ParsedDict

_LEAST_MEMORY = 1024**2
_SHORTEST_HALF_LIFE, _LONGEST_HALF_LIFE = 3600, 60 * 86400

_LimitsByKey = dict[str, float]


class _Limits(_ParsedDict[float]):
    info_text = "limits"

    def parse(self, value: object) -> _LimitsByKey:
        return _limits(value)


class _LimitsByName(_ParsedDict[_LimitsByKey]):
    info_text = "limits by name"

    def parse(self, value: object) -> dict[str, _LimitsByKey]:
        if not (isinstance(value, Mapping) and all(isinstance(v, Mapping) for v in value.values())):
            raise ValueError(
                f"takes limits by name, as in {{'x': {{'cores': 8}}}}, not {shown(value)}"
            )
        return {normal_name(str(name)): _limits(limits) for name, limits in value.items()}


class _Weights(_ParsedDict[float]):
    info_text = "weights by name"

    def parse(self, value: object) -> dict[str, float]:
        try:
            assert isinstance(value, Mapping)
            weights = {normal_name(str(name)): float(one) for name, one in value.items()}
        except (AssertionError, TypeError, ValueError):
            weights = {"": 0}
        if not all(0 < weight < math.inf for weight in weights.values()):
            raise ValueError(
                f"takes positive numbers by name, as in {{'x': 2}}, not {shown(value)}"
            )
        return weights


class _Cohorts(_Parsed[list[list[str]]]):
    info_text = "lists of groups"

    def make_dynamic_default(self) -> list[list[str]]:
        return []

    def parse(self, value: object) -> list[list[str]]:
        if not isinstance(value, list | tuple):
            raise ValueError(f"takes lists of groups, as in [['ml', 'geo']], not {shown(value)}")
        lists = [value] if value and all(isinstance(one, str) for one in value) else value
        if not all(isinstance(one, list | tuple | set) and len(one) > 1 for one in lists):
            raise ValueError(f"takes lists of two or more groups, not {shown(value)}")
        return [sorted({normal_name(str(group)) for group in one}) for one in lists]


class Quotas(Configurable):
    """Limits on what is held at one time, over all clusters and backends."""

    user = _Limits(
        help="The limits for each user, such as `{'clusters': 3, 'memory': '256 GiB'}`."
    ).tag(config=True)
    group_overrides = _LimitsByName(
        help="The limits for each member of a group, instead of the same keys of `user`. "
        "Of a user's groups, the most generous counts."
    ).tag(config=True)
    user_overrides = _LimitsByName(
        help="The limits for named users, instead of `user` and `group_overrides`."
    ).tag(config=True)
    group_pools = _LimitsByName(help="The limits for all members of a group together.").tag(
        config=True
    )
    backends = _LimitsByName(help="The limits for everybody on a backend together.").tag(
        config=True
    )

    borrowing = _Cohorts(
        help="Lists of groups in `group_pools`, such as `[['ml', 'geo']]`. The groups of one list "
        "may borrow what the others do not use."
    ).tag(config=True)
    recall_notice = Duration(
        "2 minutes", help="How long a cluster is warned before its borrowed workers retire."
    ).tag(config=True)
    group_weights = _Weights(
        help="Groups' shares while requests wait, such as `{'ml': 2, 'geo': 1}`. A user counts "
        "toward the heaviest of theirs. Users who are in none have a weight of 1 together."
    ).tag(config=True)
    user_weights = _Weights(help="Users' shares within their group's. By default 1.").tag(
        config=True
    )
    half_life = Duration(
        "1 day", help="After this time, what a user has had counts half toward their share."
    ).tag(config=True)
    hold_after = Duration(
        "5 minutes", help="How long a request waits before room is held back for it."
    ).tag(config=True)
    hold_for = Duration(
        "1 hour", help="How long room is held back the first time, before others get it again."
    ).tag(config=True)

    def rules(self, backends: Collection[str]) -> QuotaRules:
        for name in self.backends.keys() - backends:
            raise StartupError(
                f"c.Quotas.backends names {shown(name)}, but the backends are {listed(backends)}."
            )
        if not (_SHORTEST_HALF_LIFE <= self.half_life <= _LONGEST_HALF_LIFE and self.hold_for):
            raise StartupError(
                "c.Quotas.half_life must be between an hour and 60 days, and hold_for more than 0."
            )
        times = self.half_life, self.hold_after, self.hold_for, self.recall_notice
        return QuotaRules(
            self.user,
            self.user_overrides,
            self.group_overrides,
            self.group_pools,
            self.backends,
            self._cohorts(),
            Fairness(self.group_weights, self.user_weights, *times),
        )

    def _cohorts(self) -> dict[str, Quota]:
        cohorts: dict[str, Quota] = {}
        for groups in self.borrowing:
            for group in groups:
                if group not in self.group_pools or group in cohorts:
                    lack = "is in two lists" if group in cohorts else "is not in group_pools"
                    near = suggestion(group, self.group_pools.keys() - {group})
                    raise StartupError(f"In c.Quotas.borrowing, {shown(group)} {lack}.{near}")
            pools = [finite(self.group_pools[group]) for group in groups]
            if any(pool.keys() != pools[0].keys() for pool in pools):
                raise StartupError(
                    f"In c.Quotas.borrowing, {listed(groups)} must limit the same keys."
                )
            limits = {key: sum(pool[key] for pool in pools) for key in pools[0]}
            cohort = Quota("cohort", ", ".join(groups), limits, groups=frozenset(groups))
            cohorts |= dict.fromkeys(groups, cohort)
        return cohorts


def _limits(value: object) -> _LimitsByKey:
    if not isinstance(value, Mapping):
        raise ValueError(f"takes limits such as {{'cores': 64}}, not {shown(value)}")
    limits = {}
    for given, limit in value.items():
        if (key := str(given).strip().lower()) not in Amounts._fields:
            near = suggestion(key, Amounts._fields)
            raise ValueError(
                f"has no limit {shown(given)}.{near} It takes {listed(Amounts._fields)}"
            )
        try:
            limits[key] = _amount(key, limit)
        except ValueError as error:
            raise ValueError(f"has a bad limit: {key} {error}") from None
    return limits


def _amount(key: str, limit: object) -> float:
    if limit is None or limit == math.inf:
        return math.inf
    if str(limit).strip() == "0":
        return 0
    parsers: dict[str, Callable[[object], float]] = {"cores": parse_cores, "memory": _memory}
    return parsers.get(key, _count)(limit)


def _memory(value: object) -> int:
    if 0 < (size := parse_size(value)) < _LEAST_MEMORY:
        raise ValueError(f"is only {size} bytes; give a unit, as in '256 GiB'")
    return size


def _count(value: object) -> int:
    if not (text := str(value).strip()).isdecimal():
        raise ValueError(f"takes a whole number, or None for no limit, not {shown(value)}")
    return int(text)
