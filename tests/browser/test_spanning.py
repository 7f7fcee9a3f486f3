"""Workers on several backends, and workers that join from the user's machine."""

import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.rigs.console import alert, control, downloaded, field, press, row


def test_a_group_gets_a_list_of_backends(site, visit, me):
    page = visit(me, "/new")
    field(page, "Memory").fill("3 GiB")
    press(page, "Add a worker group")
    field(page, "Group name").last.fill("burst")
    field(page, "Workers").last.fill("0")
    field(page, "Run them on").last.select_option("real")
    field(page, "When that is full").last.select_option("main")
    expect(field(page, "Memory")).to_have_count(2)
    press(page, "Create")
    expect(page.get_by_role("group", name="Workers in burst")).to_contain_text(
        "and 1 GiB.On real (0 of 0), then main (0 of 0)."
    )
    expect(page.get_by_role("group", name="Workers in default")).to_contain_text("and 3 GiB.")
    expect(page.get_by_role("region", name="Members").get_by_role("row").last).to_contain_text(
        "main"
    )


@pytest.mark.only_direct
def test_a_downloaded_script_joins_a_worker_until_its_ticket_is_revoked(site, visit, me, tmp_path):
    name = site.create(me, options={"backend": "real"})
    page = visit(me, f"/clusters/{name}")
    press(page, "New script for joining")
    field(page, "Memory").fill("plenty")
    press(page, "Download")
    expect(alert(page, "“Memory”")).to_be_visible()
    field(page, "Memory").fill(" 1gib")
    file, script = downloaded(page, "Download")
    ticket = file.removeprefix("join-").removesuffix(".py")
    expect(row(page, "0 of 1")).to_contain_text("open")

    (tmp_path / file).write_bytes(script)
    with subprocess.Popen([sys.executable, tmp_path / file]) as machine:
        try:
            joined = page.get_by_role("group", name="Workers in joined")
            expect(joined).to_contain_text("1 of 1 running")
            expect(joined.get_by_role("button")).to_have_count(0)
            expect(row(page, "(joined)").last).to_contain_text(socket.gethostname())
            press(page, f"Revoke {ticket}")
            press(page, "Revoke")
            assert machine.wait() == 1
        finally:
            machine.terminate()
    expect(row(page, "1 of 1")).to_contain_text("revoked")
    expect(control(page, f"Revoke {ticket}")).to_have_count(0)
