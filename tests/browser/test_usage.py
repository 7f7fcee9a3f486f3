from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.rigs.console import downloaded, field, hold, row, wait_until
from tests.rigs.simulation import ADMIN

NOW = datetime(2025, 6, 30, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def year_of_usage(shared_site):
    """josé, who is in two groups, held one core for 2 hours on each of the 365 days up to NOW."""
    today = int(NOW.timestamp() // 86400)
    shared_site.sql(
        """INSERT INTO usage
        VALUES (?, 'josé', '["ml", "research"]', 'main', 7200, 0, 0, '{}', 0)""",
        *((today - ago,) for ago in range(365)),
    )


@pytest.fixture
def open_usage(visit, year_of_usage):
    def open_usage(user):
        page = visit(user)
        page.clock.set_fixed_time(NOW)
        page.get_by_role("link", name="Usage").click()
        return page

    return open_usage


def core_hours(page, name):
    return row(page, name).get_by_role("cell").nth(1)


def test_the_last_choice_wins(open_usage):
    page = open_usage("josé")
    expect(core_hours(page, "main")).to_have_text("60")
    slow = hold(page, f"**/usage?*since={NOW - timedelta(89):%F}*")
    field(page, "Over").select_option("90 days")
    wait_until(page, lambda: len(slow) == 2)
    expect(row(page, "main")).to_have_count(0)
    with page.expect_event("requestfailed"):
        field(page, "Over").select_option("a year")
    expect(core_hours(page, "main")).to_have_text("730")


def test_a_year_has_bars_by_month_and_any_dates_can_be_chosen(open_usage):
    page = open_usage("josé")
    field(page, "Over").select_option("a year")
    bars = page.locator(".chart rect")
    expect(bars).to_have_count(12)
    expect(bars.first).to_have_text("main, 2024-07: 62")
    expect(page.locator(".chart > text").last).to_have_text("2025-06")

    field(page, "From").fill("2025-02-27")
    field(page, "To", exact=True).fill("2025-03-01")
    expect(bars).to_have_text([f"main, 2025-{day}: 2" for day in ("02-27", "02-28", "03-01")])
    expect(field(page, "Over")).to_have_value("dates")
    field(page, "From").fill("2025-04-01")
    expect(page.locator("main .notice")).to_contain_text("the earlier one first")


def test_the_hours_of_a_user_in_two_groups_are_not_stacked_twice(open_usage):
    page = open_usage("josé")
    tops = "bars => [...new Set(bars.map((bar) => bar.getAttribute('y')))]"
    bars, axis = page.locator(".chart rect"), page.locator(".chart > text[text-anchor=end]")
    expect(bars).to_have_count(30)
    true_heights = bars.evaluate_all(tops), axis.all_text_contents()
    page.get_by_role("combobox", name="By").select_option("Group")
    expect(bars).to_have_count(60)
    assert (bars.evaluate_all(tops), axis.all_text_contents()) == true_heights
    expect(page.get_by_text("count in full for each of their groups")).to_be_visible()
    for name in ("ml", "research", "Total"):
        expect(core_hours(page, name)).to_have_text("60")


def test_the_csv_has_a_byte_order_mark_and_the_dates_in_its_name(open_usage):
    name, content = downloaded(open_usage(ADMIN), "Download CSV")
    assert name == "usage-2025-06-01-2025-06-30.csv"
    heading, first = content.decode().splitlines()[:2]
    assert heading.startswith("\ufeffday,user,core_hours") and first.startswith("2025-06-01,josé,2")
