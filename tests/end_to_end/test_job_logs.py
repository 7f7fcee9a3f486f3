"""A job's output on the real local backend."""

import re
import sys

from tests.rigs.waiting import until

MARK = r"\n?\[cluster-gateway: [^\n]*\]\n"

FLOOD = """
import pathlib, sys, time
def wait_for(name):
    while not pathlib.Path(sys.argv[1], name).exists():
        time.sleep(0.05)
print("first", flush=True)
wait_for("flood")
for number in range(40_000):
    print(str(number).rjust(999, "."))
sys.stdout.flush()
pathlib.Path(sys.argv[1], "flooded").touch()
wait_for("end")
"""

SLOW_KEEPER = """
import psutil, subprocess
keeper = psutil.Process().parent().parent()
keeper.suspend()
print("last words", flush=True)
subprocess.Popen(["sh", "-c", f"sleep 1; kill -CONT {keeper.pid}"], start_new_session=True)
"""


def test_a_flood_is_bounded_on_disk_and_its_follower_is_told_how_much_it_missed(launch, tmp_path):
    server = launch("c.LocalBackend.max_log_size = '4 MiB'")
    job = server.client().submit_job([sys.executable, "-c", FLOOD], [tmp_path], n_workers=0)
    lines = job.follow_logs()
    assert next(lines).strip() == "first"
    (tmp_path / "flood").touch()
    until((tmp_path / "flooded").exists)
    [log] = server.directory.glob("state/members/*/*-driver/log")
    assert log.stat().st_size < 4 * 2**20

    text = ""
    while not text.endswith(".39999\n"):
        text += next(lines)
    skipped = sum(map(int, re.findall(r"(\d+) bytes of output were skipped", text)))
    # A mark may have brought a line break of its own.
    assert skipped and 0 <= 40_000_000 - skipped - len(re.sub(MARK, "", text)) <= text.count("[")
    (tmp_path / "end").touch()
    job.result(60)
    assert re.fullmatch(rf"(?s){MARK}.*\.39999\n", job.logs())


def test_last_words_are_saved_although_the_keeper_is_slow_to_store_them(server, gateway):
    job = gateway.submit_job([sys.executable, "-c", SLOW_KEEPER], n_workers=0)
    job.result(60)
    until(lambda: not server.members())
    assert job.logs() == "last words\n"
