"""The first release changes jobs without a sequence number or a notification.

`tests/upgrade` runs that release itself. These tests write as it does, at chosen moments.
"""

import asyncio
import json

import pytest
import sqlalchemy as sa

from gateway_server._registry import DatabaseUrl, tables
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually

JOBS = "/api/v2/jobs"
REASON = json.dumps({"code": "requested", "message": "Stopped elsewhere."})


@pytest.fixture
async def sim(simulation, postgres, monkeypatch):
    """A gateway that never compares all rows again, with a job `a` that waits for another."""
    monkeypatch.setattr("gateway_server._registry.store.store._COMPARE_ALL_EVERY", 3600)
    simulation.config.DaskGateway.db_url = postgres.new_database()
    sim = await simulation.start()
    await sim.submit("first", workers=0)
    await sim.submit("a", workers=0, after=["first"])
    await sim.job("a", lambda report: report["waiting"])
    return sim


async def write(sim, *statements):
    def execute(connection):
        for statement in statements:
            connection.execute(sa.text(statement))

    await sim.registry.store.database.write(execute)


async def test_a_job_that_it_adds_is_run(sim):
    changed = {"key": "'other'", "id": "'b'", "after": "'{}'"}
    names = [column.name for column in tables.jobs.c if column.server_default is None]
    values = ", ".join(changed.get(name, name) for name in names)
    await write(
        sim, f"INSERT INTO jobs ({', '.join(names)}) SELECT {values} FROM jobs WHERE id = 'a'"
    )
    await (await sim.driver("b")).finish()
    assert (await sim.job_ends("b"))["status"] == "done"


async def test_its_stop_is_not_overwritten_by_the_next_edit(sim):
    stop = f"UPDATE jobs SET stop_reason = '{REASON}', revision = revision + 1 WHERE id = 'a'"
    await write(sim, stop)
    await sim.call("POST", f"{JOBS}/a/stop?owner=alice", user=ADMIN)
    assert (await sim.job_ends("a"))["reason"]["message"] == "Stopped elsewhere."


async def test_a_job_that_it_ends_and_deletes_is_gone_and_its_id_is_free(sim):
    await write(
        sim,
        "UPDATE jobs SET ended_at = 1, revision = revision + 1 WHERE id = 'a'",
        "DELETE FROM jobs WHERE id = 'a'",
    )
    assert (await sim.call("GET", f"{JOBS}/a")).status == 404
    await sim.submit("a", workers=0)


async def test_its_change_is_announced(sim):
    await sim.stop()  # The gateway's own commits would be announced too.
    database, announced = DatabaseUrl.parse(sim.config.DaskGateway.db_url).database(), []
    listening = asyncio.create_task(database.listen(lambda: announced.append(True)))

    async def is_announced():
        await sim.sql("UPDATE jobs SET revision = revision + 1")
        return announced

    try:
        await eventually(is_announced)
    finally:
        listening.cancel()
        await database.close()
