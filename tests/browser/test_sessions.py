"""Logging in and out, and a session that ends or changes under an open page."""

import pytest
from playwright.sync_api import expect

from tests.rigs.console import alert, field, log_in, look_again, press
from tests.rigs.gateway_process import PASSWORD
from tests.rigs.simulation import basic

pytestmark = pytest.mark.also_direct


def test_logging_in_by_keyboard_leads_to_the_page_that_was_asked_for(site, visit, me):
    page = visit(None, "/tokens")
    expect(field(page, "User name")).to_be_focused()
    page.keyboard.type(me)
    page.keyboard.press("Tab")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_have_text(["The password is wrong."])
    field(page, "Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="API tokens")).to_be_focused()
    [cookie] = page.context.cookies()
    assert cookie["secure"] == site.url.startswith("https") and cookie["httpOnly"]

    field(page, "Note").fill("private")
    press(page, "Log out")
    expect(field(page, "Password")).to_have_value("")
    expect(page.get_by_role("alert")).to_have_count(0)
    assert cookie["name"] not in {one["name"] for one in page.context.cookies()}
    log_in(page, me)
    expect(field(page, "Note")).to_have_value("")


def test_a_tab_notices_that_another_has_logged_in_as_somebody_else(site, visit, me):
    first = visit(me, "/new")
    field(first, "Name (optional)").fill("mine")
    second = first.context.new_page()
    second.goto(site.url)
    press(second, "Log out")
    log_in(second, f"{me}b")
    expect(second.locator("#account")).to_contain_text(f"{me}b")
    look_again(first)  # A tab that has seen the logout asks no more until it is looked at.
    expect(alert(first, f"This tab showed {me}, but another")).to_be_visible()
    press(first, f"Continue as {me}b")
    expect(first.locator("#account")).to_contain_text(f"{me}b")
    expect(field(first, "Name (optional)")).to_have_value("")


def test_a_change_is_refused_even_if_the_user_changes_at_the_last_moment(site, visit, me):
    page = visit(me, "/new")
    expect(field(page, "Memory")).to_be_visible()

    # The page's last check passes, and only then does the cookie change.
    def switch(route):
        reply = route.fetch()
        page.context.request.post(f"{site.url}/api/v2/session", headers=basic(f"{me}b"))
        route.fulfill(response=reply)

    def is_check(route):
        return "x-gateway-user" in route.request.headers

    page.route("**/api/v2/user", lambda route: switch(route) if is_check(route) else None)
    with page.expect_response("**/api/v2/clusters") as refused:
        press(page, "Create")
    assert refused.value.status == 409
    expect(page.locator("#notices")).to_contain_text("Your last request was not carried out.")
    assert site.clusters(me) == site.clusters(f"{me}b") == []


def test_a_form_that_is_submitted_after_the_sessions_end_keeps_its_entries(site, visit, me):
    page = visit(me, "/new")
    field(page, "Name (optional)").fill("etl")
    field(page, "Memory").fill("3 GiB")

    def end_session_at_the_check(route):
        if "x-gateway-user" in route.request.headers:
            site.call(me, "DELETE", f"/tokens?owner={me}")
        route.continue_()

    page.route("**/api/v2/user", end_session_at_the_check)
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text(["session has ended", "not carried out"])
    page.unroute_all()
    expect(field(page, "Password")).to_be_focused()
    page.keyboard.type(f"{PASSWORD}\n")
    expect(field(page, "Memory")).to_have_value("3 GiB")
    press(page, "Create")
    expect(page.get_by_role("heading", name="etl")).to_be_visible()


def test_the_page_and_its_entries_survive_a_login_through_another_service(site, visit, me):
    page = visit(me, "/new")
    field(page, "Memory").fill("3 GiB")
    methods = {"password": False, "browser": {"campus": "Campus"}}
    page.route("**/login-methods", lambda route: route.fulfill(json=methods))

    def provider(route):
        page.context.request.post(f"{site.url}/api/v2/session", headers=basic(me))
        route.fulfill(content_type="text/html", body=f'<a href="{site.url}/">Allow</a>')

    page.route("**/login/campus", provider)
    site.call(me, "DELETE", f"/tokens?owner={me}")
    press(page, "Log in with Campus")
    press(page, "Allow")
    expect(field(page, "Memory")).to_have_value("3 GiB")
