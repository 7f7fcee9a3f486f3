import time
from datetime import datetime

from playwright.sync_api import expect

from tests.rigs.console import control, field, row
from tests.rigs.simulation import ADMIN

ENTRY = "INSERT INTO audit (time, actor, action, message, owner) VALUES (?, ?, 'noted', ?, ?)"


def test_an_entry_names_owner_and_alias_also_after_the_cluster_is_forgotten(site, visit, me):
    name = site.create(me, "forecast")
    site.stop(ADMIN, name)
    page = visit(ADMIN, "/audit")
    field(page, "User").fill(me.upper())
    field(page, "Cluster").fill(" Forecast ")
    expect(page.locator("tbody tr")).to_have_count(2)
    stop = row(page, "Stopped by the admin")
    expect(stop.get_by_role("cell")).to_contain_text(["", ADMIN, me, f"forecast {name}", "Stopped"])
    expect(stop.get_by_role("link")).to_have_attribute("href", f"#/clusters/{name}")

    site.sql("DELETE FROM clusters WHERE name = ?", (name,))
    page.reload()
    expect(stop).to_contain_text(f"forecast {name}")
    expect(stop.get_by_role("link")).to_have_count(0)


def test_dates_are_the_readers_own(site, visit, me):
    times = "01T23:59", "02T00:00", "03T23:59", "04T00:00"
    month = f"{time.gmtime().tm_year - 1}-12"  # The gateway deletes entries after 400 days.
    moments = {text: datetime.fromisoformat(f"{month}-{text}+09:00").timestamp() for text in times}
    site.sql(ENTRY, *((moment, me, text, me) for text, moment in moments.items()))
    page = visit(me, "/audit", timezone_id="Asia/Tokyo")
    field(page, "From").fill(f"{month}-02")
    field(page, "To", exact=True).fill(f"{month}-03")
    expect(page.locator("tbody .prose")).to_have_text(["03T23:59", "02T00:00"])


def test_back_keeps_the_filter_the_older_pages_and_the_place(site, visit, me):
    site.create(me, "first")
    site.sql(ENTRY, *((time.time(), me, f"Entry {number}", me) for number in range(210)))
    page = visit(ADMIN, f"/audit?user={me}")
    expect(page.locator("tbody tr")).to_have_count(200)
    control(page, "Show older").click()
    control(page, "first").click()
    expect(page.get_by_role("heading", name="first")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(211)
    expect(field(page, "User")).to_have_value(me)
    expect(control(page, "first")).to_be_in_viewport()
