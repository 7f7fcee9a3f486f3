"""Waiting for room in a real gateway. Each member has 1 core."""

import pytest

from gateway_client import GatewayAuthError, GatewayWarning, QuotaError
from gateway_client._api import progress
from gateway_server._config import build_site
from gateway_server._errors import StartupError
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually

TEAMS = {"group_pools": {"ml": {"cores": 4}, "geo": {"cores": 4}}, "borrowing": [["ml", "geo"]]}


@pytest.fixture
def start(simulation):
    async def start(site=None, **quotas):
        c = simulation.config
        c.Quotas.update(quotas, **({"backends": {"main": {"cores": site}}} if site else {}))
        c.SimpleAuthenticator.groups = {"ml": ["mia", "max"], "geo": ["gus"]}
        c.ClusterConfig.adaptive_period = 0.05
        del c.DaskGateway["backend_class"]
        c.DaskGateway.backends = {"main": SimulatedBackend}
        return await simulation.start()

    return start


async def begun(sim, count):
    """Return the owners and ids of the jobs that are under way, once there are so many."""

    def under_way():
        jobs = [(job.owner, job.id) for job in sim.registry.jobs.live() if job.all_under_way]
        return len(jobs) == count and jobs

    return await eventually(under_way)


async def finish(sim, owner, id):
    await (await sim.driver(id, user=owner)).finish()
    await sim.job_ends(id, user=owner)


async def report_when(sim, path, condition, user=ADMIN):
    """A place in line changes while the revision does not, so this polls."""

    async def look():
        report = (await sim.call("GET", f"/api/v2/{path}", user=user)).json
        return condition(report) and report

    return await eventually(look)


@pytest.mark.parametrize(("site", "hold_after"), [(1, 0), (1, 300), (4, 0)])
async def test_a_single_job_does_not_wait_behind_forty_of_another_user(start, site, hold_after):
    sim = await start(site, hold_after=hold_after)
    for number in range(40):
        await sim.submit(f"sweep-{number}", cluster=False)
    await sim.submit("single", user="bob", cluster=False)
    report = await report_when(sim, "jobs/single", lambda one: one["place"], "bob")
    assert report["place"] <= 2
    assert report["waiting"].startswith(f"The backend main has room for {site} core")
    ended = 0
    while ("bob", "single") not in (running := await begun(sim, site)):
        await finish(sim, *running[0])
        ended += 1
    assert ended <= 2


async def test_a_map_that_runs_has_a_place_for_its_other_drivers(start):
    sim = await start(1)
    await sim.submit("map", map={"items": [1, 2, 3], "max_running": 3}, cluster=False)
    await begun(sim, 1)

    async def has_place():
        return [(one.name, one.place) for one in await sim.client().line()] == [("map", 1)]

    await eventually(has_place)


async def test_a_user_orders_their_own_jobs_by_priority(start):
    sim = await start(user={"cores": 1})
    await sim.submit("first", cluster=False)
    await begun(sim, 1)
    for name, priority in (("low", -1), ("plain", None), ("urgent", 5)):
        await sim.client().submit_job(["true"], id=name, cluster=False, priority=priority)

    async def is_in_order():
        line = [(one.name, one.place) for one in await sim.client().line()]
        return line == [("urgent", 1), ("plain", 2), ("low", 3)]

    await eventually(is_in_order)
    for name in ("first", "urgent", "plain", "low"):
        assert await begun(sim, 1) == [("alice", name)]
        await finish(sim, "alice", name)


async def test_room_is_held_for_a_large_job_against_jobs_creates_and_scales(start):
    sim = await start(5, hold_after=0)
    cluster = await sim.running(user="bob")
    await sim.submit("early", user="bob", cluster=False)
    await begun(sim, 1)
    await sim.submit("large", workers=2)
    await eventually(lambda: sim.registry.store.site.holds)
    await sim.submit("small", user="carol", cluster=False)
    await sim.restart()
    with pytest.raises(QuotaError, match="2 cores in use and 4 cores held back for a request"):
        await sim.client("bob").submit()
    with pytest.warns(GatewayWarning, match="Using 0 workers instead of 1"):
        await sim.client("bob").scale_cluster(cluster, 1)
    await report_when(sim, "jobs/large", lambda one: "held back for it" in one["waiting"], "alice")
    await finish(sim, "bob", "early")
    assert await begun(sim, 1) == [("alice", "large")]
    await finish(sim, "alice", "large")
    await finish(sim, "carol", "small")
    await eventually(lambda: not sim.registry.store.site.holds)


async def test_a_job_that_ends_in_time_passes_the_one_that_room_is_held_for(start):
    sim = await start(3, hold_after=0)
    await sim.submit("early", user="bob", cluster=False, time_limit="2h")
    await begun(sim, 1)
    await sim.submit("large", workers=1)
    await eventually(lambda: sim.registry.store.site.holds)
    for name, limit in (("open", 0), ("long", "3h"), ("short", "1h")):
        await sim.submit(name, user="carol", cluster=False, time_limit=limit)
    assert sorted(await begun(sim, 2)) == [("bob", "early"), ("carol", "short")]


