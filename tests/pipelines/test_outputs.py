"""Outputs of real programs, and jobs that have no cluster."""

import os
from pathlib import Path

import pytest

from gateway_client import GatewayRequestError, GatewayWarning, JobError


def shell(gateway, script, **keywords):
    return gateway.submit_job(["sh", "-c", script], cluster=False, **keywords)


def files_in(directory):
    found = filter(Path.is_file, Path(directory).rglob("*"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in found}


def test_a_job_with_no_cluster_starts_none_and_computes_by_itself(gateway):
    def program():
        import dask

        return dask.delayed(
            os.getpid
        )().compute() == os.getpid(), "DASK_SCHEDULER_ADDRESS" in os.environ

    before = len(gateway.list_clusters("all"))
    job = gateway.submit_job(program, cluster=False)
    assert job.result(60) == (True, False)
    assert job.report().cluster is job.report().attempts[0].cluster is None
    assert len(gateway.list_clusters("all")) == before


def test_files_directories_and_patterns_are_kept_and_a_later_job_takes_them(gateway):
    def write():
        Path("out/deep").mkdir(parents=True)
        for name, data in wanted.items():
            Path(name).write_bytes(data)
        Path("left.txt").touch()
        os.mkfifo("out/pipe")

    wanted = {"out/deep/é =?#%.bin": os.urandom(2_500_000), "out/empty": b"", "out/.hidden": b"h"}
    wanted |= {"a[1].csv": b"1", "b.log": b"2", **{f"out/{n}": b"%d" % n for n in range(250)}}
    first = gateway.submit_job(
        write, cluster=False, outputs=["./out/", "a[1].csv", "*.log", "b.log"]
    )
    second = shell(gateway, "cp -r in copy", files={"in": first}, outputs="copy")
    assert len(first.download("results", 60)) == len(wanted)
    assert files_in("results") == wanted
    assert first.outputs() == {name: len(data) for name, data in wanted.items()}
    second.download("again", 60)
    assert files_in("again/copy") == wanted


def test_a_failed_or_timed_out_job_keeps_its_outputs_and_names_what_is_missing(gateway):
    failed = shell(gateway, "echo half > part.txt; exit 3", outputs=["part.txt", "whole.txt"])
    slow = shell(gateway, "echo so far > part.txt; sleep 60", outputs="part.txt", time_limit=3)
    with pytest.warns(GatewayWarning, match="'whole.txt' matched nothing"):
        failed.download("failed", 60)
    slow.download("slow", 60)
    assert (failed.report().exit_code, slow.report().reason.code) == (3, "time_limit")
    assert files_in(".") == {"failed/part.txt": b"half\n", "slow/part.txt": b"so far\n"}


def test_a_retry_replaces_the_outputs_of_the_attempt_before(gateway):
    script = 'touch "out-$CLUSTER_GATEWAY_ATTEMPT"; test $CLUSTER_GATEWAY_ATTEMPT = 2'
    job = shell(gateway, script, outputs="out-*")
    assert (job.wait(60).status, job.outputs()) == ("failed", {"out-1": 0})
    job.retry()
    assert (job.wait(60).status, job.outputs()) == ("done", {"out-2": 0})


def test_an_output_never_replaces_one_of_the_later_jobs_files(gateway):
    first = shell(gateway, "touch run.sh", outputs="run.sh")
    second = shell(gateway, "true", outputs_of=first, files={"run.sh": b"mine"})
    with pytest.raises(JobError, match=rf"'run.sh' of the job '{first.id}' is there already"):
        second.result(60)


def test_a_download_does_not_follow_a_link_out_of_its_directory(gateway, tmp_path):
    job = shell(gateway, "mkdir out; echo new > out/a; echo new > b", outputs=["b", "out"])
    (outside := tmp_path / "outside").mkdir()
    (outside / "b").write_text("old")
    Path("results").mkdir()
    Path("results/out").symlink_to(outside)
    Path("results/b").symlink_to(outside / "b")
    with pytest.raises(GatewayRequestError, match="'out/a' would be written outside"):
        job.download("results", 60)
    Path("results/out").unlink()
    job.download("results")
    assert files_in(outside) == {"b": b"old"}
    assert files_in("results") == {"b": b"new\n", "out/a": b"new\n"}


@pytest.mark.filterwarnings("ignore::gateway_client.GatewayWarning")
def test_outputs_past_a_limit_fail_the_job_for_good_and_are_named(launch):
    config = "c.DaskGateway.update(max_job_outputs_size='2 MiB', max_job_storage='1 MiB')"
    gateway = launch(config).client()
    script = "echo 1 > small; head -c {} /dev/urandom > big"
    over = shell(gateway, script.format("3M"), outputs=["big", "small"], retries=3).wait(60)
    assert (
        "'big' was not kept, since with its 3 MiB the outputs are over the limit of 2 MiB"
        in over.reason.message
    )
    assert gateway.get_job(over.id).outputs() == {"small": 2}
    full = shell(gateway, script.format("1500K"), outputs="big", retries=3).wait(60)
    assert "The outputs ('big') were not kept. A user's jobs" in full.reason.message
    assert [(one.reason.code, len(one.attempts)) for one in (over, full)] == [
        ("outputs_lost", 1)
    ] * 2


def test_the_command_lists_and_downloads_outputs(run):
    Path("make.sh").write_text("#!/bin/sh\necho 7 > seven.txt\n")
    run("job", "submit", "make.sh", "--id", "make", "--no-cluster", "--output", "*.txt")
    reading = (
        "--outputs-of",
        "in=make",
        "--no-cluster",
        "--follow",
        "--command",
        "cat",
        "in/seven.txt",
    )
    assert run("job", "submit", *reading).startswith("7\n")
    assert run("job", "outputs", "make").split() == ["PATH", "SIZE", "seven.txt", "2", "B"]
    assert run("job", "download", "make", "here") == "here/seven.txt\n"
    assert Path("here/seven.txt").read_text() == "7\n"
