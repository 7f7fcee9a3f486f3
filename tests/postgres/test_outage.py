import asyncio
import subprocess

import asyncpg
import pytest
import sqlalchemy as sa

from gateway_server._errors import StartupError
from gateway_server._registry.database import postgresql
from tests.rigs.simulation import basic
from tests.rigs.waiting import eventually


@pytest.fixture
def simulation(simulation, postgres):
    simulation.config.DaskGateway.db_url = postgres.new_database()
    return simulation


async def test_the_gateway_answers_503_while_it_is_away_and_recovers_unaided(sim, postgres):
    name, gateway = await sim.running(workers=1), sim.client()
    route = (await sim.report(name))["dashboard_route"]
    await asyncio.to_thread(postgres.stop)
    try:
        for _ in range(2):
            assert (await sim.call("GET", "/api/health")).status == 503
            assert (
                await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 3})
            ).status == 503
        assert (await sim.call("GET", f"/api/v2/clusters/{name}")).status == 503
        assert (await sim.call("GET", route)).status == 200
        stream = f"{sim.url}/api/v2/clusters/{name}/streams/s"
        async with sim.session.ws_connect(stream, headers=basic("alice")) as websocket:
            assert await websocket.receive_bytes()
        await gateway.get_versions()
        scaling = asyncio.create_task(gateway.scale_cluster(name, 2))
    finally:
        await asyncio.to_thread(postgres.start)
    await scaling
    await sim.has_workers(name, 2)
    assert sim.world.starts.total() == 3


async def test_a_wrong_password_stops_the_start_and_is_not_shown(simulation):
    gateway = simulation.config.DaskGateway
    gateway.db_url = gateway.db_url.replace("p%40ss", "hunter2")
    with pytest.raises(StartupError, match="password authentication failed") as raised:
        await simulation.start()
    assert "hunter2" not in str(raised.value)


async def test_a_backup_is_restored_and_what_it_does_not_know_is_swept(simulation, postgres):
    simulation.config.Backend.stray_grace_period = 0.2
    sim, url = await simulation.start(), simulation.config.DaskGateway.db_url
    known = await sim.running(workers=1)
    dump = await asyncio.to_thread(subprocess.check_output, [postgres.bin / "pg_dump", url])
    await sim.running(workers=1)
    await sim.stop()
    url = sim.config.DaskGateway.db_url = postgres.new_database()
    subprocess.run([postgres.bin / "psql", "-v", "ON_ERROR_STOP=1", url], input=dump, check=True)
    await sim.start()
    await eventually(
        lambda: list(sim.world.processes) == [f"{known}-scheduler", f"{known}-worker-1"]
    )
    await sim.call("POST", f"/api/v2/clusters/{known}/scale", {"count": 2})
    await sim.has_workers(known, 2)


async def test_sessions_from_a_read_only_spell_are_not_kept(sim, postgres):
    database = sa.make_url(sim.config.DaskGateway.db_url).database

    async def sql(statement):
        await asyncio.to_thread(postgres.sql, statement)

    async def refuses_as_read_only():
        reply = await sim.call("POST", "/api/v2/clusters", {})
        return reply.status == 503 and "read-only" in reply.error

    await sql(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    try:
        await sql(
            f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{database}'"
        )
        await eventually(refuses_as_read_only)
    finally:
        await sql(f"ALTER DATABASE {database} RESET default_transaction_read_only")

    async def takes_many_at_once():
        replies = await asyncio.gather(*(sim.call("GET", "/api/health") for _ in range(12)))
        return {reply.status for reply in replies} == {200}

    await eventually(takes_many_at_once)
    await sim.running()


async def test_a_database_that_is_made_anew_under_it_makes_no_cluster_a_stray(simulation, postgres):
    simulation.config.Backend.stray_grace_period = 0.05
    sim = await simulation.start()
    name = await sim.running(workers=1)
    database = sa.make_url(sim.config.DaskGateway.db_url).database
    anew = "DELETE FROM clusters; UPDATE properties SET value = 'new' WHERE name = 'gateway_id'"
    await asyncio.to_thread(postgres.sql, anew, database)

    reply = await sim.call("POST", "/api/v2/clusters", {})
    assert reply.status == 503
    assert "emptied or replaced" in reply.error
    assert (await sim.call("GET", "/api/health")).status == 503
    await sim.some_checks_pass()
    assert len(sim.world.named(name)) == 2


async def test_a_replica_that_is_paused_within_a_statement_loses_the_write_lock(sim, monkeypatch):
    monkeypatch.setattr(postgresql, "_TIMEOUT", 2)
    url = sim.config.DaskGateway.db_url
    paused = await asyncpg.connect(url, server_settings=postgresql._SESSION)

    async def creates():
        return (await sim.call("POST", "/api/v2/clusters", {})).status == 201

    try:
        await paused.execute(f"BEGIN; SELECT pg_advisory_xact_lock({postgresql._WRITE_LOCK})")
        await paused.prepare("SELECT 1")  # PostgreSQL then waits for the statement's arguments.
        await eventually(creates)
        assert paused.is_closed()
    finally:
        paused.terminate()
