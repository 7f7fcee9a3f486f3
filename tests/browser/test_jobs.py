from playwright.sync_api import expect

from tests.rigs.console import HOSTILE, downloaded, field, press, row, wait_until
from tests.rigs.simulation import ADMIN


def test_a_job_shows_its_attempts_and_gives_its_result(site, visit, me):
    line = 'n=$CLUSTER_GATEWAY_ATTEMPT; echo "$n$0" | tee "$CLUSTER_GATEWAY_RESULT"; [ $n = 2 ]'
    name, choices = "été.1:a@b+c-d", {"n_workers": 0, "retries": 1, "retry_interval": 0}
    job = site.client(me).submit_job(
        ["sh", "-c", line, HOSTILE], id=name, backend="real", **choices
    )
    page = visit(me)
    job.wait(60)
    press(page, "Jobs")
    field(page, "Status").select_option("Done")
    expect(row(page, name)).to_contain_text("done")
    press(page, name)
    expect(row(page, "exited with status 1")).to_be_visible()
    expect(page.get_by_label("Log", exact=True)).to_have_text(f"2{HOSTILE}")
    page.get_by_role("combobox", name="Attempt").select_option("1")
    expect(page.get_by_label("Log", exact=True)).to_have_text(f"1{HOSTILE}")
    assert downloaded(page, "Download result") == ("été.1_a@b+c-d.bin", f"2{HOSTILE}\n".encode())
    page.go_back()
    expect(field(page, "Status")).to_have_value("done")

    for control in (name, job.report().cluster, name, f"Delete {name}", "Delete job"):
        press(page, control)
    expect(page.get_by_text("There are none.")).to_be_visible()


def test_an_admin_stops_somebody_elses_job(site, visit, me):
    theirs = site.client(me)
    first = theirs.submit_job(["sleep", "600"], id="first", n_workers=0)
    theirs.submit_job(["true"], id="second", n_workers=0, after=first)
    page = visit(ADMIN, "/jobs")
    field(page, "Everybody’s").check()
    field(page, "Owner").fill(me[1:])
    expect(page.locator("tbody a")).to_have_text(["second", "first"])
    press(page, "second")
    expect(page.locator("main .notice.warn")).to_contain_text("first")
    press(page, "first")
    press(page, "Stop first")
    field(page, "Reason").fill("Too long.")
    press(page, "Stop job")
    expect(page.locator("main .notice.warn")).to_have_text("Stopped by the admin ada: Too long.")


def test_stopping_a_jobs_cluster_says_that_it_stops_the_job(site, visit, me):
    job = site.client(me).submit_job(["sleep", "600"], id="nightly", n_workers=0)
    page = visit(me)
    row(page, "for the job nightly").get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text("This also stops the job nightly")
    press(page, "Stop cluster")
    wait_until(page, lambda: job.report().status.name == "STOPPED")
