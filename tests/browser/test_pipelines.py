"""Secrets, outputs, maps, pipelines and notifications."""

import itertools

from playwright.sync_api import expect

from tests.rigs.console import HOSTILE, alert, downloaded, field, go_to, press, row
from tests.rigs.simulation import ADMIN

PLAIN = {"cluster": False, "options": {"backend": "real"}}
# Points along each arrow, as the page has drawn it.
ARROWS = """all => all.map((path) => Array.from({ length: 101 }, (_, at) => {
    const { x, y } = path.getPointAtLength(path.getTotalLength() * at / 100);
    return [x, y];
}))"""
BOXES = """all => all.map((link) => {
    const { x, y, width, height } = link.querySelector("rect").getBBox();
    return [link.querySelector(".name").textContent, [x, y, x + width, y + height]];
})"""


def test_a_secret_is_set_used_and_deleted_but_never_shown(site, visit, me, tmp_path):
    page = visit(me, "/secrets")
    field(page, "Name").fill(" PASSWORD ")
    press(page, "Set secret")
    expect(alert(page, "Give either a value or a file.")).to_be_visible()
    field(page, "Value").fill(HOSTILE)
    press(page, "Set secret")
    expect(row(page, "PASSWORD")).to_contain_text(me)
    expect(field(page, "Value")).to_have_value("")
    (key := tmp_path / "key").write_bytes(b"\xff\r\n\x00")
    field(page, "Name").fill("KEY")
    field(page, "Or a file").set_input_files(key)
    press(page, "Set secret")
    expect(row(page, "KEY")).to_be_visible()

    line = '{ printf %s "$PASSWORD"; cat "$KEY"; } > "$CLUSTER_GATEWAY_RESULT"'
    job = site.client(me).submit_job(
        ["sh", "-c", line], cluster=False, backend="real", secrets="PASSWORD", secret_files="KEY"
    )
    assert job.result(60) == HOSTILE.encode() + key.read_bytes()

    go_to(page, "/new")
    expect(field(page, "Memory")).to_be_visible()  # Create is refused until the options have come.
    field(page, "Secrets").fill("PASSWORD, ABSENT")
    press(page, "Create")
    expect(alert(page, "ABSENT")).to_be_visible()
    field(page, "Secrets").fill("PASSWORD")
    press(page, "Create")
    expect(page.get_by_text("secrets PASSWORD")).to_be_visible()
    for control in ("Secrets", "Delete PASSWORD", "Delete secret"):
        press(page, control)
    expect(row(page, "PASSWORD")).to_have_count(0)


def test_only_an_admin_changes_the_secret_of_a_group(site, visit):
    page = visit(ADMIN, "/secrets")
    field(page, "Name").fill("ml/TOKEN")
    field(page, "Value").fill("hush")
    press(page, "Set secret")
    theirs = row(visit("josé", "/secrets"), "ml/TOKEN")
    expect(theirs).to_contain_text(ADMIN)
    expect(theirs.get_by_role("button")).to_have_count(0)
    press(page, "Delete ml/TOKEN")
    press(page, "Delete secret")
    expect(theirs).to_have_count(0)


def test_a_map_shows_its_failures_and_outputs_and_is_retried(site, visit, me, tmp_path):
    mended = tmp_path / "mended"
    line = f'echo "$1" > "$0"; [ "$1" != b ] || [ -e {mended} ] || {{ echo "$0" >&2; exit 3; }}'
    name = HOSTILE.replace("/", "")
    body = {"command": ["sh", "-c", line, name], "outputs": ["*", "absent"]} | PLAIN
    site.call(me, "POST", "/jobs", {"id": "sweep", "map": {"items": list("abc")}} | body)
    page = visit(me, "/jobs/sweep")
    expect(page.get_by_text("3 items: 2 done, 1 failed.")).to_be_visible(timeout=90_000)
    expect(page.get_by_label("Failed items")).to_contain_text("status 3")
    expect(page.locator("main .notice.warn")).to_contain_text("absent")
    press(page, "Log of item 1")
    expect(page.get_by_label("Log", exact=True)).to_contain_text(name)
    assert downloaded(page, f"Download 2/{name}")[1] == b"c\n"

    as_admin = visit(ADMIN, f"/jobs/sweep/{me}")
    expect(as_admin.get_by_text("Only the owner may see them.")).to_be_visible()
    mended.touch()
    press(page, "Retry sweep")
    expect(as_admin.get_by_role("button", name="Retry")).to_have_count(0)
    press(page, "Retry job")
    expect(page.get_by_text("3 items: 3 done.")).to_be_visible(timeout=90_000)


def test_the_graph_of_a_pipeline_has_each_arrow_and_none_crosses_a_box(site, visit, me):
    after = {
        "extract": [],
        "lookup": [],
        "clean": ["extract"],
        "join": ["clean", "lookup"],
        "check": ["clean"],
        "report": ["extract", "join", "check"],
        "tidy": ["report", "lookup"],
    }
    steps = {name: {"command": ["true"], "cluster": False, "after": a} for name, a in after.items()}
    steps["tidy"]["run_if"] = "always"
    site.call(me, "POST", "/jobs", {"id": "etl", "steps": steps})
    page = visit(me, "/jobs/etl")
    last = page.get_by_role("link", name="tidy: waiting · either way, after")
    expect(last).to_be_visible()
    boxes = dict(page.locator(".graph a").evaluate_all(BOXES))

    def boxes_at(x, y, margin):
        return [
            name
            for name, (left, top, right, bottom) in boxes.items()
            if left - margin <= x <= right + margin and top - margin <= y <= bottom + margin
        ]

    arrows = page.locator(".arrow").evaluate_all(ARROWS)
    drawn = [(*boxes_at(*points[0], 1), *boxes_at(*points[-1], 7)) for points in arrows]
    assert sorted(drawn) == sorted((one, name) for name in after for one in after[name])
    assert not any(boxes_at(x, y, -1) for x, y in itertools.chain(*arrows))
    last.click()
    expect(page.locator("h1")).to_have_text("etl.tidy")
    press(page, "etl")
    expect(last).to_be_visible()


def test_notifications_show_what_became_of_them(site, visit, me, receiver):
    receiver.answers["/gone"] = 404
    notify = [f"{receiver.url}/hook", f"{receiver.url}/gone"]
    site.call(me, "POST", "/jobs", {"id": "bad", "command": ["false"], "notify": notify} | PLAIN)
    page = visit(me, "/jobs")
    press(page, "Notifications")
    expect(row(page, "sent")).to_contain_text("bad", timeout=90_000)
    expect(row(page, "404")).to_be_visible()
    press(page, "Show key")
    assert receiver.at("/hook")[0].is_signed_with(page.locator("pre").inner_text())


def test_the_graph_tells_the_step_that_failed_from_those_that_did_not_run(site, visit, me):
    steps = {
        "a": {"command": ["false"]} | PLAIN,
        "b": {"command": ["true"], "after": ["a"]} | PLAIN,
    }
    site.call(me, "POST", "/jobs", {"id": "etl", "steps": steps})
    links = visit(me, "/jobs/etl").locator(".graph a")
    expect(links).to_contain_text(["a: failed", "b: not run"], timeout=90_000)
