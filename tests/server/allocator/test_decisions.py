"""The allocator's rules, one decision at a time."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_server._allocator import (
    HoldTimer,
    Loan,
    Pool,
    Site,
    Standing,
    Want,
    allocate,
    places,
    recall,
)
from gateway_server._model import Amounts, Fairness, Hold

BACKEND, LONG_AGO = "backend:main", -1000


def cores(count):
    return Amounts(cores=count)


def pool(limit, used=0, **more):
    return Pool({"cores": limit}, cores(used), **more)


def want(key, size=1, *, pools=(BACKEND,), team="", since=0, priority=0, **more):
    """Its owner is the key's first letter."""
    needs = tuple((one, cores(size)) for one in pools)
    return Want(key, key[0], team, needs, size / 100, (-priority, since), since, **more)


def decide(wants, pools, recent=(), fairness=None, **site):
    pools = pools if isinstance(pools, dict) else {BACKEND: pools}
    recent = {("", user) if isinstance(user, str) else user: s for user, s in dict(recent).items()}
    return allocate(wants, Site(0, pools, **site), Standing(fairness or Fairness(), recent))


def test_whoever_has_had_least_goes_first_and_their_own_jobs_by_priority():
    wants = [want("a1", since=-9), want("b1", since=-5), want("b2", priority=1)]
    assert list(decide(wants, pool(2), {"a": 0.5}).grants) == ["b2", "b1"]
    assert list(decide(wants, pool(1), {"b": 0.5}).grants) == ["a1"]


def test_free_room_is_split_by_the_weights_of_groups_and_then_of_users():
    fairness = Fairness(group_weights={"ml": 3}, user_weights={"a": 2})
    wants = [
        want(user, team=team, count=100) for user, team in [("a", "ml"), ("b", "ml"), ("c", "")]
    ]
    assert decide(wants, pool(80), fairness=fairness).grants == {"a": 40, "b": 20, "c": 20}


def test_small_wants_pass_a_large_one_only_until_it_has_waited():
    fresh = decide([want("a", 8), want("b")], pool(10, 5), {"b": 1})
    assert (fresh.grants, fresh.holds) == ({"b": 1}, {})
    waited = decide([want("a", 8, since=LONG_AGO), want("b")], pool(10, 5), {"b": 1})
    assert (waited.grants, waited.holds) == ({}, {BACKEND: Hold("a", cores(8))})


def test_a_hold_outlasts_a_change_of_the_order_and_ends_with_the_grant():
    wants, holds = [want("a", 8), want("b")], {BACKEND: Hold("a", cores(8))}
    assert decide(wants, pool(10, 5), {"a": 1}, holds=holds).grants == {}
    granted = decide(wants, pool(10, 1), {"a": 1}, holds=holds)
    assert (granted.grants, granted.holds) == ({"a": 1, "b": 1}, {})


def test_only_the_head_of_the_line_gets_a_hold():
    wants = [want("a", 2, since=LONG_AGO), want("b", 2)]
    assert decide(wants, pool(10, 10), {"a": 1}).holds == {}


@pytest.mark.parametrize(
    ("small", "passes"),
    [
        (want("b", 4, duration=600), 1),
        (want("b", 4, duration=601), 0),
        (want("b", 1, count=5), 2),
    ],
)
def test_a_want_passes_if_it_ends_in_time_or_leaves_enough(small, passes):
    endings = [(600, cores(4)), (60, cores(1))]
    wants = [want("a", 8, since=LONG_AGO), small]
    assert decide(wants, pool(10, 5), {"b": 1}, endings=lambda _: endings).grants["b"] == passes


def test_a_want_that_its_own_quota_stops_holds_nothing_of_the_others():
    pools = {"user:a": pool(8, 4), BACKEND: pool(10, 4)}
    wants = [want("a1", 8, pools=pools, since=LONG_AGO), want("a2", pools=pools), want("b", 6)]
    decision = decide(wants, pools, {"b": 1}, holds={BACKEND: Hold("a1", cores(8))})
    assert (decision.grants, list(decision.holds)) == ({"b": 1}, ["user:a"])


def test_what_could_never_fit_or_lacks_a_slot_holds_nothing():
    wants = [
        want("a", 11, since=LONG_AGO),
        want("b", 8, since=LONG_AGO, takes_slot=True),
        want("c"),
    ]
    decision = decide(wants, pool(10, 5), {"c": 1}, slots={"b": 0})
    assert (decision.grants, decision.holds) == ({"c": 1}, {})


def holders(wants_at, seconds):
    """Return the owner who holds a pool that never empties in each second, or a dot."""
    timer, holds, found = HoldTimer(3), {}, ""
    for now in range(seconds):
        wants = {key: want(key, 8, since=LONG_AGO) for key in wants_at(now)}
        holds = timer.review(holds, wants, now)
        site = {"holds": holds, "may_hold": timer.may_hold}
        holds = decide(list(wants.values()), pool(10, 5), {"b": 1}, **site).holds
        found += holds[BACKEND].want[0] if holds else "."
    return found


def test_a_hold_lapses_and_comes_back_for_twice_as_long_however_many_its_owner_has_waiting():
    assert holders(lambda _: ["a1", "a2", "a3"], 22) == "aaaa....aaaaaaa......."


