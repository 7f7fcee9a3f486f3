"""Every screen fits a phone, a tablet and a small laptop, and works without a mouse."""

from playwright.sync_api import expect

from tests.rigs.console import go_to
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import until

LONG = "a" * 60
CONTROLS = "a, button, input, select, textarea"
STICKING_OUT = """() => [...document.querySelectorAll("body *:not(svg *, .graph *, option)")]
    .filter((one) => {
        const { left, right } = one.getBoundingClientRect();
        const scrolls = one.matches(".short") && one.scrollWidth > one.clientWidth;
        return left < 0 || right > document.documentElement.clientWidth || scrolls;
    }).map((one) => one.outerHTML.slice(0, 80))"""
NOTE_FOCUS = "addEventListener('keyup', ({ target }) => { target.wasFocused = true })"
NEVER_FOCUSED = "all => all.filter((one) => !one.wasFocused).map((one) => one.outerHTML)"
NAMELESS = """all => all.filter((one) => !(one.ariaLabel || one.labels?.length || one.textContent))
    .map((one) => one.outerHTML)"""


def check(page, within="main"):
    expect(page.locator("h1")).to_be_visible()
    expect(page.get_by_text("Loading…")).to_have_count(0)
    for width in (1000, 768, 390, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate(STICKING_OUT) == [], (page.url, width)
    controls = page.locator(within).locator(CONTROLS)
    assert controls.evaluate_all(NAMELESS) == []

    def tab_on():
        for _ in controls.evaluate_all(NEVER_FOCUSED):
            page.keyboard.press("Tab")
        return not controls.evaluate_all(NEVER_FOCUSED)

    assert any(tab_on() for _ in range(40)), controls.evaluate_all(NEVER_FOCUSED)


def test_every_screen(site, visit, me):
    user = f"{me}.{LONG}@example.org"
    name = site.create(user, LONG, groups={"small": {"workers": 1}, "big": {}})
    site.call(user, "PUT", f"/clusters/{name}/shares", {"user": f"b{user}"})
    site.call(user, "POST", "/tokens", {"note": LONG})
    site.call(user, "POST", "/jobs", {"id": LONG, "command": [LONG], "workers": 0})
    step = {"command": ["true"], "cluster": False, "outputs": ["out"], "map": {"items": [1]}}
    steps = {"a": step, "b" * 30: step | {"after": ["a"]}}
    site.call(user, "POST", "/jobs", {"id": "graph", "steps": steps})
    site.call(user, "POST", "/schedules", {"name": LONG[:40], "cron": "@yearly", "command": [LONG]})
    site.client(user).set_secret(LONG, "hush")
    built = site.create(user, software={"pip": [LONG]})
    build = until(lambda: site.cluster(user, built)["software"]["build"])
    site.call(ADMIN, "PUT", "/backends/real/drain", {"reason": LONG})

    own = "", f"clusters/{name}", "new", "jobs", f"jobs/{LONG}", "software", f"software/{build}"
    of_jobs = "jobs/graph", "jobs/graph.a", "notifications", "secrets"
    of_schedules = "schedules", f"schedules/{LONG[:40]}", "new-schedule"
    admins = "all", f"jobs?everybody=true&owner={me}", "backends", "tokens", "usage"
    screens = {
        None: [""],
        ADMIN: [*admins, f"audit?user={me}"],
        user: [*own, *of_jobs, *of_schedules, "tokens"],
    }
    for viewer, routes in screens.items():
        page = visit(viewer, "/nowhere")
        page.evaluate(NOTE_FOCUS)
        for route in routes:
            go_to(page, f"/{route}")
            check(page)
    page.get_by_role("button", name="Revoke").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    check(page, "dialog")
