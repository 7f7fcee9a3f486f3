import asyncio

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from gateway_server._errors import NotFound, StartupError
from gateway_server._registry import DatabaseUrl, Registry, Sealer, tables
from tests.rigs.waiting import eventually


async def test_the_migrations_build_the_declared_schema(sim):
    await sim.stop()
    differences = await sim.in_database(
        lambda connection: compare_metadata(MigrationContext.configure(connection), tables.metadata)
    )
    assert differences == []


async def test_what_was_stored_comes_back_whole(sim):
    name = await sim.running(workers=12, alias="x", lease=True, options={"environment": {"A": "é"}})
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 11})
    await sim.has_workers(name, 11)
    await sim.stop()
    before = sim.registry.clusters.get_live(name)
    key = (sim.directory / "state/encryption-key").read_text().strip()
    database = DatabaseUrl.parse(sim.config.DaskGateway.db_url).database()
    registry = await Registry.open(database, Sealer([key]))
    await registry.refresh()
    await registry.close()
    assert registry.clusters.get_live(name) == before
    assert list(registry.clusters.get_live(name).members) == list(before.members)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer version of cluster-gateway"),
        ("DROP TABLE alembic_version", "another program's tables"),
    ],
)
async def test_a_database_that_is_not_this_versions_is_refused(sim, damage, message):
    await sim.create()
    await sim.stop()
    await sim.sql(damage)
    with pytest.raises(StartupError, match=message):
        await sim.start()
    assert await sim.sql("SELECT count(*) FROM clusters") == [(1,)]


async def test_a_file_that_is_no_database_is_refused(simulation):
    (simulation.directory / "notes.txt").write_text("Not a database. " * 100)
    simulation.config.DaskGateway.db_url = f"sqlite:///{simulation.directory}/notes.txt"
    with pytest.raises(StartupError, match="not a database"):
        await simulation.start()


async def test_a_second_gateway_on_one_sqlite_file_is_refused(simulation):
    del simulation.config.DaskGateway["db_url"]
    sim = await simulation.start()
    with pytest.raises(StartupError, match="Another gateway is using"):
        await sim.start()


async def test_secrets_are_encrypted_and_files_private(sim):
    name = await sim.running(options={"environment": {"TOKEN": "hunter2"}})
    cluster = sim.registry.clusters.get_live(name)
    sim.world.named("scheduler")[0].log = b"printed-secret"
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.reaches(name, "stopped")
    state = sim.directory / "state"
    for path in (state, *state.iterdir()):
        assert path.suffix == ".lock" or not path.stat().st_mode & 0o077
    await sim.stop()
    stored = repr(
        [[*map(tuple, await sim.sql(f"SELECT * FROM {t}"))] for t in tables.metadata.tables]
    )
    assert name in stored and cluster.credentials.agent_token not in stored
    for secret in ("hunter2", "PRIVATE KEY", "printed-secret", cluster.dashboard_secret):
        assert secret not in stored


async def test_keys_rotate(simulation):
    old, new = Sealer.new_key(), "+/" + "A" * 41 + "=\n"  # As openssl writes one.
    gateway = simulation.config.DaskGateway
    gateway.db_encrypt_keys = [old]
    sim = await simulation.start()
    name = await sim.running()
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.reaches(name, "stopped")
    gateway.db_encrypt_keys = [new]
    with pytest.raises(StartupError, match="encrypted with another key"):
        await sim.restart()
    for gateway.db_encrypt_keys in ([new, old], [new]):
        await sim.restart()
        assert b"starts" in (await sim.call("GET", f"/api/v2/clusters/{name}/logs")).body


async def test_ended_clusters_are_deleted_after_their_time(simulation):
    simulation.config.DaskGateway.update(db_cluster_max_age=0.3, db_cleanup_period=0.05)
    sim = await simulation.start()
    live, ended = await sim.running(), await sim.running(workers=1)
    await sim.call("DELETE", f"/api/v2/clusters/{ended}")

    async def is_gone():
        return (await sim.call("GET", f"/api/v2/clusters/{ended}")).status == 404

    await eventually(is_gone)
    await sim.stop()
    for table in ("events", "members", "worker_groups"):
        assert await sim.sql(f"SELECT DISTINCT cluster FROM {table}") == [(live,)]


async def test_only_the_latest_events_are_kept(sim):
    name = await sim.running()
    await sim.registry.clusters.update(
        name, lambda c: [c.note(0, "noise", "") for _ in range(1500)]
    )
    events = await sim.registry.clusters.events(name, 0, 5000)
    assert len(events) == tables.EVENTS_KEPT
    assert events[-1].sequence == sim.registry.clusters.get_live(name).events_noted


async def test_concurrent_edits_all_count_and_a_failed_one_changes_nothing(sim):
    name = await sim.running()

    def count(cluster):
        cluster.workers_named += 1

    def fail(cluster):
        count(cluster)
        raise NotFound

    edits = [sim.registry.clusters.update(name, edit) for edit in [count, fail] * 20]
    await asyncio.gather(*edits, return_exceptions=True)
    assert sim.registry.clusters.get_live(name).workers_named == 20


async def test_a_database_in_memory(simulation):
    simulation.config.DaskGateway.db_url = "sqlite:///:memory:"
    sim = await simulation.start()
    await sim.running(workers=1)
    assert not (sim.directory / "state/gateway.db").exists()


async def test_a_commit_whose_answer_was_lost_is_caught_up_with(sim, monkeypatch):
    database = sim.registry._database
    real = database._transact

    async def lose_the_answer(work, writes, timeout):
        result = await real(work, writes, timeout)
        if getattr(result, "has_changes", False):
            monkeypatch.undo()
            raise ConnectionResetError("The connection was lost.")
        return result

    monkeypatch.setattr(database, "_transact", lose_the_answer)
    name = await sim.client().submit(n_workers=1)
    await eventually(lambda: sim.registry.clusters.get_live(name))
    await sim.has_workers(name, 1)
    assert len(sim.registry.clusters.live()) == 1


async def test_an_edit_that_the_database_rejects_spoils_no_other_of_its_batch(sim):
    names = [await sim.running() for _ in range(3)]

    def name_one(cluster):
        cluster.workers_named = None if cluster.name == names[1] else 7

    edits = [sim.registry.clusters.update(name, name_one) for name in names]
    results = await asyncio.gather(*edits, return_exceptions=True)
    assert [isinstance(result, sa.exc.IntegrityError) for result in results] == [False, True, False]
    await sim.restart()
    assert [sim.registry.clusters.get_live(name).workers_named for name in names] == [7, 0, 7]
