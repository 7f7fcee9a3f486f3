from playwright.sync_api import expect

from tests.rigs.console import HOSTILE, alert, field, press, row


def test_packages_are_asked_for_and_their_build_is_watched_and_deleted(site, visit, me, index):
    index.add("geo", 1).add("typed", 2)
    page = visit(me, "/new")
    field(page, "Backend").select_option("real")
    field(page, "Workers").fill("0")
    field(page, "Software").select_option("geo")
    field(page, "More packages").fill(HOSTILE)
    press(page, "Create")
    expect(alert(page, "is not a requirement")).to_be_visible()
    field(page, "More packages").fill(" Typed >= 2 \n\n")
    index.is_open.clear()
    try:
        press(page, "Create")
        expect(page.get_by_text("Its software is being built. Resolving")).to_be_visible()
        expect(page.get_by_label("Build log")).to_be_visible()
    finally:
        index.is_open.set()
    expect(page.get_by_role("link", name="Dashboard")).to_be_visible(timeout=90_000)
    site.reset()

    press(page, "Software")
    [build] = site.client(me).list_builds()
    expect(row(page, "geo, typed>=2")).to_contain_text("ready")
    press(page, build.id)
    expect(page.get_by_label("Build log")).to_contain_text("+ typed==2")
    press(page, f"Delete {build.id}")
    press(page, "Delete build")
    expect(page.get_by_text("There are no builds.")).to_be_visible()
