"""Prices, tags and budgets. Each member has 1 core and 2 GiB."""

import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from gateway_client import GatewayAuthError, GatewayRequestError, GatewayWarning, QuotaError
from gateway_server._config import build_site
from gateway_server._errors import StartupError
from gateway_server._model import Phase
from gateway_server._model.prices import Price, PriceChange
from gateway_server._services import costs
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually

HOUR = 3600
APOLLO = {"project": "apollo"}


@pytest.fixture
def start(simulation):
    async def start(**settings):
        simulation.config.Costs.update({"prices": {"simulated": {"core": 1}}} | settings)
        return await simulation.start()

    return start


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


async def set_history(sim, *changes):
    def edit(transaction):
        history = {"simulated": tuple(PriceChange(*one) for one in changes)}
        transaction.site = replace(transaction.site, prices=history)

    await sim.registry.store.write(edit)


async def date_members(sim, name, role, **times):
    def edit(draft):
        for member in (one for one in draft.members.values() if one.role == role):
            draft.members.put(replace(member, **times))

    await sim.registry.clusters.update(name, edit)


async def spend(sim, amount, user="alice", **body):
    """Return a running cluster whose scheduler has cost so much within the last second."""
    name, now = await sim.running(user=user, **body), time.time()
    await set_history(sim, (now - 1, Price(core=amount * HOUR)), (now, Price(core=1)))
    await date_members(sim, name, "scheduler", launched_at=now - 1)
    for worker in sim.registry.clusters.cached[name].workers():
        await date_members(sim, name, worker.role, launched_at=now)
    await sim.client(ADMIN).reload_config()
    return name


async def test_totals_across_a_months_end_and_a_change_of_price(start, simulation):
    simulation.config.ClusterConfig.worker_gpus = 1
    sim = await start()
    name = await sim.running(user="rita", workers=2, tags={" Project ": "Apollo"})
    await set_history(
        sim,
        (utc("2025-01-01T00:00"), Price(core=0.10, memory=0.01, gpu=2)),
        (utc("2025-02-01T06:00"), Price(core=0.20, memory=0.01, gpu=1)),
        (utc("2025-02-02T00:00"), Price()),
    )
    await date_members(sim, name, "scheduler", launched_at=utc("2025-01-31T20:00"))
    await date_members(sim, name, "worker", launched_at=utc("2025-01-31T22:30"))
    await date_members(sim, name, "worker", phase=Phase.ENDED, phase_since=utc("2025-02-01T09:00"))
    # An hour of the scheduler costs 0.12 and then 0.22, and one of a worker 2.12 and then 1.22.
    january = 4 * 0.12 + 2 * 1.5 * 2.12
    february = (6 * 0.12 + 18 * 0.22) + 2 * (6 * 2.12 + 3 * 1.22)
    assert (january, february) == pytest.approx((6.84, 37.44))

    async def check():
        days = {"since": "2025-01-01", "until": "2025-02-01"}
        rows = await sim.client(ADMIN).usage("month, tag:PROJECT", **days)
        assert [(one["month"], one["tag:project"]) for one in rows] == [
            ("2025-01", "apollo"),
            ("2025-02", "apollo"),
        ]
        assert [one["core_hours"] for one in rows] == [4 + 2 * 1.5, 24 + 2 * 9]
        assert [one["cost"] for one in rows] == pytest.approx([january, february])
        report = await sim.client("rita").get_cluster(name)
        assert report.cost.amount == pytest.approx(january + february, abs=0.05)
        assert report.tags == APOLLO

    await check()
    await sim.client("rita").stop_cluster(name)
    await sim.reaches(name, "stopped")
    sim.config.Costs.prices = {"simulated": {"core": 500}}
    await sim.restart()
    await check()


async def test_a_new_price_holds_from_its_reload_for_what_runs(start):
    sim = await start()
    name = await spend(sim, 7, workers=1)
    assert await sim.client().get_price(n_workers=3, worker_cores=2) == 7
    sim.config.Costs.prices = {"simulated": {"core": 2, "memory": "0.5"}}
    await sim.client(ADMIN).reload_config()
    cost = (await sim.client().get_cluster(name)).cost
    assert (cost.amount, cost.hourly, cost.currency) == (pytest.approx(7, abs=0.1), 6, "USD")
    assert await sim.client().get_price(n_workers=3, worker_cores=2) == 18


async def test_a_price_says_if_it_is_for_fewer_workers(start, simulation):
    simulation.config.ClusterConfig.cluster_max_workers = 2
    with pytest.warns(GatewayWarning, match="the price of 2 workers"):
        assert await (await start()).client().get_price(n_workers=500) == 3


async def test_a_group_that_looks_mistyped_is_warned_of(simulation):
    budgets = {"Research": 5, "from-the-login": 5}
    simulation.config.Costs.update(prices={"simulated": {"core": 1}}, group_budgets=budgets)
    [warning] = (one for one in build_site(simulation.config).warnings if "group_budgets" in one)
    assert "'Research'" in warning and warning.endswith("Did you mean 'research'?")


