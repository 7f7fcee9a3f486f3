"""A database, a row or a key that is lost or damaged."""

import asyncio
import contextlib
import os
import shutil
import sqlite3

import pytest

from gateway_server._errors import StartupError
from gateway_server._registry import Sealer
from gateway_server.backends import Observation, State
from tests.rigs.waiting import eventually

CLUSTERS, JOBS = "/api/v2/clusters", "/api/v2/jobs"


@pytest.fixture
async def on_sqlite(simulation):
    simulation.state = simulation.directory / "state"
    simulation.config.DaskGateway.db_url = f"sqlite:///{simulation.state}/gateway.db"
    simulation.config.Backend.stray_grace_period = 0.05
    return await simulation.start()


async def damage(sim, table, column="sealed", where="true"):
    await sim.stop()
    await sim.sql(f"UPDATE {table} SET {column} = substr({column}, 1, 50) WHERE {where}")
    await sim.start()


async def damage_page(sim, query):
    """The gateway must have been stopped."""
    path = sim.state / "gateway.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        page = database.execute(query).fetchone()[0]
        [(size,)] = database.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    await sim.start()


def replace_by_a_copy(state):
    shutil.copy(state / "gateway.db", state / "copy").replace(state / "gateway.db")


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        (shutil.rmtree, "deleted"),
        (lambda state: (state / "gateway.db-wal").unlink(), "deleted"),
        (lambda state: os.truncate(state / "gateway.db", 0), "emptied"),
        (replace_by_a_copy, "replaced"),
    ],
)
async def test_nothing_is_acknowledged_or_swept_once_the_file_is_lost(on_sqlite, mishap, cause):
    sim = on_sqlite
    name = await sim.running(workers=1)
    mishap(sim.state)
    reply = await sim.call("POST", CLUSTERS, {})
    assert reply.status == 503
    assert f"has been {cause}. An admin must restore it" in reply.error
    assert str(sim.state) not in reply.error
    assert (await sim.call("GET", "/api/health")).status == 503
    await sim.some_checks_pass()
    assert len(sim.world.named(name)) == 2


async def test_the_database_and_key_of_a_deleted_state_directory_can_be_brought_back(
    on_sqlite, caplog
):
    sim = on_sqlite
    name = await sim.running(workers=1)
    shutil.rmtree(sim.state)
    await eventually(lambda: "gateway.db.rescued" in caplog.text)
    await eventually((sim.state / "database-in-use").exists)
    await sim.stop()
    with pytest.raises(StartupError, match=r"empty, though this gateway has used it.*db\.rescued"):
        await sim.start()

    (sim.state / "gateway.db.rescued").replace(sim.state / "gateway.db")
    await sim.start()
    await sim.call("POST", f"{CLUSTERS}/{name}/scale", {"count": 2})
    await sim.has_workers(name, 2)


async def test_each_loss_is_rescued_and_the_log_names_what_a_restore_must_delete(on_sqlite, caplog):
    sim, names = on_sqlite, []
    database = sim.state / "gateway.db"
    for _ in range(2):
        names.append(await sim.running())
        caplog.clear()
        database.unlink()
        await eventually(lambda: f"All that it held is in {database}.rescued." in caplog.text)
        await sim.stop()
        # SQLite would lay an old journal over whatever is restored.
        for journal in sim.state.glob("gateway.db-*"):
            assert str(journal) in caplog.text
            journal.unlink()
        shutil.copy(f"{database}.rescued", database)
        await sim.start()
    assert {cluster.name for cluster in sim.registry.clusters.live()} == set(names)
    assert len(list(sim.state.glob("gateway.db.rescued*"))) == 2


async def test_an_emptied_database_is_refused_until_the_admin_means_it(on_sqlite):
    sim = on_sqlite
    name = await sim.running()
    await sim.stop()
    os.truncate(sim.state / "gateway.db", 0)
    for _ in range(2):
        with pytest.raises(StartupError, match=r"Restore it from a backup.*delete .*in-use"):
            await sim.start()

    (sim.state / "database-in-use").unlink()
    await sim.start()
    await sim.running()
    await sim.some_checks_pass()
    assert sim.world.named(name)


