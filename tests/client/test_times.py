"""Durations, `since` and `limit`, in the Python client, the command and the REST API."""

import json
from datetime import UTC, date, datetime, timedelta, timezone

import click
import pytest
from dask.utils import parse_timedelta, timedelta_sizes

from gateway_client import Gateway, GatewayRequestError, GatewayTimeoutError
from gateway_client._cli import main
from gateway_client._cli.time_options import DURATION
from gateway_client._settings import moment, seconds
from gateway_client._transport import http
from gateway_server._units import parse_duration
from tests.rigs.simulation import PASSWORD

DAY = 86400


@pytest.fixture
def run(sim, command):
    login = {
        "DASK_GATEWAY__ADDRESS": sim.url,
        "DASK_GATEWAY__AUTH__KWARGS__USERNAME": "alice",
        "DASK_GATEWAY__AUTH__KWARGS__PASSWORD": PASSWORD,
    }
    return lambda *words, **details: command(*words, **details, **login)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *((text, 5400) for text in ("1h 30m", "1H30M", "1 hour and 30 minutes", "1h, 30 min")),
        *((text, 5400) for text in ("01:30:00", " 1.5\u00a0Hours\r\n", "5400", 5400.0)),
        (timedelta(minutes=90), 5400),
        ("3 months", 90 * DAY),
        ("a week", 7 * DAY),
        ("1y", 365 * DAY),
    ],
)
def test_both_sides_read_a_duration_alike(written, expected):
    assert seconds("timeout", written) == parse_duration(written) == expected


def test_all_of_dasks_units_are_read_as_dask_reads_them():
    for text in [form for unit in timedelta_sizes for form in (unit, f"2.5 {unit}")]:
        assert seconds("timeout", text) == pytest.approx(parse_timedelta(text)), text


def test_every_flag_for_a_duration_has_the_one_type():
    def options(command):
        yield from command.params
        if isinstance(command, click.Group):
            for name in command.list_commands(None):
                yield from options(command.commands[name])

    words = "time_", "timeout", "interval", "expires"
    flags = [one for one in options(main) if any(word in one.name for word in words)]
    assert len(flags) >= 6
    assert [one.name for one in flags if one.type is not DURATION] == []
    with pytest.raises(click.ClickException, match=r"--timeout takes seconds .* not '1:30'"):
        main(["job", "wait", "a", "--timeout", "1:30"], standalone_mode=False)


async def test_the_client_and_the_routes_take_the_same_durations(sim, run):
    gateway = sim.client(timeout="1m 30s", retry_time=timedelta(seconds=5), start_timeout="1 week")
    job = await gateway.submit_job(["true"], id="a", time_limit="1 month", retry_interval="0:01:00")
    spec = (await sim.registry.jobs.by_id("alice", "a")).spec
    assert (spec.time_limit, spec.failed_runs.interval) == (30 * DAY, 60)
    with pytest.raises(GatewayTimeoutError, match=r"after 0\.02 seconds"):
        await job.wait("0s 20ms")
    assert (await sim.call("GET", "/api/v2/jobs/a?after=99&wait=20ms")).status == 200
    refusal = (await sim.call("GET", "/api/v2/jobs/a?after=0&wait=soon")).error
    assert refusal == "wait takes seconds or a duration such as '1h 30m', not 'soon'."
    await (await sim.driver("a")).finish()
    await run("job", "wait", "a", "--timeout", "1h 30m")


async def test_a_tokens_expiry_is_always_printed(sim, run):
    secret, said = await run("token", "create", "--expires-in", "30")
    assert secret.startswith("cgt_") and secret.count("\n") == 1
    assert said.startswith("The token expires at 20") and "30 seconds after it was made" in said
    report, said = await run("token", "create", "--expires-in", "3 months", "--json")
    assert "90 days after" in said
    assert "30 days after" in (await run("login"))[0]
    out, said = await run("login", "--token", "--admin", typed=json.loads(report)["token"])
    assert "90 days after" in out and "do not change a token that exists" in said
    too_long = await sim.call("POST", "/api/v2/tokens", {"expires_in": "2 years"})
    assert too_long.error.endswith("up to 365 days, not 730 days.")


