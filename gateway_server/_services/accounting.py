"""Usage and the audit trail. Admins read everybody's, and others their own."""

import asyncio
import functools
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta

from .._errors import Invalid
from .._model import MOST_TAGS, tag_name
from .._registry import AuditFilter, Ledger, Registry, StoredEntry
from .._text import is_one_line, listed, normal_name, shown
from ..models import User
from .costs import Costs
from .permissions import require_admin

_PERIODS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
_DIMENSIONS = ("user", "group", "backend", *_PERIODS)
_TAG = "tag:"
_USUAL_DAYS = 30
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, slots=True)
class Usage:
    since: date
    until: date
    columns: list[str]
    rows: list[list[str | float]]
    currency: str | None


class Accounting:
    def __init__(self, registry: Registry, costs: Costs) -> None:
        self._registry, self._costs = registry, costs

    async def usage(
        self, user: User, of: str | None, by: str, since: date | None, until: date | None
    ) -> Usage:
        """Return the usage from `since` to `until`, both included.

        By `group`, a user's hours count in full for each of their groups.
        """
        dimensions, owner = _dimensions(by), _whose(user, of, "usage")
        until = until or datetime.now(UTC).date()
        since = since or until - timedelta(min(_USUAL_DAYS, until.toordinal()) - 1)
        if since > until:
            raise Invalid(f"since ({since}) must not be after until ({until}).")
        days = range((since - _EPOCH).days, (until - _EPOCH).days + 1)
        rows = await asyncio.to_thread(_summed, await self._registry.usage(days, owner), dimensions)
        columns = [*dimensions, "core_hours", "memory_gib_hours", "gpu_hours"]
        if not self._costs.are_known:
            return Usage(since, until, columns, [row[:-1] for row in rows], None)
        return Usage(since, until, [*columns, "cost"], rows, self._costs.rules.currency)

    async def audit(
        self, user: User, asked: AuditFilter, before: int | None, limit: int
    ) -> list[StoredEntry]:
        wanted = replace(
            asked,
            user=_whose(user, asked.user, "audit trail"),
            user_contains=normal_name(asked.user_contains),
            cluster=asked.cluster and _text("cluster", asked.cluster.lower()),
        )
        return await self._registry.audit.page(wanted, before, limit)


def _summed(ledger: Ledger, dimensions: list[str]) -> list[list[str | float]]:
    @functools.cache
    def labels(day: int) -> dict[str, str]:
        return {name: (_EPOCH + timedelta(day)).strftime(form) for name, form in _PERIODS.items()}

    parsed = functools.cache(json.loads)
    totals = defaultdict[tuple[str, ...], list[float]](lambda: [0, 0, 0, 0])
    for account, (cores, memory, gpus, cost) in ledger.items():
        named = {**labels(account.day), "user": account.owner, "backend": account.backend}
        named |= {_TAG + name: value for name, value in parsed(account.tags).items()}
        for group in ("group" in dimensions and parsed(account.groups)) or [""]:
            named["group"] = group
            total = totals[tuple(named.get(name, "") for name in dimensions)]
            total[:] = total[0] + cores, total[1] + memory, total[2] + gpus, total[3] + cost
    return [
        [
            *key,
            *(round(seconds / 3600, 6) for seconds in (cores, memory / 2**30, gpus)),
            round(cost, 6),
        ]
        for key, (cores, memory, gpus, cost) in sorted(totals.items())
    ]


def _whose(user: User, asked: str | None, what: str) -> str | None:
    if asked is None:
        return None if user.admin else user.name
    if (name := _text("user", asked)) != user.name:
        require_admin(user, f"read another's {what}")
    return name


def _text(field: str, text: str) -> str:
    if not is_one_line(text.strip()):
        raise Invalid(f"{field} takes a name, not {shown(text)}.")
    return normal_name(text)


def _dimensions(text: str) -> list[str]:
    words = list(dict.fromkeys(map(_dimension, text.lower().replace(",", " ").split())))
    if sum(word.startswith(_TAG) for word in words) > MOST_TAGS:
        raise Invalid(f"by takes up to {MOST_TAGS} tags.")
    return words


def _dimension(word: str) -> str:
    if word in _DIMENSIONS:
        return word
    if not word.startswith(_TAG):
        raise Invalid(f"by takes any of {listed([*_DIMENSIONS, 'tag:NAME'])}, not {shown(word)}.")
    try:
        return _TAG + tag_name(word.removeprefix(_TAG))
    except ValueError as error:
        raise Invalid(f"by {error}.") from None