async def test_a_hold_that_is_never_met_lapses(start):
    sim = await start(3, hold_after=0, hold_for=1)
    await sim.running(user="bob")
    await sim.submit("large", workers=1)
    await eventually(lambda: sim.registry.store.site.holds)
    await sim.submit("small", user="carol", cluster=False)
    await finish(sim, "carol", "small")


async def test_a_hold_on_a_users_own_quota_refuses_them_nothing(start):
    sim = await start(user={"cores": 4}, hold_after=0)
    await sim.running()
    await sim.submit("large", workers=2)
    await eventually(lambda: sim.registry.store.site.holds)
    await sim.running()


async def test_shares_are_fair_where_only_workers_and_gpus_are_limited(start):
    sim = await start(backends={"main": {"workers": 1, "gpus": 8}})
    for number in range(5):
        await sim.submit(f"sweep-{number}")
    await begun(sim, 1)
    await sim.submit("single", user="bob")
    await report_when(sim, "jobs/single", lambda one: one["place"] == 1, "bob")


async def test_what_could_never_fit_cannot_be_asked_for_in_line_or_is_told_so(start):
    sim = await start(4)
    await sim.running(user="bob", workers=3)
    name = await sim.client().submit(n_workers=2, wait_in_line=True)
    with pytest.raises(QuotaError, match="The cluster needs 51 cores"):
        await sim.client().scale_cluster(name, 50)
    with pytest.raises(QuotaError, match="The cluster needs 51 cores"):
        await sim.client().adapt_cluster(name, 50)
    sim.config.Quotas.backends = {"main": {"cores": 2}}
    await sim.client(ADMIN).reload_config()
    report = await sim.report(name)
    assert report["place"] is None and "only if an admin raises" in report["waiting"]


async def test_a_scale_waits_in_line_only_if_asked_to_and_grows_as_room_comes(start):
    sim = await start(6)
    theirs = await sim.running(user="bob", workers=3)
    name = await sim.running()
    with pytest.warns(GatewayWarning, match="Using 1 worker instead of 4"):
        await sim.client().scale_cluster(name, 4)
    assert await sim.client().line() == []
    await sim.client().scale_cluster(name, 4, wait_in_line=True)
    [group] = (await sim.client().get_cluster(name)).groups
    assert (group.target, group.awaited) == (1, 3)
    await report_when(sim, f"clusters/{name}", lambda one: one["groups"][0]["place"] == 1)
    await sim.restart()
    await sim.client("bob").scale_cluster(theirs, 2)
    await sim.has_workers(name, 2)
    await sim.client("bob").stop_cluster(theirs)
    await sim.has_workers(name, 4)
    assert await sim.client().line() == []


async def test_a_create_waits_in_line_for_all_of_its_workers_and_takes_nothing_meanwhile(start):
    sim = await start(4)
    theirs = await sim.running(user="bob", workers=1)
    with pytest.raises(QuotaError, match="room for 4 cores, with 0 cores in use"):
        await sim.client().submit(n_workers=4, wait_in_line=True)
    name = await sim.client().submit(n_workers=2, wait_in_line=True)
    given_up = await sim.client().submit(n_workers=3, wait_in_line=True)
    await sim.client().stop_cluster(given_up)
    await sim.reaches(given_up, "stopped")
    report = await report_when(sim, f"clusters/{name}", lambda one: one["place"] == 1)
    assert report["waiting"].endswith("The cluster needs 3 cores. It is number 1 in line.")
    await sim.client().scale_cluster(name, 3)
    await sim.restart()
    assert [one.used["cores"] for one in await sim.client().quotas()] == [0, 2]
    assert not sim.registry.clusters.cached[name].members
    await sim.client("bob").stop_cluster(theirs)
    await sim.has_workers(name, 3)


async def test_the_line_has_a_bound_for_each_user_and_shows_only_ones_own(start):
    sim = await start(1)
    await sim.running(user="bob")
    for _ in range(20):
        await sim.client().submit(wait_in_line=True)
    with pytest.raises(QuotaError, match="may have 20 clusters and builds in line"):
        await sim.client().submit(wait_in_line=True)
    await sim.client("carol").submit(wait_in_line=True)
    assert {one.owner for one in await sim.client("carol").line()} == {"carol"}
    assert len(await sim.client(ADMIN).line(scope="all")) == 21
    with pytest.raises(GatewayAuthError):
        await sim.client("carol").line(scope="all")


async def test_adaptive_clusters_share_what_comes_free_by_weight(start):
    sim = await start(11, group_weights={"ml": 100, "geo": 1})
    blocker = await sim.running(user="bob", workers=8)
    names = {user: await sim.running(user=user) for user in ("gus", "mia")}
    for user, name in names.items():
        with pytest.warns(GatewayWarning):
            await sim.client(user).adapt_cluster(name, 6, 6)
        await report_when(sim, f"clusters/{name}", lambda one: one["groups"][0]["place"])
    await sim.client("bob").stop_cluster(blocker)
    await sim.has_workers(names["mia"], 6)
    await sim.has_workers(names["gus"], 3)


