"""A long history must not weigh on what is running."""

import time

import pytest

from gateway_server._registry import tables
from tests.rigs.statements import record_statements

COPIES = 250


@pytest.fixture
async def veteran(sim):
    """A gateway with many copies of a cluster and a job that have ended."""
    await sim.submit("job", workers=0)
    await (await sim.driver("job")).finish()
    await sim.reaches((await sim.job_ends("job"))["cluster"], "stopped")
    await sim.stop()

    def multiply(connection):
        def copy(table, unique, *conditions):
            row = connection.execute(table.select().where(*conditions)).first()._asdict()
            copies = [row | dict.fromkeys(unique, f"{n:016x}") for n in range(COPIES)]
            connection.execute(table.insert(), copies)

        copy(tables.clusters, ["name"], tables.clusters.c.drives.is_(None))
        copy(tables.groups, ["cluster"])
        copy(tables.jobs, ["key", "id"])

    await sim.in_database(multiply)
    return await sim.start()


async def test_what_runs_is_listed_without_a_look_at_the_history(veteran):
    sim = veteran
    names = [await sim.running() for _ in range(3)]
    await sim.submit("new", cluster=names[0])
    statements = record_statements(sim.registry)

    first = (await sim.call("GET", "/api/v2/clusters?limit=2")).json
    rest = (await sim.call("GET", f"/api/v2/clusters?limit=2&cursor={first['next']}")).json
    assert [one["name"] for one in first["items"] + rest["items"]] == names[::-1]
    assert list((await sim.call("GET", "/api/v1/clusters/")).json) == names
    jobs = (await sim.call("GET", "/api/v2/jobs?status=waiting,running")).json["items"]
    assert [job["id"] for job in jobs] == ["new"]
    assert not [statement for statement, _ in statements if "status IN" in statement]


async def test_dask_gateways_list_has_all_that_have_stopped_oldest_first(veteran):
    statements = record_statements(veteran.registry)
    listed = list((await veteran.call("GET", "/api/v1/clusters/?status=stopped")).json)
    assert (len(listed), listed) == (COPIES + 1, sorted(listed))
    assert sum("status IN" in statement for statement, _ in statements) == 3


async def test_old_records_go_in_small_batches_until_none_is_left(veteran):
    registry, statements = veteran.registry, record_statements(veteran.registry)
    await registry.clusters.forget_ended(before=time.time())
    await registry.jobs.forget_ended(before=time.time())
    assert max(count for statement, count in statements if statement.startswith("DELETE")) == 20
    for kind in ("clusters", "jobs"):
        assert (await veteran.call("GET", f"/api/v2/{kind}?status=all")).json["items"] == []


async def test_past_a_users_bound_their_oldest_ended_clusters_go(veteran):
    sim = veteran
    running, bobs = await sim.running(), await sim.running(user="bob")
    await sim.call("DELETE", f"/api/v2/clusters/{bobs}", user="bob")
    await sim.reaches(bobs, "stopped")
    before = list((await sim.call("GET", "/api/v1/clusters/?status=stopped")).json)

    await sim.registry.clusters.trim_ended(100_000)
    after = list((await sim.call("GET", "/api/v1/clusters/?status=stopped")).json)
    assert 5 < len(after) < 50
    assert after == before[-len(after) :]
    assert await sim.registry.clusters.find(bobs) and await sim.registry.clusters.find(running)
    assert (await sim.call("GET", "/api/v2/jobs/job/logs")).body
