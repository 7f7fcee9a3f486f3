"""The section `c.Quotas`."""

import math
from collections.abc import Callable, Collection, Mapping

from traitlets.config import Configurable

from .._errors import StartupError
from .._model import Amounts, QuotaRules
from .._text import listed, normal_name, shown, suggestion
from .._units import parse_cores, parse_size
from ..traits import _ParsedDict

_LEAST_MEMORY = 1024**2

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

    def rules(self, backends: Collection[str]) -> QuotaRules:
        for name in self.backends.keys() - backends:
            raise StartupError(
                f"c.Quotas.backends names {shown(name)}, but the backends are {listed(backends)}."
            )
        return QuotaRules(
            self.user, self.user_overrides, self.group_overrides, self.group_pools, self.backends
        )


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