def test_points_in_time():
    zone = timezone(timedelta(hours=9))
    for written in ("2027-01-04", " 2027/1/4 ", "20270104", "2027-01-03t15:00z", date(2027, 1, 4)):
        assert moment("since", written, zone) == datetime(2027, 1, 4, tzinfo=zone), written
    assert moment("since", "2027-01-04 09:30") == datetime(2027, 1, 4, 9, 30).astimezone()

    before = datetime.now(UTC)
    weeks = [moment("since", one) for one in ("7d", "1 Week ago", timedelta(7))]
    yesterday = moment("since", "Yesterday", zone)
    after = datetime.now(UTC)
    assert all(before <= one + timedelta(7) <= after for one in weeks)
    midnights = [now.astimezone(zone).date().isoformat() + " 00:00" for now in (before, after)]
    assert f"{yesterday + timedelta(1):%Y-%m-%d %H:%M}" in midnights


@pytest.mark.parametrize("written", ["01/02/2027", "2027-02-30", "7", 7, "", "soon", "9e99 y"])
def test_what_is_no_point_in_time(written):
    with pytest.raises(GatewayRequestError, match="since takes a date such as"):
        Gateway("localhost").list_jobs(since=written)


@pytest.mark.parametrize("limit", [0, -1, 1.5, "3", True])
def test_what_is_no_limit(limit):
    with pytest.raises(GatewayRequestError, match="limit takes a whole number"):
        Gateway("localhost").list_clusters(limit=limit)


async def test_lists_are_cut_short_without_fetching_the_rest(sim, monkeypatch):
    gateway, queries = sim.client(), []
    names = [await sim.create() for _ in range(7)]
    fifth = (await gateway.get_cluster(names[4])).start_time
    request = http.Http.request

    def record(self, *route, **details):
        queries.append(set(details["query"]))
        return request(self, *route, **details)

    async def listed(**window):
        queries.clear()
        return [one.name for one in await gateway.list_clusters(**window)], len(queries)

    monkeypatch.setattr(http, "_PAGE_SIZE", 2)
    monkeypatch.setattr(http.Http, "request", record)
    assert await listed() == (names, 4)
    assert await listed(limit=3) == (names[4:], 2)
    assert await listed(since=fifth) == (names[4:], 2)
    assert await listed(since=fifth, limit=2) == (names[5:], 1)
    assert await listed(since="2999-01-01") == ([], 1)
    assert await listed(since="7d", limit=99) == (names, 4)
    # The first release refuses any other parameter.
    assert queries[-1] == {"status", "scope", "owner", "limit", "cursor"}


async def test_the_commands_take_limit_and_since(sim, run):
    async def listed(key, *words):
        return [one[key] for one in json.loads((await run(*words, "--json"))[0])]

    names = [await sim.create() for _ in range(3)]
    jobs = [await sim.submit(id, cluster=names[0]) for id in "abc"]
    assert await listed("name", "list", "--limit", "2", "--since", "yesterday") == names[1:]
    assert await listed("id", "job", "list", "--since", jobs[1]["created_at"]) == ["b", "c"]
    assert await listed("id", "job", "list", "-n", "1") == ["c"]
    assert [job.id for job in await sim.client().list_jobs(limit=2, since="1h")] == ["b", "c"]
    assert await listed("action", "audit", "--since", jobs[2]["created_at"]) == ["job_submitted"]

    usage = json.loads((await run("usage", "--since", "7d", "--until", "Today", "--json"))[0])
    assert (date.fromisoformat(usage["until"]) - date.fromisoformat(usage["since"])).days in (7, 8)
    _, said = await run("usage", "--since", "last tuesday", status=1)
    assert "--since takes a date such as 2027-01-31, 'today', 'yesterday'" in said
    refusal = (await sim.call("GET", "/api/v2/usage?since=soon")).error
    assert refusal == "since takes a date such as 2027-01-31, not 'soon'."