async def test_a_missing_key_is_named_and_no_other_takes_its_place(on_sqlite):
    sim, key = on_sqlite, on_sqlite.state / "encryption-key"
    name = await sim.running()
    await sim.stop()
    backup = key.rename(sim.directory / "backup")
    for _ in range(2):
        with pytest.raises(StartupError, match="encryption-key, is missing"):
            await sim.start()
    backup.rename(key)
    await (await sim.start()).reaches(name, "running")


async def test_a_damaged_page_is_reported_and_the_rest_is_served(on_sqlite):
    sim = on_sqlite
    await sim.submit("a", workers=0)
    await (await sim.driver("a")).finish(result=b"result")
    await sim.job_ends("a")
    await sim.stop()
    await damage_page(sim, "SELECT rootpage FROM sqlite_master WHERE name = 'job_data'")
    reply = await sim.call("GET", f"{JOBS}/a/result")
    assert reply.status == 503
    assert "is damaged" in reply.error and "from a backup" in reply.error
    await sim.running()


async def test_a_damaged_page_of_one_jobs_files_holds_up_no_other_job(on_sqlite, monkeypatch):
    # The run then ends between two passes, so that one pass must both stop a cluster and end a job.
    monkeypatch.setattr("gateway_server._reconciler.dispatcher._LEAST_PAUSE", 0.4)
    sim = on_sqlite
    await sim.submit("a", workers=0)
    await (driver := await sim.driver("a")).check_in()
    await sim.stop()
    with contextlib.closing(sqlite3.connect(sim.state / "gateway.db")) as database:
        # As the first release made it. Otherwise SQLite deletes a value without reading it.
        database.executescript("PRAGMA auto_vacuum=NONE; VACUUM")
        database.executescript("UPDATE job_data SET sealed = zeroblob(400000)")
    # So large a value takes the last pages of the file.
    await damage_page(sim, "SELECT page_count - 10 FROM pragma_page_count")
    await driver.finish()
    await eventually(lambda: not sim.registry.clusters.live(with_runs=True))

    await sim.submit("b", user="bob", workers=0)
    await (await sim.driver("b", user="bob")).finish()
    assert (await sim.job_ends("b", user="bob"))["status"] == "done"
    assert not (await sim.job("a"))["ended_at"]


async def test_a_damaged_page_fails_only_the_edits_of_a_batch_that_need_it(on_sqlite):
    sim = on_sqlite
    name = await sim.running()
    await sim.stop()
    await damage_page(sim, "SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    noted, renewed = await asyncio.gather(
        sim.registry.clusters.update(name, lambda draft: draft.note(1, "lease", "An event.")),
        sim.registry.clusters.update(name, lambda draft: setattr(draft, "lease_renewed_at", 1)),
        return_exceptions=True,
    )
    assert "is damaged" in str(noted)
    assert (renewed, sim.registry.clusters.get_live(name).lease_renewed_at) == (None, 1)


async def test_a_damaged_job_is_listed_and_can_be_deleted(sim):
    for id in "ab":
        await sim.submit(id, workers=0)
        await (await sim.driver(id)).finish(result=b"result")
        await sim.job_ends(id)
    await damage(sim, "jobs", where="id = 'a'")
    assert [job["id"] for job in (await sim.call("GET", f"{JOBS}?status=all")).json["items"]] == [
        "b",
        "a",
    ]
    assert (await sim.call("GET", f"{JOBS}/a/result")).body == b"result"
    assert (await sim.call("DELETE", f"{JOBS}/a")).status == 200


