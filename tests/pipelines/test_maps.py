"""Maps on real drivers."""

import os
import signal
import time
from pathlib import Path

import dask
import pytest

from gateway_client import BasicAuth, Gateway, JobError, JobMap
from tests.rigs.gateway_process import PASSWORD
from tests.rigs.waiting import until


class OddError(Exception):
    pass


def wait_for(path):
    while not Path(path).exists():
        time.sleep(0.02)


def test_ten_thousand_items_run_once_each_on_a_few_drivers(gateway, tmp_path):
    def square(n, log, power):
        with open(log, "a") as file:  # noqa: PTH123
            print(n, file=file)
        return n**power

    sweep = gateway.map_jobs(square, range(10_000), [tmp_path / "log"], {"power": 2}, max_running=2)
    assert sweep.results(timeout=120) == [n**2 for n in range(10_000)]
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(10_000))
    assert len(sweep.report().attempts) <= 4
    assert isinstance(gateway.get_job(sweep.id), JobMap)
    assert gateway.map_jobs(square, []).results(timeout=30) == []


def test_failures_are_returned_or_raised_and_a_retry_runs_only_them(gateway, tmp_path):
    def work(kind):
        with (tmp_path / "log").open("a") as file:
            print(kind, file=file)
        if not (tmp_path / "mended").exists():
            if kind == "raises":
                raise OddError("odd", 7)
            if kind == "crashes":
                os.kill(os.getpid(), signal.SIGSEGV)
            if kind == "kills the driver":
                os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60 if kind in ("hangs", "kills the driver") else 0)
            if kind == "too large":
                return bytes(9 * 1024**2)
        return os.urandom(100_000) if kind == "large" else kind

    kinds = ["kills the driver", "fine", "raises", "crashes", "hangs", "too large", "large"]
    sweep = gateway.map_jobs(work, kinds, max_running=2, time_limit=5)
    lost, fine, raised, crashed, hung, too_large, large = sweep.results("return", 120)
    assert (fine, len(large), type(raised), raised.args) == ("fine", 100_000, OddError, ("odd", 7))
    assert "In item 2" in raised.__notes__[0]
    assert "Its driver was lost" in str(lost)
    assert "SIGSEGV" in str(crashed)
    assert "time limit of 5 seconds" in str(hung)
    assert "larger than 8 MiB" in str(too_large)
    assert sweep.report().reason.message.startswith("5 of 7 items failed. Item ")
    assert (sweep.counts().done, sweep.counts().failed) == (2, 5)
    with pytest.raises(JobError, match="Item 0"):
        sweep.results()
    (tmp_path / "mended").touch()
    (tmp_path / "log").unlink()
    sweep.retry()
    assert sweep.result(60) == [*kinds[:-1], large]
    assert set((tmp_path / "log").read_text().splitlines()) == set(kinds) - {"fine", "large"}


def test_results_come_while_a_slow_item_runs_and_a_stop_ends_the_rest(gateway, tmp_path):
    sweep = gateway.map_jobs(
        lambda n: wait_for(tmp_path / "never") if n == 30 else n, range(200), max_running=2
    )
    coming = sweep.as_completed("return", 120)
    early = dict(next(coming) for _ in range(199))
    assert early == {n: n for n in range(200) if n != 30}
    sweep.stop()
    [(index, error)] = coming
    assert (index, type(error), sweep.status()) == (30, JobError, "stopped")


def test_a_script_maps_over_a_result_and_each_item_has_its_outputs_and_retries(gateway):
    Path("each.sh").write_text(
        '#!/bin/sh\ntest "$2" != b -o $CLUSTER_GATEWAY_ATTEMPT = 2 || exit 1\n'
        'echo "$1" > "$2.txt"; echo "$CLUSTER_GATEWAY_ITEM" > "$CLUSTER_GATEWAY_RESULT"\n'
    )
    names = gateway.submit_job(
        ["sh", "-c", 'printf "a\\nb\\n" > $CLUSTER_GATEWAY_RESULT'], cluster=False
    )
    keywords = {"files": {"given.txt": b""}, "outputs": "*.txt", "retries": 1, "retry_interval": 0}
    sweep = gateway.map_jobs("each.sh", names, ["shared"], max_running=1, **keywords)
    joined = gateway.submit_job(b"".join, [sweep], cluster=False)
    assert joined.result(60) == b"0\n1\n"
    assert sweep.outputs() == {"0/a.txt": 7, "1/b.txt": 7}