def test_after_a_lapse_and_a_rest_the_next_owner_has_a_turn():
    assert holders(lambda _: ["a", "b"], 18) == "aaaa...bbbb....aaa"


def test_asking_anew_before_each_lapse_keeps_the_pool_closed_no_longer():
    assert holders(lambda now: [f"a{now // 3}"], 30).count(".") >= 10


def test_a_hold_makes_way_for_a_higher_priority_of_its_own_owner_only():
    holder, holds = want("a1", 8, since=LONG_AGO), {BACKEND: Hold("a1", cores(8))}
    assert decide([holder, want("a2", priority=1)], pool(10, 5), holds=holds).grants == {"a2": 1}
    assert decide([holder, want("b", priority=1)], pool(10, 5), holds=holds).grants == {}


def test_places_are_counted_for_each_pool_with_the_holder_first():
    wants = [want("a1"), want("a2", since=1), want("b1", since=2), want("c1", since=3), want("d1")]
    waiting = dict.fromkeys(["a1", "a2", "b1", "c1"], BACKEND) | {"d1": "user:d"}
    found = places(wants, waiting, {"c1"}, Standing(Fairness()))
    assert found == {"c1": 1, "a1": 2, "b1": 3, "a2": 4, "d1": 1}


def cohort(ml, geo, backend=math.inf, firm=0):
    return {
        "group:ml": pool(10, ml, cohort="cohort", firm=cores(firm)),
        "group:geo": pool(10, geo, cohort="cohort"),
        "cohort": pool(20, ml + geo),
        BACKEND: pool(backend, ml + geo),
    }


ML, GEO = ("group:ml", BACKEND), ("group:geo", BACKEND)


def test_a_group_borrows_what_is_unused_but_not_for_what_is_firm():
    assert decide([want("a", pools=ML, count=50)], cohort(8, 3, 99)).grants == {"a": 9}
    job = want("a", 4, pools=ML, firm=cores(3))
    assert decide([job], cohort(10, 0, 99, firm=7)).grants == {"a": 1}
    assert decide([job], cohort(10, 0, 99, firm=8)).grants == {}


def test_a_lender_is_never_refused_its_own_and_closes_the_cohort_while_it_waits():
    lender, borrower = want("b", pools=GEO, count=50), want("a", pools=ML, count=50)
    assert decide([lender], cohort(20, 0, 99)).grants == {"b": 10}
    full = decide([lender, borrower], cohort(17, 3, 20), borrowed=lambda *_: cores(7))
    assert full.owed == {("cohort", BACKEND): cores(7)}
    freed = decide([lender, borrower], cohort(15, 3, 20), {"b": 1}, holds=full.holds)
    assert freed.grants == {"b": 2}


@pytest.mark.parametrize(("borrowed", "owed"), [(0, 0), (3, 0), (4, 4)])
def test_borrowers_make_way_only_if_that_is_enough_and_the_room_is_then_held(borrowed, owed):
    pools = cohort(10 + borrowed, 0) | {BACKEND: pool(30, 30)}
    decision = decide([want("b", 4, pools=GEO)], pools, borrowed=lambda *_: cores(borrowed))
    assert sum(one.cores for one in decision.owed.values()) == owed
    assert set(decision.holds) == ({"cohort", *GEO} if owed else set())


def loan(name, workers, pools, rank=0):
    return Loan((name, "default"), (*pools, "cohort"), cores(1), workers, (False, rank))


def test_only_what_is_borrowed_and_needed_is_recalled_the_newest_first():
    loans = [loan("old", 12, ML), loan("new", 4, ML, 1), loan("lender", 9, GEO, 2)]

    def recalled(pools, owed=()):
        return {name: count for (name, _), count in recall(loans, pools, dict(owed)).items()}

    assert recalled(cohort(18, 2, 99)) == {}
    assert recalled(cohort(18, 7, 99)) == {"new": 3, "old": 2}
    assert recalled(cohort(12, 3, 15), {("cohort", BACKEND): cores(7)}) == {"new": 2}


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(1, 6), st.integers(1, 4), st.booleans()),
        max_size=12,
    ),
    st.integers(0, 12),
)
def test_no_limit_is_passed_and_without_a_hold_nothing_that_fits_is_left(asked, used):
    pools = {f"user:{user}": pool(7) for user in "abc"} | {BACKEND: pool(12, used)}
    wants = [
        want(f"{user}{n}", size, pools=(f"user:{user}", BACKEND), count=count, since=old * LONG_AGO)
        for n, (user, size, count, old) in enumerate(asked)
    ]
    decision = decide(wants, pools)
    free = {key: one.limits["cores"] - one.use.cores for key, one in pools.items()}
    for one in wants:
        for key, need in one.needs:
            free[key] -= need.cores * decision.grants[one.key]
    assert min(free.values()) >= 0
    for one in wants:
        assert (one.key in decision.waiting) == (decision.grants[one.key] < one.count)
        if one.key in decision.waiting and not any(old for *_, old in asked):
            assert any(need.cores > free[key] for key, need in one.needs)