async def test_a_site_without_prices_shows_no_cost(sim):
    name = await sim.running(tags=APOLLO)
    assert (await sim.client().get_cluster(name)).cost is None
    assert await sim.client().get_price() is None
    [row] = await sim.client().usage("tag:project,tag:other")
    assert list(row) == ["tag:project", "tag:other", "core_hours", "memory_gib_hours", "gpu_hours"]
    assert (row["tag:project"], row["tag:other"]) == ("apollo", "")


async def test_a_job_and_its_pipeline_cost_what_the_driver_and_its_own_cluster_do(start):
    sim = await start(prices={"simulated": {"core": 1000}})
    steps = {"a": {"command": ["true"], "tags": {"step": "a"}}}
    await sim.submit("etl", command=None, steps=steps, tags=APOLLO)
    driver = await sim.driver("etl.a")
    await driver.check_in()
    cluster = (await sim.job("etl.a"))["cluster"]
    await sim.has_workers(cluster, 1)
    await set_history(sim, (0, Price(core=1)))
    await date_members(sim, driver.run, "driver", launched_at=time.time() - 2 * HOUR)
    await date_members(sim, cluster, "worker", launched_at=time.time() - 3 * HOUR)
    for ends in (False, True):
        if ends:
            await driver.finish()
            await sim.job_ends("etl")
        for name in ("etl", "etl.a"):
            cost = (await sim.job(name))["cost"]
            assert (cost["amount"], cost["hourly"]) == (
                pytest.approx(5, abs=0.05),
                0 if ends else 3,
            )
    assert (await sim.report(cluster))["tags"] == APOLLO | {"step": "a"}


@pytest.mark.parametrize(
    ("settings", "whose"),
    [
        ({"user_budget": 10}, "rita"),
        ({"group_budgets": {"research": 10}}, "the group research"),
        (
            {"tag_budgets": {"Project = Apollo": {"amount": 10, "groups": "research"}}},
            "the tag project=apollo",
        ),
    ],
)
async def test_a_budget_warns_and_then_stops_growth_and_new_work_only(start, settings, whose):
    sim = await start(**settings)
    rita, budget = sim.client("rita"), f"The budget of {whose}, 10.00 USD a month,"
    name = await spend(sim, 9, "rita", workers=1, tags=APOLLO)
    assert (await rita.get_cluster(name)).notice.message.startswith(f"{budget} is over 80% spent.")
    with pytest.warns(GatewayWarning, match="over 80% spent"):
        await rita.stop_cluster(await rita.submit(tags=APOLLO))
    await sim.submit("first", user="rita", cluster=False, tags=APOLLO)
    await sim.submit("second", user="rita", cluster=False, tags=APOLLO, after=["first"])
    first = await sim.driver("first", user="rita")

    await spend(sim, 11, "rita", tags=APOLLO)
    [found] = await rita.budgets()
    assert found.state == "spent" and found.spent > 10
    await sim.restart()
    with pytest.raises(QuotaError, match=f"{budget} is spent"):
        await rita.submit(tags=APOLLO, wait_in_line=True)
    with pytest.raises(QuotaError, match="is spent"):
        await rita.submit_job(["true"], tags=APOLLO)
    with pytest.warns(GatewayWarning, match="Using 1 worker instead of 3.*is spent"):
        await rita.scale_cluster(name, 3)
    await first.finish()
    await eventually_waits(sim, "second", "is spent")
    await sim.has_workers(name, 1)
    await sim.running(user="bob")

    sim.config.Costs.update(dict.fromkeys(settings, None if "user_budget" in settings else {}))
    await sim.client(ADMIN).reload_config()
    await (await sim.driver("second", user="rita")).finish()
    assert (await rita.get_cluster(name)).notice is None
    assert [one.action for one in await sim.client(ADMIN).audit()].count("budget") == 2


async def eventually_waits(sim, job, words):
    async def waits():
        return words in ((await sim.job(job, user="rita"))["waiting"] or "")

    await eventually(waits)


async def test_running_work_is_stopped_only_where_the_admin_says_so(start):
    sim = await start(user_budget=10, user_budgets={"alice": {"amount": 10, "stop_running": True}})
    theirs = await spend(sim, 11, "bob")
    await sim.submit("sum")
    await (await sim.driver("sum")).check_in()
    name = await spend(sim, 11)
    assert (await sim.reaches(name, "failed")).stop_reason.code == "over_budget"
    assert (await sim.job_ends("sum"))["reason"]["code"] == "over_budget"
    assert sim.registry.clusters.cached[theirs].status == "running"


