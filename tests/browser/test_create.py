"""The form for a new cluster."""

import re

import pytest
from playwright.sync_api import expect

from tests.rigs.console import alert, control, field, hold, look_again, press, wait_until
from tests.rigs.simulation import ADMIN


def test_a_second_click_while_the_first_is_under_way_makes_no_second_cluster(site, visit, me):
    page = visit(me, "/new")
    field(page, "Workers").fill("0")
    held = hold(page, "**/api/v2/clusters")
    control(page, "Create").click()
    wait_until(page, lambda: held)
    control(page, "Create").click()
    held[0].continue_()
    expect(page.get_by_text("0 of 0 running")).to_be_visible()
    assert len(held) == len(site.clusters(me)) == 1


def test_trying_again_after_a_lost_answer_makes_no_second_cluster(site, visit, me):
    page = visit(me, "/new")
    page.route("**/api/v2/clusters", lambda route: (route.fetch(), route.abort()), times=1)
    field(page, "Workers").fill("0")
    press(page, "Create")
    expect(alert(page, "may or may not have been made")).to_be_visible()
    press(page, "Create")
    expect(page.get_by_text("0 of 0 running")).to_be_visible()
    assert len(site.clusters(me)) == 1


@pytest.mark.also_direct
def test_a_name_in_use_is_said_in_the_form(site, visit, me):
    site.create(me, "etl", workers=2)
    page = visit(me, "/new")
    field(page, "Name (optional)").fill(" ETL ")
    field(page, "Workers").fill("4")
    press(page, "Create")
    expect(alert(page, "The name “etl” is in use")).to_be_visible()
    expect(field(page, "Workers")).to_have_value("4")
    assert [one["groups"][0]["target"] for one in site.clusters(me)] == [2]


def test_errors_name_the_labels(visit, me):
    page = visit(me, "/new")
    for label, typed, message in (
        ("Memory", "worker_memory", "“Memory” takes a size such as .* not 'worker_memory'"),
        ("Memory", "50 MiB", "“Memory” is 50 MiB, but Dask itself needs"),
        ("Name (optional)", "a/b", "A cluster’s name starts with a letter"),
        ("Environment", "A", "“Environment” takes NAME=value"),
    ):
        field(page, label).fill(typed)
        press(page, "Create")
        expect(alert(page, re.compile(message))).to_be_visible()


def test_worker_groups_are_made_and_scaled_apart(site, visit, me):
    page = visit(me, "/new")
    expect(field(page, "Memory")).to_be_visible()
    press(page, "Add a worker group")
    expect(field(page, "Group name").last).to_be_focused()
    page.keyboard.type("big")
    field(page, "Memory").last.fill("3 GiB")
    field(page, "Workers").last.fill("5")
    press(page, "Create")
    expect(alert(page, "Using 3 workers instead of 5")).to_be_visible()
    big = page.get_by_role("group", name="Workers in big")
    expect(big).to_contain_text("3 of 3 running. Each has 1 core and 3 GiB.")
    field(big, "Count").fill("0")
    page.keyboard.press("Enter")
    wait_until(page, lambda: [g["target"] for g in site.clusters(me)[0]["groups"]] == [1, 0])


def test_entries_survive_another_backend_another_page_and_a_reload(visit, me):
    page = visit(me, "/new")
    field(page, "Memory").fill("7 GiB")
    field(page, "Backend").select_option("real")
    expect(field(page, "Memory")).to_have_value("7 GiB")
    press(page, "Tokens")
    page.go_back()
    page.reload()
    expect(field(page, "Memory")).to_have_value("7 GiB")
    expect(field(page, "Backend")).to_have_value("real")
    assert page.evaluate("sessionStorage.length") == 0
    press(page, "Cancel")
    press(page, "New cluster")
    expect(field(page, "Memory")).to_have_value("1 GiB")


def test_the_reasons_of_drains_show_whether_one_backend_is_drained_or_all(site, visit, me):
    admin = visit(ADMIN, "/backends")
    press(admin, "Drain main")
    field(admin, "Reason").fill("New disks.")
    press(admin, "Drain")
    expect(control(admin, "Reopen main")).to_be_focused()

    page = visit(me, "/new")
    expect(page.locator("main .notice")).to_contain_text(["New disks."])
    expect(page.get_by_role("option", name="main (draining)")).to_be_disabled()
    expect(field(page, "Backend")).to_have_value("real")
    site.call(ADMIN, "PUT", "/backends/real/drain", {"reason": "A power cut."})
    look_again(page)
    expect(page.locator("main .notice")).to_contain_text(["New disks.", "A power cut."])
    expect(field(page, "Memory")).to_be_visible()
    press(page, "Create")
    expect(alert(page, "The backend main is being drained. New disks.")).to_be_visible()
