"""Fifty users of mixed habits keep a site full for two weeks. Only the allocator is real."""

import json
import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import pytest

from gateway_server._allocator import HoldTimer, Pool, Site, Standing, Want, allocate, shares
from gateway_server._model import Amounts, Fairness, QuotaRules
from gateway_server._registry.usage import DAY, Account

CORES, STEP, DAYS, POOL = 600, 300, 14, "backend:main"
FAIRNESS = Fairness({"ml": 3, "geo": 2}, {"user0": 2, "user7": 2, "user13": 0.5})
SCALE = shares.Scale(QuotaRules(backends={"main": {"cores": CORES}}))


@dataclass(frozen=True)
class Habit:
    cores: tuple
    steps: tuple
    states_a_limit: bool
    workers: int = 1
    is_busy: bool = True


SWEEPS = Habit((1, 2), (1, 4), True, workers=40)
SESSIONS = Habit((2, 4), (6, 36), False, workers=10)
NIGHTLY = Habit((8, 24), (3, 18), True)
LARGE = Habit((32, 64), (4, 16), False)
NOW_AND_THEN = Habit((1, 8), (1, 6), False, is_busy=False)
USERS = {
    f"user{number}": (("ml", "geo", "")[number % 3], habit)
    for number, habit in enumerate([SWEEPS, SESSIONS, NIGHTLY, LARGE, NOW_AND_THEN] * 10)
}


class FullSite:
    def __init__(self, seed, fairness):
        self.random, self.fairness, self.now = random.Random(seed), fairness, 0
        self.waiting, self.running, self.holds = {}, [], {}
        self.timer, self.ledger = HoldTimer(fairness.hold_for), defaultdict(lambda: [0, 0, 0, 0])
        self.had, self.longest_waits = Counter(), Counter()
        for _ in range(DAYS * DAY // STEP):
            self.running = [one for one in self.running if one[0] > self.now]
            self._ask()
            self._decide()
            self._account()
        for want, _ in self.waiting.values():
            self._note_wait(want)

    def _ask(self):
        queued = Counter(want.owner for want, _ in self.waiting.values())
        for user, (team, habit) in USERS.items():
            more = 3 - queued[user] if habit.is_busy else self.random.random() < 0.02
            for number in range(more):
                size, seconds = (
                    self.random.randint(*habit.cores),
                    self.random.randint(*habit.steps) * STEP,
                )
                limit = seconds * self.random.uniform(1, 2) if habit.states_a_limit else math.inf
                key, needs = f"{user}/{self.now}/{number}", ((POOL, Amounts(cores=size)),)
                rank, cost = (0, self.now), size / CORES
                want = Want(
                    key, user, team, needs, cost, rank, self.now, habit.workers, duration=limit
                )
                self.waiting[key] = want, seconds

    def _decide(self):
        present = Counter()
        for _, _, want, cores in self.running:
            present[want.team, want.owner] += cores / CORES
        pool = Pool({"cores": CORES}, Amounts(cores=sum(one[3] for one in self.running)))
        wants = {key: want for key, (want, _) in self.waiting.items()}
        holds = self.timer.review(self.holds, wants, self.now)
        site = Site(self.now, {POOL: pool}, {}, holds, self.timer.may_hold, self._endings)
        days = shares.days_to_read(self.fairness, self.now)
        ledger = {one: used for one, used in self.ledger.items() if one.day in days}
        recent = shares.recent_shares(ledger, SCALE, self.fairness, self.now)
        decision = allocate(list(wants.values()), site, Standing(self.fairness, recent, present))
        self.timer.note_grants(decision.grants)
        self.holds = decision.holds
        for key, units in decision.grants.items():
            want, seconds = self.waiting.pop(key)
            ends = self.now + seconds, self.now + want.duration
            self.running.append((*ends, want, want.needs[0][1].cores * units))
            self._note_wait(want)
            if units < want.count:
                self.waiting[key] = replace(want, count=want.count - units), seconds

    def _endings(self, pool):
        limited = (one for one in self.running if one[1] < math.inf)
        return [(latest - self.now, Amounts(cores=cores)) for _, latest, _, cores in limited]

    def _account(self):
        for _, _, want, cores in self.running:
            account = Account(self.now // DAY, want.owner, json.dumps([want.team]), "main", "{}")
            self.ledger[account][0] += cores * STEP
            self.had[want.owner] += cores * STEP
        self.now += STEP

    def _note_wait(self, want):
        habit = USERS[want.owner][1]
        self.longest_waits[habit] = max(self.longest_waits[habit], self.now - want.since)

    def deviations(self):
        """By busy user: what they had, over their share of what the light users left, less one."""
        found, total = {}, sum(self.had.values())
        for team in ("ml", "geo", ""):
            members = {user: habit for user, (own, habit) in USERS.items() if own == team}
            busy = {u: FAIRNESS.user_weights.get(u, 1) for u, h in members.items() if h.is_busy}
            of_team = total * FAIRNESS.group_weights.get(team, 1) / 6
            left = of_team - sum(self.had[user] for user in members.keys() - busy)
            for user, weight in busy.items():
                found[user] = self.had[user] / (left * weight / sum(busy.values())) - 1
        return found


@pytest.mark.parametrize("seed", [1, 2])
def test_shares_are_fair_the_site_is_full_and_nobody_waits_without_end(seed):
    site = FullSite(seed, FAIRNESS)
    worst = max(map(abs, site.deviations().values()))
    in_use = sum(site.had.values()) / (CORES * DAYS * DAY)
    waits = {habit.cores: round(seconds / 3600, 1) for habit, seconds in site.longest_waits.items()}
    print(f"Worst deviation {worst:.1%}, in use {in_use:.1%}, longest waits in hours {waits}")
    assert worst < 0.1
    assert in_use > 0.9
    assert site.longest_waits[NOW_AND_THEN] <= 2 * 3600
    # Three of the largest requests are several days' share for the user with the smallest.
    assert max(site.longest_waits.values()) < 5 * DAY
