"""The page of one cluster."""

import re

import pytest
from playwright.sync_api import expect

from tests.rigs.console import alert, control, field, hold, look_again, press, row, wait_until
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import until


@pytest.mark.also_direct
def test_a_real_clusters_life_by_keyboard(site, visit, me):
    page = visit(me)
    press(page, "New cluster")
    expect(field(page, "Name (optional)")).to_be_focused()
    page.keyboard.type("Etl")
    field(page, "Backend").press("r")
    field(page, "Memory").fill("512 mib")
    field(page, "Environment").fill(" A = b=c \r\n\nB=2")
    press(page, "Create")
    expect(page.get_by_text("1 of 1 running. Each has 1 core and 512 MiB.")).to_be_visible()
    report = site.cluster(me, "etl")
    assert (report["backend"], report["options"]["environment"]) == ("real", {"A": "b=c", "B": "2"})

    field(page, "Minimum").fill("1")
    field(page, "Maximum").fill("2")
    press(page, "Adapt")
    expect(page.get_by_role("region", name="Events")).to_contain_text("Adapting between 1 and 2")
    expect(control(page, "Adapt")).to_be_focused()
    page.get_by_role("combobox", name="Member").select_option("worker-1")
    expect(page.get_by_label("Log", exact=True)).to_contain_text("Registered to")

    with page.context.expect_page() as opened:
        press(page, "Dashboard")
    expect(opened.value).to_have_title(re.compile("Dask"))
    opened.value.close()
    snippet = page.locator("section", has_text="Connect").locator("pre").first.inner_text()
    assert f'"{site.url}"' in snippet and report["name"] in snippet

    press(page, "Stop etl")
    press(page, "Stop cluster")
    expect(page.locator(".notice", has_text=f"Stopped by {me}.")).to_be_visible()


def test_untouched_fields_follow_the_truth_and_touched_ones_stay(site, visit, me):
    name = site.create(me, workers=1)
    page = visit(me, f"/clusters/{name}")
    field(page, "Maximum").fill("4")
    site.call(me, "POST", f"/clusters/{name}/adapt", {"minimum": 2, "maximum": 3})
    expect(field(page, "Minimum")).to_have_value("2")
    expect(field(page, "Count")).to_have_value("2")
    expect(field(page, "Maximum")).to_have_value("4")


def test_scale_keeps_a_change_that_the_page_has_not_seen_yet(site, visit, me):
    name = site.create(me, workers=1)
    page = visit(me, f"/clusters/{name}")
    expect(field(page, "Count")).to_have_value("1")
    held = hold(page, "**/members")
    wait_until(page, lambda: held)
    site.call(me, "POST", f"/clusters/{name}/scale", {"count": 3})
    expect(field(page, "Count")).to_have_value("1")
    with page.expect_response("**/scale"):
        press(page, "Scale")
    assert site.cluster(me, name)["groups"][0]["target"] == 3


def test_a_warning_shows_and_an_old_error_goes_with_the_next_success(site, visit, me):
    page = visit(me, f"/clusters/{site.create(me)}")
    field(page, "Minimum").fill("3")
    field(page, "Maximum").fill("2")
    press(page, "Adapt")
    expect(alert(page, "“Minimum” (3) must not be more than")).to_be_visible()
    field(page, "Count").fill("9")
    press(page, "Scale")
    expect(page.get_by_role("alert")).to_have_text([re.compile(f"quota of {me} is 4 workers")])
    expect(field(page, "Count")).to_have_value("4")


def test_a_scheduler_that_fails_says_why(site, visit, me):
    name = site.create(me, options={"backend": "real", "broken": True})
    page = visit(me, f"/clusters/{name}")
    expect(page.locator("main .notice.bad")).to_contain_text("exited with status 1")


def test_the_cause_of_failing_workers_comes_first_on_the_page_and_in_the_list(site, visit, me):
    name = site.create(me, "etl", workers=1, options={"backend": "real", "preload": True})
    page = visit(me)
    until(lambda: site.cluster(me, name)["groups"][0]["problem"], 120)
    cause = re.compile("^ModuleNotFoundError: No module named 'no_such_module'")
    expect(row(page, "etl").locator(".badge.bad")).to_have_text("running, workers failing")
    expect(row(page, "etl").locator(".prose").first).to_have_text(cause)
    press(page, "etl")
    expect(page.locator("main .notice").first).to_have_text(cause)


@pytest.mark.filterwarnings("ignore::gateway_client.GatewayWarning")
def test_why_work_waits_shows_in_the_list_and_on_the_page(site, visit, me):
    page, notice = visit(me), "Work is waiting. The cluster has no workers"
    with site.client(me).get_or_create("etl", backend="real").get_client() as client:
        waiting = client.submit(abs, -1)
        expect(row(page, "etl")).to_contain_text(notice)
        press(page, "etl")
        expect(page.locator("main .notice")).to_contain_text(notice)
        waiting.cancel()
        expect(page.locator("main .notice")).to_have_count(0)


def test_a_reason_of_only_spaces_does_not_pass(site, visit, me):
    name = site.create(me, "etl")
    page = visit(ADMIN, f"/clusters/{name}")
    press(page, "Stop etl")
    field(page, "Reason").fill("   ")
    press(page, "Stop cluster")
    expect(alert(page, "“Reason” needs more than spaces.")).to_be_visible()
    assert site.cluster(me, name)["reason"] is None
    page.keyboard.press("Escape")
    expect(control(page, "Stop etl")).to_be_focused()


def test_a_page_opened_by_alias_stays_with_its_cluster(site, visit, me):
    first = site.create(me, "etl")
    page = visit(me, "/clusters/etl")
    expect(control(page, "Stop etl")).to_be_visible()
    site.stop(me, first)
    site.create(me, "etl")
    look_again(page)
    expect(page.locator("main .notice")).to_have_text(f"Stopped by {me}.")


def test_sharing_shows_at_once_to_the_other_and_so_does_its_end(site, visit, me):
    name = site.create(me, "etl")
    owner, guest = visit(me, f"/clusters/{name}"), visit(f"{me}b")
    field(owner, "Name", exact=True).fill(f"{me}b")
    press(owner, "Share")
    press(guest, "etl")
    expect(owner.get_by_role("alert")).to_have_count(0)
    expect(guest.get_by_role("heading", name="Log")).to_be_visible()
    expect(guest.get_by_role("button")).to_have_text(["Log out", "Download log"])
    press(owner, f"Remove {me}b")
    press(owner, "Take back")
    expect(guest.locator("main")).to_contain_text("belongs to somebody else")
    expect(guest.get_by_role("region", name="Events")).to_have_count(0)


def test_a_share_with_two_names_or_an_unknown_one_gets_a_hint(site, visit, me):
    page = visit(me, f"/clusters/{site.create(me)}")
    for name, hint in ("a, b", "Share with each in turn"), ("bbo", "Nobody called 'bbo'"):
        field(page, "Name", exact=True).fill(name)
        page.keyboard.press("Enter")
        expect(alert(page, hint)).to_be_visible()