@pytest.mark.parametrize(
    ("table", "where"),
    [
        ("jobs", "owner = 'alice'"),
        ("clusters", "owner = 'alice' AND drives IS NULL"),
        ("clusters", "owner = 'alice' AND drives IS NOT NULL"),
    ],
)
async def test_a_job_whose_record_is_damaged_fails_and_leaves_nothing(simulation, table, where):
    simulation.config.Backend.stray_grace_period = 0.05
    sim = await simulation.start()
    for user in ("alice", "bob"):
        await sim.submit("a", user=user, workers=1, retries=3)
        driver = await sim.driver("a", user=user)
        await driver.check_in()
    await damage(sim, table, where=where)
    report = await sim.job_ends("a")
    assert (report["status"], report["reason"]["code"]) == ("failed", "damaged")

    await driver.finish()
    assert (await sim.job_ends("a", user="bob"))["status"] == "done"
    await eventually(lambda: not sim.world.processes)


async def test_a_damaged_cluster_runs_on_until_its_owner_stops_it(simulation):
    simulation.config.Backend.stray_grace_period = 0.05
    sim = await simulation.start()
    name, other = await sim.running(workers=1), await sim.running(workers=1)
    token = sim.world.scheduler(name).link["token"]
    await damage(sim, "clusters", where=f"name = '{name}'")

    listed = {one["name"]: one for one in (await sim.call("GET", CLUSTERS)).json["items"]}
    assert "is damaged" in listed[name]["waiting"]
    assert (listed[name]["dashboard_route"], listed[other]["waiting"]) == (None, None)
    for reply in (
        await sim.call("POST", f"{CLUSTERS}/{name}/scale", {"count": 2}),
        await sim.call("GET", f"/api/v1/clusters/{name}"),
    ):
        assert reply.status == 409 and "can only be stopped" in reply.error
    for offered in (token, ""):
        headers = {"Authorization": f"Bearer {offered}"}
        agents = await sim.call("GET", f"/api/v2/agents/{name}", user=None, headers=headers)
        assert agents.status == 503
    await sim.some_checks_pass()
    assert len(sim.world.named(name)) == 2

    await sim.call("DELETE", f"{CLUSTERS}/{name}")
    await sim.reaches(name, "stopped")
    await eventually(lambda: not sim.world.named(name))
    assert len(sim.world.named(other)) == 2


async def test_a_damaged_result_or_log_says_so(sim):
    await sim.submit("a", workers=0)
    await (await sim.driver("a")).finish(result=b"result")
    await sim.job_ends("a")
    name = await sim.running()
    await sim.world.show(f"{name}-scheduler", Observation(State.EXITED, exit_status=1))
    await sim.reaches(name, "failed")
    await damage(sim, "job_data")
    await damage(sim, "members", "sealed_log")

    for path in (f"{JOBS}/a/result", f"{JOBS}/a/logs"):
        reply = await sim.call("GET", path)
        assert (reply.status, reply.json["code"]) == (409, "damaged")
    assert (await sim.report(name))["reason"]["log_tail"] is None
    assert (await sim.call("DELETE", f"{JOBS}/a")).status == 200


async def test_a_damaged_row_does_not_hold_up_a_change_of_key(simulation):
    old, new = Sealer.new_key(), Sealer.new_key()
    simulation.config.DaskGateway.db_encrypt_keys = [old]
    sim = await simulation.start()
    damaged, whole = await sim.running(), await sim.running()
    await damage(sim, "clusters", where=f"name = '{damaged}'")
    for keys in ([new, old], [new]):
        sim.config.DaskGateway.db_encrypt_keys = keys
        await sim.restart()
    assert (await sim.call("GET", f"/api/v1/clusters/{whole}")).json["tls_key"]


@pytest.mark.parametrize(
    "mishap",
    ["clusters SET shares = '[{'", "members SET phase = 'runn'", "jobs SET attempts = '[1]'"],
)
async def test_a_value_that_does_not_parse_is_reported_at_start(on_sqlite, mishap):
    sim = on_sqlite
    await sim.submit("a")
    await sim.driver("a")
    await sim.stop()
    await sim.sql(f"UPDATE {mishap}")
    with pytest.raises(StartupError, match=r"damaged: a record of its .* from a backup"):
        await sim.start()