@pytest.mark.parametrize("site", [None, 8])
@pytest.mark.parametrize("adapts", [False, True])
async def test_borrowed_workers_are_given_back_after_notice_and_got_again(start, site, adapts):
    sim = await start(site, recall_notice=0.5, **TEAMS)
    borrower = await sim.running(user="mia", workers=7)
    if adapts:
        await sim.client("mia").adapt_cluster(borrower, 7, 7)
    lender = await sim.create(user="gus", workers=2)
    await sim.has_workers(lender, 2)
    await sim.has_workers(borrower, 4)
    notice, recall = (e for e in await sim.client("mia").events(borrower) if e.code == "recall")
    assert notice.message.endswith("It is 3 workers, in 0.5 seconds.")
    assert recall.message == "Giving back 3 workers that it had borrowed."
    ended = [one for one in sim.registry.clusters.cached[borrower].members.values() if one.reason]
    assert [one.reason.code for one in ended] == ["worker_retired"] * 3
    await sim.client("gus").stop_cluster(lender)
    await sim.has_workers(borrower, 7)


async def test_a_lenders_plain_scale_waits_for_a_recall_if_it_is_within_its_pool(start):
    sim = await start(8, recall_notice=0, **TEAMS)
    lender, borrower = await sim.running(user="gus"), await sim.running(user="mia", workers=6)
    with pytest.warns(GatewayWarning, match="Using 0 workers instead of 4"):
        await sim.client("gus").scale_cluster(lender, 4)
    await sim.client("gus").scale_cluster(lender, 3)
    await sim.has_workers(lender, 3)
    await sim.has_workers(borrower, 3)


async def test_a_script_hears_that_it_waits_in_line(start, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SILENT_FOR", 0)
    sim = await start(1)
    await sim.running(user="bob")
    await sim.submit("sum", cluster=False)
    await report_when(sim, "jobs/sum", lambda one: one["place"], "alice")
    with pytest.raises(TimeoutError):
        await (await sim.client().get_job("sum")).wait(0.1)
    assert "It is number 1 in line." in capsys.readouterr().err


async def test_a_recall_is_called_off_if_the_lender_goes_in_time(start):
    sim = await start(**TEAMS)
    borrower = await sim.running(user="mia", workers=7)
    lender, path = await sim.running(user="gus", workers=1), f"clusters/{borrower}"
    await report_when(sim, path, lambda one: (one["notice"] or {}).get("code") == "recall")
    await sim.client("gus").stop_cluster(lender)
    report = await report_when(sim, path, lambda one: not one["notice"])
    assert report["groups"][0]["running"] == 7


async def test_schedulers_and_drivers_are_never_borrowed(start):
    sim = await start(**TEAMS)
    await sim.running(user="mia", workers=4)
    await sim.running(user="max")
    with pytest.raises(QuotaError, match="cannot borrow for a scheduler"):
        await sim.client("max").submit()
    with pytest.raises(QuotaError, match=r"shares a quota of 4 cores.*cannot count on borrowing"):
        await sim.client("max").submit_job(["true"], n_workers=3)


async def test_clusters_are_never_borrowed(start):
    pools = {team: {"cores": 4, "clusters": 1} for team in ("ml", "geo")}
    sim = await start(**TEAMS | {"group_pools": pools})
    await sim.running(user="mia", workers=3)
    with pytest.raises(QuotaError, match="a quota of 1 cluster"):
        await sim.client("max").submit()


async def test_nothing_is_recalled_for_a_lender_that_would_still_not_fit(start):
    sim = await start(12, recall_notice=0, **TEAMS)
    await sim.running(user="bob", workers=6)
    borrower = await sim.running(user="mia", workers=4)
    lender = await sim.create(user="gus", workers=3, wait_in_line=True)
    await report_when(sim, f"clusters/{lender}", lambda one: one["place"])
    await sim.some_checks_pass()
    assert not sim.registry.store.site.holds
    assert "recall" not in [one.code for one in await sim.client("mia").events(borrower)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"borrowing": [["ml", "goe"]]}, "'goe' is not in group_pools. Did you mean 'geo'"),
        ({"borrowing": [["ml", "geo"], ["geo", "ml"]]}, "'geo' is in two lists"),
        ({"borrowing": "ml, geo"}, "takes lists of groups"),
        ({"group_pools": {"ml": {"cores": 1}, "geo": {"gpus": 1}}}, "must limit the same keys"),
        ({"group_weights": {"ml": 0}}, "takes positive numbers by name"),
        ({"user_weights": ["ann"]}, "takes positive numbers by name"),
        ({"half_life": "1 s"}, "between an hour and 60 days"),
    ],
)
async def test_mistakes_in_the_settings_are_named(simulation, settings, message):
    simulation.config.Quotas.update(TEAMS | settings)
    with pytest.raises(StartupError, match=message):
        build_site(simulation.config)
