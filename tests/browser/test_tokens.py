import time

import pytest
from playwright.sync_api import expect

from gateway_client import Gateway, GatewayAuthError, TokenAuth
from tests.rigs.console import alert, control, field, look_again, press, row
from tests.rigs.simulation import ADMIN


def notes(site, user):
    tokens = site.call(user, "GET", "/tokens")["items"]
    return [token["note"] for token in tokens if token["kind"] == "token"]


def test_a_double_click_makes_one_token_however_quick_the_gateway_is(site, visit, me):
    page = visit(me, "/tokens")
    page.clock.set_fixed_time(time.time())
    control(page, "Make token").click()
    expect(page.get_by_text("Your new token")).to_be_visible()
    control(page, "Make token").click()
    expect(page.locator("form[aria-busy=false]")).to_be_visible()
    field(page, "Note").fill("meant")
    control(page, "Make token").click()
    expect(row(page, "meant")).to_be_visible()
    assert notes(site, me) == ["", "meant"]


def test_a_token_is_made_used_and_revoked(site, visit, me):
    page = visit(me, "/tokens")
    field(page, "Note").fill("laptop")
    field(page, "Expires in").fill("soon")
    press(page, "Make token")
    expect(alert(page, "“Expires in” takes")).to_be_visible()
    field(page, "Expires in").fill("2 days")
    press(page, "Make token")
    gateway = Gateway(site.server.url, auth=TokenAuth(page.locator("pre").inner_text()))
    expect(page.get_by_role("alert")).to_have_count(0)
    assert gateway.list_clusters() == []

    row(page, "laptop").get_by_role("button").click()
    expect(page.get_by_role("dialog", name="Revoke the token “laptop”?")).to_contain_text(me)
    press(page, "Revoke")
    expect(row(page, "laptop")).to_have_count(0)
    expect(page.get_by_text("Your new token")).to_have_count(0)
    with pytest.raises(GatewayAuthError, match="revoked"):
        gateway.list_clusters()


def test_ones_own_session_is_marked(visit, me):
    other, page = visit(me), visit(me, "/tokens")
    row(page, "This browser’s session").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text("You will be logged out here.")
    press(page, "Cancel")
    row(page, "Another browser’s session").get_by_role("button").click()
    press(page, "Revoke")
    expect(other.get_by_role("heading", name="Log in")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_services_secret_shows_until_it_is_revoked_elsewhere(site, visit, me):
    page = visit(ADMIN, "/tokens")
    field(page, "For a service").fill(me)
    press(page, "Make token")
    expect(row(page, f"service:{me}")).to_be_visible()
    field(page, "Everybody’s").uncheck()
    expect(row(page, "This browser’s session")).to_be_visible()
    expect(page.get_by_text("Your new token")).to_be_visible()
    site.call(ADMIN, "DELETE", f"/tokens?owner=service:{me}")
    look_again(page)
    expect(page.get_by_text("Your new token")).to_have_count(0)


def test_a_token_opens_a_session_and_an_admin_logs_its_user_out_everywhere(site, visit, me):
    secret = site.call(me, "POST", "/tokens", {})["token"]
    page = visit(None, "/tokens")
    field(page, "API token").fill(f" {secret} ")
    press(page, "Use the token")
    expect(row(page, "This session was opened with it")).to_be_visible()
    [cookie] = page.context.cookies()
    assert cookie["value"] != secret
    press(page, "Make token")
    expect(alert(page, "Log out, and log in another way.")).to_be_visible()

    admin = visit(ADMIN, "/tokens")
    field(admin, "User", exact=True).fill(f" {me} ")
    press(admin, "Revoke all")
    expect(admin.get_by_role("dialog")).to_be_visible()
    press(admin, "Revoke")
    expect(alert(admin, f"Revoked 1 token and 1 session of {me}.")).to_be_visible()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
