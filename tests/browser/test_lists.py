"""The lists of clusters, and the quotas below them."""

import subprocess
import time

from playwright.sync_api import expect

from tests.rigs.console import control, field, go_to, look_again, press, row
from tests.rigs.gateway_process import BIN
from tests.rigs.simulation import ADMIN


def test_focus_stays_with_its_row(site, visit, me):
    oldest = site.create(me, "oldest")
    site.create(me, "meant")
    page = visit(me)
    control(page, "Stop meant").focus()
    for alias in ("new", "newer"):
        site.create(me, alias)
    site.stop(me, oldest)
    expect(control(page, "Stop newer")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Stop meant?")).to_be_visible()


def test_a_cluster_that_an_admin_stops_stays_for_a_while_with_the_reason(site, visit, me):
    name = site.create(me, "etl")
    page, admin = visit(me), visit(ADMIN, "/all")
    expect(row(page, "etl")).to_be_visible()
    press(admin, "Stop etl")
    field(admin, "Reason").fill("Too large.")
    press(admin, "Stop cluster")
    expect(row(page, "etl").locator(".badge")).to_have_text("stopped")
    expect(row(page, "etl")).to_contain_text("Stopped by the admin ada: Too large.")
    assert site.cluster(me, name)["ended_at"]
    page.clock.set_system_time(time.time() + 3600)
    look_again(page)
    expect(page.get_by_text("You have no clusters running.")).to_be_visible()


def test_show_ended_has_shared_clusters_too_and_outlasts_back(site, visit, me):
    name = site.create(f"{me}b", "theirs")
    site.call(f"{me}b", "PUT", f"/clusters/{name}/shares", {"user": me})
    site.stop(f"{me}b", name)
    page = visit(me)
    field(page, "Show ended").check()
    press(page, "theirs")
    expect(page.get_by_role("heading", name="theirs")).to_be_visible()
    page.go_back()
    expect(field(page, "Show ended")).to_be_checked()
    expect(row(page, "theirs")).to_contain_text("stopped")


def test_a_part_of_the_owners_name_finds_their_clusters(site, visit, me):
    site.create("José.García@example.org", "wanted")
    site.create(me, "other")
    page = visit(ADMIN, "/all")
    expect(row(page, "other")).to_be_visible()
    field(page, "Owner").fill(" GARCÍA ")
    expect(page.locator("tbody a[href^='#']")).to_have_text(["wanted"])


def test_a_quota_has_the_figures_of_the_command(site, visit):
    site.create("tight", workers=1)
    page = visit("tight")
    environment = site.server.client_environment("tight")
    printed = subprocess.check_output([BIN / "gateway", "quota"], env=environment, text=True)
    for figures in ("1.25 of 1.25", "1.96484 GiB of 2 GiB"):
        assert figures in printed
        expect(page.get_by_text(figures, exact=True)).to_be_visible()


def test_each_address_leads_to_its_page_or_says_why_not(visit, me):
    page = visit(me)
    for route, text in (
        ("/backends", "Only an admin may open this page."),
        ("/clusters", "Your clusters"),
        ("/all", "Only an admin may open this page."),
        ("/clusters/100%", "There is no cluster '100%'."),
        ("/nowhere", "The console has no such page."),
        ("/jobs/?everybody=true", "There are none."),
    ):
        go_to(page, route)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main").get_by_role("button")).to_have_count(0)
