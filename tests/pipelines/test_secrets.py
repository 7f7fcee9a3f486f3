"""Secrets in real drivers and workers, and in all that those print."""

import json
import os
from pathlib import Path
from urllib.parse import quote

import dask
import pytest

from gateway_client import JobError
from tests.rigs.waiting import until

PASSWORD = "p@ss 'wörd\"/42"
KEY = b"-----BEGIN KEY-----\nfirst-line-of-the-key\nsecond-line-of-the-key\n-----END KEY-----\n\0"


def seen():
    path = Path(os.environ["KEY_FILE"])
    return os.environ["PW"], path.read_bytes(), path.stat().st_mode & 0o77, "OTHER" in os.environ


def test_a_job_and_its_workers_get_only_the_secrets_that_it_names(gateway):
    for name, value in {"db_password": PASSWORD, "KEY_FILE": KEY, "OTHER": "not this"}.items():
        gateway.set_secret(name, value)

    def program():
        return seen(), dask.delayed(seen)().compute()

    job = gateway.submit_job(program, secrets={"PW": "DB_PASSWORD"}, secret_files="KEY_FILE")
    assert job.result(60) == ((PASSWORD, KEY, 0, False),) * 2


def test_nothing_that_is_served_or_stored_shows_a_value(server, gateway):
    gateway.set_secret("PW", PASSWORD)
    gateway.set_secret("KEY_FILE", KEY)

    def blab():
        password, key, *_ = seen()
        print(password, repr(password), json.dumps(password), quote(password, safe=""))
        print(key.decode(), key.splitlines()[2].decode(), flush=True)
        raise ValueError(f"cannot log in with {password}")

    def program():
        with pytest.raises(ValueError, match="cannot log in"):
            dask.delayed(blab)().compute()
        blab()

    job = gateway.submit_job(program, secrets=["PW"], secret_files=["KEY_FILE"])
    followed = "".join(job.follow_logs())
    with pytest.raises(JobError, match=r"ValueError: cannot log in with \*\*\*") as failure:
        job.result(60)
    cluster = job.report().cluster
    until(lambda: gateway.get_cluster(cluster).stop_time)
    workers = "".join(gateway.get_logs(cluster).values())
    assert "***" in workers
    assert followed == job.logs()
    events = [event.message for event in gateway.events(cluster)]
    served = [
        followed,
        workers,
        failure.value,
        job.report()._raw,
        events,
        gateway.audit(),
        server.log,
    ]
    stored = b"".join(
        file.read_bytes() for file in (server.directory / "state").glob("gateway.db*")
    )
    for part in ("p@ss", "p%40ss", "line-of-the-key"):
        assert not [one for one in served if part in str(one)]
        assert part.encode() not in stored


def test_a_cluster_keeps_the_value_that_it_started_with(gateway):
    gateway.set_secret("TOKEN", "the first token")
    with gateway.new_cluster(secrets=["TOKEN"]) as cluster:
        gateway.set_secret("TOKEN", "the second token")
        cluster.scale(1)
        job = gateway.submit_job(
            lambda: print(os.getenv("TOKEN"), dask.delayed(os.getenv)("TOKEN").compute()),
            cluster=cluster,
        )
        assert cluster.get_client().submit(os.getenv, "TOKEN").result(60) == "the first token"
        job.result(60)
        assert job.logs() == "None ***\n"


def test_the_command_sets_lists_passes_and_deletes_a_secret(run):
    run("secret", "set", "from_stdin", input="two words\r\n")
    assert "Give only the name" in run("secret", "set", "A=hush", status=2)
    assert "FROM_STDIN" in run("secret", "list")
    check = "sh", "-c", 'test "$V" = "two words"'
    run("job", "submit", "--no-cluster", "--wait", "--secret", "V=from_stdin", "--command", *check)
    run("secret", "delete", "FROM_STDIN")
    refusal = run("create", "--secret", "FROM_STDIN", status=1)
    assert "There is no secret FROM_STDIN" in refusal


@pytest.mark.filterwarnings("ignore::gateway_client.GatewayWarning")
def test_a_cluster_that_exists_hides_the_secrets_of_its_jobs(gateway):
    def leak():
        import os

        import dask

        dask.delayed(int)(os.environ["PASSED_ON"]).compute()

    gateway.set_secret("PASSED_ON", "hunter2hunter2")
    with gateway.new_cluster(n_workers=1) as cluster:
        gateway.submit_job(leak, cluster=cluster, secrets="PASSED_ON").wait(120)
        log = until(lambda: "invalid literal" in (text := str(cluster.get_logs())) and text)
    assert "hunter2" not in log