def test_a_map_whose_items_cannot_be_had_fails_once_with_the_cause(gateway):
    number = gateway.submit_job(lambda: "text", cluster=False)
    sweep = gateway.map_jobs(abs, number)
    with pytest.raises(JobError, match="gives no items: it is no list"):
        sweep.results("return", 60)
    assert len(sweep.report().attempts) == 1


async def test_items_can_use_a_cluster_from_asynchronous_code(server):
    def where(n):
        return dask.delayed(os.getpid)().compute() != os.getpid()

    shown = []
    gateway = Gateway(
        server.url, auth=BasicAuth("alice", PASSWORD), asynchronous=True, progress=shown.append
    )
    sweep = await gateway.map_jobs(where, range(3), n_workers=1, max_running=1)
    assert await sweep.results(timeout=60) == [True] * 3
    assert shown[-1] == f"{sweep.id} [{'#' * 30}] 3 of 3 done"
    assert [pair async for pair in sweep.as_completed()] == [(0, True), (1, True), (2, True)]


def test_a_map_goes_on_across_a_kill_of_the_gateway(launch, tmp_path):
    def work(n):
        wait_for(tmp_path / "go" if n >= 10 else tmp_path)
        (tmp_path / f"ran-{n}").touch(exist_ok=False)
        return n

    server = launch()
    sweep = server.client().map_jobs(work, range(40), max_running=2)
    until(lambda: sweep.counts().done == 10)
    server.end(signal.SIGKILL)
    (tmp_path / "go").touch()
    server.start()
    assert sweep.results(timeout=60) == list(range(40))


def test_the_command_maps_over_lines_and_retries(run, tmp_path):
    script = f'test "$0" != bad -o -e {tmp_path}/mended && echo "<$0>" > $CLUSTER_GATEWAY_RESULT'
    words = "--id", "lines", "--map", "-", "--wait", "--command", "sh", "-c", script
    assert "1 of 2 items failed" in run(
        "job", "submit", *words, input="\ufeffone two\r\n\r\nbad\r\n", status=1
    )
    assert "<one two>" in run("job", "items", "lines")
    assert "<one two>" not in run("job", "items", "lines", "--failed")
    (tmp_path / "mended").touch()
    run("job", "retry", "lines", "--wait")
    assert "2 of 2 done" in run("job", "show", "lines")


def test_an_exception_of_ones_own_comes_back_as_it_was_raised(gateway):
    class NoData(Exception):
        def __init__(self, day, table="sales"):
            super().__init__(f"no {table} for {day}")
            self.day = day

    class Unreadable(OSError):
        def __init__(self, day, table):
            super().__init__(f"{table} of {day}")

    def fail(kind):
        if kind == 2:
            return (row for row in "rows")
        raise (NoData("mon"), Unreadable("mon", "sales"))[kind]

    first, second, third = gateway.map_jobs(fail, range(3), max_running=1).results("return", 60)
    assert (type(first), str(first), first.day) == (NoData, "no sales for mon", "mon")
    assert (type(second), str(second)) == (Unreadable, "sales of mon")
    assert "cannot pickle 'generator'" in str(third)


def test_the_command_prints_a_maps_results_in_order(gateway, run):
    script = 'echo "got $0" > "$CLUSTER_GATEWAY_RESULT"'
    gateway.map_jobs(["sh", "-c", script], ["a", "b"], id="texts", max_running=1)
    assert run("job", "result", "texts") == '"got a"\n"got b"\n'


def test_a_schedule_takes_a_command_after_its_name_and_times(gateway, run):
    run(
        "schedule",
        "create",
        "c",
        "--title",
        "t",
        "@yearly",
        "--no-cluster",
        "--command",
        "ls",
        "-d",
    )
    job = gateway.get_schedule("c").run_now()
    gateway.get_schedule("c").delete()
    job.wait(60)
    assert job.logs() == ".\n"
