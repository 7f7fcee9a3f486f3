"""The line, true use, cost and reloading, on a site of its own since they change its config."""

import json
import time

import pytest
from playwright.sync_api import expect

from tests.browser.test_screens import NOTE_FOCUS, check
from tests.rigs.console import field, go_to, look_again, press, row, running_site
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import until

GIB = 2**30
CONFIG = """
c.Quotas.backends = dict(main=dict(cores=4))
c.Costs.update(currency="EUR", prices=dict(main=dict(core=2), real=dict(core=2)), user_budget=100)
"""


@pytest.fixture(scope="module")
def own_site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("shared"), CONFIG, behind_proxy=True) as site:
        yield site


@pytest.fixture
def site(own_site):
    yield own_site
    own_site.reset()


def fits(page):
    page.evaluate(NOTE_FOCUS)
    check(page)


def test_the_form_shows_the_price_and_the_cost_follows_the_tags(site, visit, me):
    page = visit(me, "/new")
    expect(page.get_by_text("2.50 EUR an hour")).to_be_visible()
    field(page, "Workers").fill("3")
    expect(page.get_by_text("6.50 EUR an hour")).to_be_visible()
    field(page, "Tags").fill("Project = Big Dig, stage=test")
    fits(page)
    press(page, "Create")
    expect(page.get_by_text("project=big dig, stage=test")).to_contain_text("and 6.50 an hour")
    go_to(page, "/")
    expect(page.get_by_text("of 100.00 EUR")).to_be_visible()
    fits(page)
    go_to(page, "/usage")
    page.get_by_role("combobox", name="By").select_option("Tag")
    page.get_by_role("combobox", name="Show").select_option("Cost, EUR")
    expect(row(page, "big dig").get_by_role("cell").last).to_contain_text("0.0")


def test_a_cluster_waits_in_line_until_an_admin_reloads_a_larger_quota(site, visit, me):
    site.create("holder", workers=3)
    page = visit(me, "/new")
    expect(field(page, "Memory")).to_be_visible()  # Create is refused until the options have come.
    field(page, "If a quota is full, wait in line").check()
    press(page, "Create")
    expect(page.get_by_text("It is number 1 in line.")).to_be_visible()
    admin = visit(ADMIN, "/overview")
    expect(row(admin, "main")).to_contain_text("3.25 of 4")
    press(admin, "1, for 1.25 cores")
    expect(row(admin, "number 1 in line")).to_contain_text(me)
    fits(admin)

    def reload(text):
        config.write_text(text)
        press(admin, "Reload the config")
        press(admin, "Reload config")

    config = site.server.directory / "config.py"
    before = config.read_text()
    go_to(admin, "/overview")
    reload(before + "c.Quotas.usr = 1\n")
    expect(admin.get_by_role("dialog")).to_contain_text("There is no setting c.Quotas.usr")
    press(admin, "Cancel")
    expect(admin.get_by_text("has kept its old config")).to_be_visible()
    reload(before.replace("cores=4", "cores=8") + "c.Proxy.max_headers = 99\n")
    expect(admin.get_by_text("needs a restart to change c.Proxy.max_headers")).to_be_visible()
    expect(row(admin, "c.Quotas.backends")).to_be_visible()
    fits(admin)
    look_again(page)
    expect(page.locator("h1 + .badge")).to_have_text("running")


def test_charts_and_advice_outlive_the_cluster(site, visit, me):
    name = site.create(me, "etl", workers=1, options={"worker_memory": "8 GiB"})
    until(lambda: site.cluster(me, name)["groups"][0]["running"])
    site.stop(me, name)
    busy = [0] * 10 + [1] * 12 + [0] * 38
    series = {
        "seconds": [60] * 60,
        **dict.fromkeys(("workers", "cores"), [1] * 60),
        "idle": [1 - one for one in busy],
        "cpu": [0.02 + 0.9 * one for one in busy],
        "memory": [(0.2 + 0.9 * one) * GIB for one in busy],
        "memory_limit": [8 * GIB] * 60,
        **dict.fromkeys(("running", "waiting", "finished"), busy),
    }
    use = json.dumps({"use": {"series": series, "groups": {"default": {"peak": 1.05 * GIB}}}})
    site.sql("INSERT INTO use_histories VALUES (?, ?, 2880, 0, '{}', ?)", (name, time.time(), use))
    page = visit(me, f"/clusters/{name}")
    expect(page.get_by_role("img", name="Memory: at most 1.1 of 8 GiB")).to_be_visible()
    expect(page.get_by_role("img", name="Tasks: 12 finished")).to_be_visible()
    expect(page.get_by_text("No task ran for 80%")).to_be_visible()
    fits(page)
    expect(row(visit(ADMIN, "/overview"), "etl")).to_contain_text("at most 1.1 of 8 GiB each")


def test_a_jobs_page_has_what_its_real_driver_used(site, visit, me):
    body = {
        "id": "nap",
        "command": ["sleep", "3"],
        "cluster": False,
        "options": {"backend": "real"},
    }
    site.call(me, "POST", "/jobs", body)
    page = visit(me, "/jobs/nap")
    expect(page.get_by_role("img", name="Memory: at most")).to_be_visible()
    expect(page.get_by_role("heading", name="Used by the driver")).to_be_visible()
    fits(page)


def test_a_backend_shows_how_full_its_warm_pools_are(visit):
    def with_a_pool(route):
        reply = route.fetch().json()
        first, *others = reply["items"]
        first["warm_pools"] = [{"name": "usual", "ready": 2, "size": 3}]
        for backend in others:
            del backend["warm_pools"]  # As the first release answers.
        route.fulfill(json=reply)

    page = visit(ADMIN)
    page.route("**/api/v2/backends", with_a_pool)
    go_to(page, "/backends")
    expect(page.get_by_text("usual: 2 of 3 spares ready.")).to_be_visible()
    expect(page.get_by_text("spares ready")).to_have_count(1)
