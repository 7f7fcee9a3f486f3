"""What clusters and jobs cost, how much of each budget is spent, and who may use which tag."""

import asyncio
import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from .._errors import Forbidden, Invalid, OlderReplica, OverQuota
from .._model import (
    MOST_TAGS,
    Blueprint,
    Budget,
    Cluster,
    CostRules,
    Job,
    Payer,
    Tags,
    cost_so_far,
    hourly_cost,
    present_price,
    with_prices,
    worst_alert,
)
from .._registry import DAY, Registry, Transaction
from .._text import shown
from ..models import User

_MOST_TAG_SETS_A_DAY = 500
"""Each has a row in the ledger, which is kept for ever."""
_SHOWN_FOR_EACH_CLUSTER = 0.01
"""Seconds for which a sum is shown again. It reads all members, and every console asks for it."""


@dataclass(frozen=True, slots=True)
class Cost:
    amount: float
    hourly: float
    currency: str


class Costs:
    def __init__(self, registry: Registry, rules: CostRules) -> None:
        self.rules, self._registry, self._store = rules, registry, registry.store
        self._shown: dict[Budget, float] = {}
        self._shown_until, self._adding_up = -math.inf, asyncio.Lock()

    @property
    def are_known(self) -> bool:
        """Whether the site has prices, or has had some."""
        return bool(self._store.site.prices)

    async def record_prices(self) -> None:
        """Make the config's prices the site's, from now on."""

        def edit(transaction: Transaction) -> None:
            now, site = time.time(), transaction.site
            live = transaction.records(self._registry.clusters).values()
            oldest = min((cluster.created_at for cluster in live), default=now)
            if (prices := with_prices(site.prices, self.rules.prices, now, oldest)) != site.prices:
                transaction.site = replace(site, prices=prices)

        if self.rules.prices or self.are_known:
            await self._store.write(edit)

    def of_cluster(self, cluster: Cluster) -> Cost | None:
        return self._total(0, [cluster]) if self.are_known else None

    def of_job(self, job: Job) -> Cost | None:
        if not self.are_known:
            return None
        steps = filter(None, map(self._registry.jobs.get_live, job.after.values()))
        names = [
            name
            for one in (steps if job.steps else [job])
            for attempt in one.all_under_way
            for name in (attempt.run, one.spec.own_cluster and attempt.cluster)
        ]
        live = (self._registry.clusters.get_live(name) for name in names if name)
        return self._total(job.spent, list(filter(None, live)))

    def hourly_price(self, blueprint: Blueprint, counts: Mapping[str, int]) -> Cost | None:
        """A group with several backends is priced as if all its workers were on the first."""
        spec, prices = blueprint.spec, self._store.site.prices
        members = [(spec.scheduler, 1), *((spec.groups[name], n) for name, n in counts.items())]
        hourly = sum(
            count * present_price(prices, one.backend or blueprint.backend).hourly(one.resources)
            for one, count in members
        )
        return Cost(0, hourly, self.rules.currency) if self.are_known else None

    async def spending(self) -> dict[Budget, float]:
        """Return this month's cost for all budgets that are named or in use."""
        if not self.rules.has_budgets:
            return {}
        now = time.time()
        today = int(now // DAY)
        days = range(today + 1 - datetime.fromtimestamp(now, UTC).day, today + 1)
        spent = defaultdict(float, dict.fromkeys(self.rules.budgets, 0.0))
        for account, (*_, cost) in (await self._registry.usage(days, None)).items():
            payer = Payer(account.owner, json.loads(account.groups), json.loads(account.tags))
            for key in payer.budget_keys():
                spent[key] += cost
        return {one: spent[key] for key in sorted(spent) if (one := self.rules.budget(key))}

    async def budgets(self, user: User) -> dict[Budget, float]:
        """Return those that concern the user or, for an admin, all."""
        await self._registry.refresh()
        async with self._adding_up:
            if time.monotonic() >= self._shown_until:
                self._shown = await self.spending()
                lasts = _SHOWN_FOR_EACH_CLUSTER * len(self._registry.clusters.cached)
                self._shown_until = time.monotonic() + lasts
        spending = dict(self._shown)
        if own := self.rules.budget(f"user:{user.name}"):
            spending.setdefault(own, 0)
        return {one: spent for one, spent in spending.items() if user.admin or one.is_open_to(user)}

    def warning(self, user: User, tags: Tags) -> str | None:
        alert = worst_alert(self._store.site.alerts, Payer(user.name, user.groups, tags))
        return alert.message if alert else None

    async def check_payer(self, user: User, tags: Tags) -> None:
        """Alerts stop all else. There is none for a user who has yet to run anything."""
        own = self.rules.budget(f"user:{user.name}")
        if own and (alert := own.alert(0, self.rules.currency)):
            raise OverQuota(alert.message)
        if tags:
            await self._check_tags(user, tags)

    async def _check_tags(self, user: User, tags: Tags) -> None:
        if self._registry.replicas.has_older:
            raise OlderReplica("Tags need all of the gateway's replicas upgraded.")
        for tag in (f"{name}={value}" for name, value in tags.items()):
            if (budget := self.rules.budget(f"tag:{tag}")) and not budget.is_open_to(user):
                raise Forbidden(f"The tag {shown(tag)} has a budget that you may not use.")
        if len(tags) > MOST_TAGS:
            raise Invalid(f"With those of its pipeline, it has more than {MOST_TAGS} tags.")
        jobs, clusters = self._registry.jobs.cached, self._registry.clusters.cached
        used: list[Tags] = [*await self._registry.tags_used_today(user.name)]
        used += [one.spec.tags for one in jobs.values() if one.owner == user.name]
        used += [one.tags for one in clusters.values() if one.owner == user.name]
        sets = {frozenset(one.items()) for one in used if one}
        if len(sets) >= _MOST_TAG_SETS_A_DAY and frozenset(tags.items()) not in sets:
            raise OverQuota(f"A user may use {_MOST_TAG_SETS_A_DAY} different sets of tags a day.")

    def _total(self, spent: float, clusters: list[Cluster]) -> Cost:
        prices, now = self._store.site.prices, time.time()
        amount = spent + sum(cost_so_far(prices, one, now) for one in clusters)
        return Cost(amount, sum(hourly_cost(prices, one) for one in clusters), self.rules.currency)
