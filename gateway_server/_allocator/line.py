"""The line as the registry has it now: its decisions, and the places in it."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from .._model import (
    Cluster,
    QuotaRules,
    waits_for_room,
)
from .._registry import Registry
from . import shares
from .decision import Decision, allocate
from .holds import HoldTimer
from .survey import Survey
from .turns import Standing, places

_READ_USAGE_EVERY = 60
_PLACES_LAST = 1


@dataclass(frozen=True, slots=True)
class Place:
    number: int
    """From 1, among those that wait for the same quota."""
    is_held_for: bool
    is_for_slot: bool


class Line:
    """Any replica can work out places. Only the leader acts on decisions."""

    def __init__(self, registry: Registry, rules: QuotaRules, most_running: int) -> None:
        self.rules, self._registry, self.most_running = rules, registry, most_running
        self._scale, self._timer = shares.Scale(rules), HoldTimer(rules.fairness.hold_for)
        self._survey = Survey(registry, rules, most_running)
        self._recent: shares.Shares = {}
        self._read_at = self._placed_at = -math.inf
        self._placing_took = 0.0
        self._places: dict[str, Place] = {}

    def change_rules(self, rules: QuotaRules, most_running: int) -> None:
        """Those who wait keep the time that they have waited, and their holds."""
        self.rules, self.most_running, self._scale = rules, most_running, shares.Scale(rules)
        self._timer.first_length, self._read_at = rules.fairness.hold_for, -math.inf
        self._survey.change_rules(rules, most_running)

    @property
    def is_shared(self) -> bool:
        """Whether users can wait for each other at all."""
        return bool(self.rules.backends or self.rules.group_pools)

    async def read_usage(self) -> None:
        """Bring users' recent shares up to date, unless that has just been done."""
        if self.is_shared and time.monotonic() > self._read_at + _READ_USAGE_EVERY:
            fairness, now = self.rules.fairness, time.time()
            ledger = await self._registry.usage(shares.days_to_read(fairness, now), None)
            self._recent = await asyncio.to_thread(
                shares.recent_shares, ledger, self._scale, fairness, now
            )
            self._read_at = time.monotonic()

    def standing(self) -> Standing:
        fleet, fairness = self._registry.clusters.fleet(), self.rules.fairness
        present = shares.present_shares(fleet, self._scale, fairness) if self.is_shared else {}
        return Standing(fairness, self._recent, present)

    def decide(self, jobs: Mapping[str, int], clusters: list[Cluster]) -> Decision:
        """`jobs` has, by key, how many attempts each could begin now."""
        fleet = self._registry.clusters.fleet()
        wants, now = self._survey.wants(jobs, clusters, fleet), time.monotonic()
        holds = self._timer.review(fleet.holds, self._survey.known, now)
        if not wants:
            return Decision()
        site = replace(self._survey.site(wants, fleet), holds=holds, may_hold=self._timer.may_hold)
        decision = allocate(wants, site, self.standing())
        self._timer.note_grants(decision.grants)
        # The ledger is read seldom, and one user's quick jobs must not all go first meanwhile.
        for key, units in decision.grants.items():
            want = self._survey.known[key]
            used = shares.as_recent(want.cost * units * _READ_USAGE_EVERY, self.rules.fairness)
            account = want.team, want.owner
            self._recent[account] = self._recent.get(account, 0) + used
        return decision

    def place_of(self, key: str) -> Place | None:
        """Return None for a want that is about to get its room, or whose backend is drained."""
        age = time.monotonic() - self._placed_at
        # However long the line, working out places takes at most a tenth of the time.
        if age > 10 * self._placing_took and (age > _PLACES_LAST or key not in self._survey.known):
            began, self._places = time.monotonic(), self._work_out_places()
            self._placed_at = time.monotonic()
            self._placing_took = self._placed_at - began
        return self._places.get(key)

    def _work_out_places(self) -> dict[str, Place]:
        fleet, live = self._registry.clusters.fleet(), self._registry.jobs.cached
        jobs = {key: 1 for key, job in live.items() if waits_for_room(job)}
        wants, standing = self._survey.wants(jobs, list(fleet.clusters()), fleet), self.standing()
        site = replace(self._survey.site(wants, fleet), now=-math.inf)
        waiting = allocate(wants, site, standing).waiting
        firsts = {hold.want for hold in fleet.holds.values()}
        numbers = places(wants, waiting, firsts, standing)
        return {key: Place(n, key in firsts, waiting[key] is None) for key, n in numbers.items()}