async def test_the_leader_notices_by_itself_and_last_months_cost_does_not_count(start):
    sim = await start(user_budget=10, check_period=0.1)
    name, month = await sim.running(), datetime.now(UTC).strftime("%Y-%m-01T00:00")
    await date_members(sim, name, "scheduler", launched_at=utc(month) - HOUR)
    await set_history(sim, (0, Price(core=1000)), (utc(month), Price()))
    assert [(one.spent, one.state) for one in await sim.client().budgets()] == [(0, "open")]
    await set_history(sim, (0, Price(core=1e6)))
    await eventually(lambda: sim.registry.store.site.alerts)
    await set_history(sim, (0, Price(core=1000)), (utc(month), Price()))
    await eventually(lambda: not sim.registry.store.site.alerts)


async def test_only_those_whom_the_admin_names_may_use_a_tag_with_a_budget(start):
    terms = {"amount": 10, "users": ["alice"], "groups": ["research"]}
    sim = await start(tag_budgets={"project=apollo": terms})
    for user in ("alice", "rita"):
        await sim.client(user).submit(tags=APOLLO)
        assert [one.name for one in await sim.client(user).budgets()] == ["project=apollo"]
    bob = sim.client("bob")
    step = {"a": {"command": ["true"], "tags": APOLLO}}
    assert (await sim.call("POST", "/api/v2/jobs", {"steps": step}, user="bob")).status == 403
    with pytest.raises(GatewayAuthError, match="has a budget that you may not use"):
        await bob.submit(tags={"PROJECT": " Apollo "})
    await bob.submit(tags={"project": "gemini"})
    assert await bob.budgets() == []


async def test_a_retry_needs_the_right_to_its_tags(start):
    sim = await start(tag_budgets={"project=apollo": {"amount": 10, "users": "alice"}})
    await sim.submit("sum", cluster=False, tags=APOLLO)
    await (await sim.driver("sum")).finish(1)
    await sim.job_ends("sum")
    sim.config.Costs.tag_budgets = {"project=apollo": {"amount": 10, "users": "bob"}}
    await sim.client(ADMIN).reload_config()
    assert (await sim.call("POST", "/api/v2/jobs/sum/retry")).status == 403


async def test_a_budget_of_nothing_stops_a_user_who_has_never_run_anything(start):
    sim = await start(user_budget=0, user_budgets={"alice": 10})
    await sim.running()
    with pytest.raises(QuotaError, match="is spent"):
        await sim.client("bob").submit()


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"a b": "c"}, "names of up to 32 letters"),
        ({"a": ""}, "values of 1 to 64"),
        ({"a": "x" * 65}, "values of 1 to 64"),
        ({"a": ["b"]}, "values of 1 to 64"),
        ({"a": "b", "A": "c"}, "one name twice"),
        ({f"a{n}": "b" for n in range(11)}, "up to 10 tags"),
        (["a=b"], "takes values by name"),
    ],
)
async def test_a_bad_tag_is_named(sim, tags, message):
    with pytest.raises(GatewayRequestError, match=message):
        await sim.client().submit(tags=tags)


async def test_a_tag_stays_text_in_a_spreadsheet_and_one_users_sets_are_bounded(sim, monkeypatch):
    monkeypatch.setattr(costs, "_MOST_TAG_SETS_A_DAY", 1)
    name = await sim.running(tags={"run": "=cmd()"})
    await sim.client().stop_cluster(name)
    await sim.reaches(name, "stopped")
    assert b"\n'=cmd()," in (await sim.call("GET", "/api/v2/usage?by=tag:run&format=csv")).body
    with pytest.raises(QuotaError, match="different sets of tags a day"):
        await sim.client().submit(tags={"run": "2"})
    await sim.client().submit(tags={"run": "=cmd()"})
    await sim.client("bob").submit(tags={"run": "2"})
    with pytest.raises(QuotaError, match="different sets of tags a day"):
        await sim.client("bob").submit(tags={"run": "3"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prices": {"main": {"core": 1}}}, "names 'main', but the backends are 'simulated'"),
        ({"prices": {"simulated": {"cpu": 1}}}, "has no 'cpu'"),
        ({"prices": {"simulated": {"core": "0,04"}}}, "plain amounts such as"),
        ({"prices": {"simulated": {"core": -1}}}, "plain amounts such as"),
        ({"prices": {}, "user_budget": 5}, "budgets but no prices"),
        ({"group_budgets": {"ml": {"amont": 5}}}, "Did you mean 'amount'"),
        ({"tag_budgets": {"apollo": 5}}, "such as 'project=apollo'"),
        ({"tag_budgets": {"project=apollo": 5}}, "must say who may use"),
        ({"warn_at": 80}, "such as 0.8 or '80%'"),
    ],
)
async def test_mistakes_in_the_settings_are_named(simulation, settings, message):
    simulation.config.Costs.update({"prices": {"simulated": {"core": 1}}} | settings)
    with pytest.raises(StartupError, match=message):
        build_site(simulation.config)
