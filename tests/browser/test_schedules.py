import datetime

from playwright.sync_api import expect

from tests.rigs.console import HOSTILE, alert, field, press, row
from tests.rigs.simulation import ADMIN


def test_a_schedule_is_made_backfilled_run_and_deleted(site, visit, me, tmp_path):
    (script := tmp_path / "é etl.py").write_text("print('é')\n")
    page = visit(me, "/schedules", timezone_id="Asia/Tokyo")
    press(page, "New schedule")
    expect(field(page, "Time zone")).to_have_value("Asia/Tokyo")
    field(page, "Name", exact=True).fill("nightly")
    field(page, "When").fill("at two")
    field(page, "Time zone").fill("europe/berlin")
    field(page, "Python script").set_input_files(script)
    field(page, "If the last run").select_option("Wait for its end")
    press(page, "Create")
    expect(alert(page, "For example")).to_be_visible()
    field(page, "When").fill("30 4 1 * *")
    press(page, "Create")
    # The times are those of the schedule's zone, and not of the browser's.
    expect(page.get_by_role("listitem")).to_contain_text(["04:30"] * 5)
    assert site.call(me, "GET", "/schedules/nightly")["overlap"] == "wait"

    year = datetime.datetime.now(datetime.UTC).year - 2
    field(page, "First day").fill(f"{year}-01-01")
    field(page, "Last day").fill(f"{year}-01-01")
    press(page, "Backfill")
    press(page, f"nightly-{year}0101-0330z")
    expect(page.get_by_text("é etl.py")).to_be_visible()
    for control in ("nightly", "Run nightly", "Run now"):
        press(page, control)
    expect(page.get_by_text("submitted by")).to_be_visible()
    assert len(site.call(me, "GET", "/jobs")["items"]) == 2
    for control in ("nightly", "Delete nightly", "Delete schedule"):
        press(page, control)
    expect(page.get_by_text("There are none.")).to_be_visible()


def test_an_admin_pauses_a_schedule_and_its_owner_resumes_it(site, visit, me):
    site.call(me, "POST", "/schedules", {"name": "rare", "cron": "@yearly", "command": [HOSTILE]})
    page = visit(ADMIN, "/schedules?everybody=true")
    press(page, "Pause rare")
    field(page, "Reason").fill(HOSTILE)
    press(page, "Pause schedule")
    expect(row(page, me)).to_contain_text("paused")
    expect(row(page, me).get_by_role("button")).to_have_count(0)

    page = visit(me, "/schedules/rare")
    expect(page.locator("main .notice.warn")).to_contain_text(HOSTILE)
    press(page, "Resume rare")
    expect(page.get_by_role("listitem")).to_have_count(5)
