"""Reading a log while its program prints."""

import pytest
from playwright.sync_api import expect

from tests.rigs.console import downloaded, field, press

SELECTED = "getSelection().toString()"
PLACE = "element => element.scrollTop"


@pytest.fixture
def printing(site, visit, me, tmp_path):
    """The page of a job that has printed 2,000 lines, its log, and a way to have it print more."""
    source = tmp_path / "output"
    source.write_text("".join(f"line {number}\n" for number in range(1, 2001)))
    command = ["tail", "--follow", "--lines=+1", str(source)]
    site.client(me).submit_job(command, id="chatty", n_workers=0, backend="real")
    page = visit(me, "/jobs/chatty")

    def print_more(text):
        with source.open("a") as file:
            file.write(text)

    log = page.get_by_label("Log", exact=True)
    expect(log).to_contain_text("line 2000")
    # The charts come seconds later, above the log, and would push its end out of view.
    expect(page.get_by_role("heading", name="Used by the driver")).to_be_visible()
    log.scroll_into_view_if_needed()
    return page, log, print_more


def test_a_log_is_whole_and_can_be_searched_and_downloaded(printing):
    page, log, print_more = printing
    assert log.text_content().startswith("line 1\nline 2\n")
    print_more("\x1b[31mRed (é)\x1b[0m\n")
    expect(log.locator("div").last).to_have_text("Red (é)")
    expect(log.locator("div").last).to_be_in_viewport()

    field(page, "Search the output").fill("LINE 170")
    expect(page.get_by_role("status")).to_have_text("Match 1 of 11")
    expect(log.locator("mark")).to_be_in_viewport()
    page.keyboard.press("Shift+Enter")
    expect(page.get_by_role("status")).to_have_text("Match 11 of 11")
    expect(log.locator("mark")).to_be_in_viewport()
    field(page, "Search the output").fill("(é")
    expect(log.locator("mark")).to_have_text("(é")

    name, content = downloaded(page, "Download log")
    assert name == "chatty-1.log" and content.count(b"\n") == 2001 and b"\x1b[31m" in content


def test_what_is_being_read_stays_still(printing):
    page, log, print_more = printing
    log.evaluate("element => element.scrollTo(0, 5000)")
    expect(page.get_by_role("button", name="Go to the end")).to_be_visible()
    print_more("more\n")
    expect(page.get_by_text("2,001 lines")).to_be_visible()
    assert log.evaluate(PLACE) == 5000

    # This is more than the gateway keeps, so the lines that are being read are gone there.
    log.select_text()
    selected = page.evaluate(SELECTED)
    assert selected.splitlines() == [*(f"line {number}" for number in range(1, 2001)), "more"]
    print_more(f"{'x' * 99}\n" * 11_000 + "the end\n")
    expect(page.get_by_text("Newer output is held back")).to_be_visible()
    assert page.evaluate(SELECTED) == selected
    page.evaluate("getSelection().removeAllRanges()")
    expect(log.locator("div").first).to_contain_text("line 1\n")

    press(page, "Go to the end")
    expect(log.locator("div").first).to_contain_text("earlier output was cut")
    expect(log.locator("div").last).to_contain_text("the end")
    expect(log.locator("div").last).to_be_in_viewport()
