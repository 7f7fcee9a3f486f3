"""Large files in base64, results and saved logs: where they are kept, and for how long."""

import asyncio
import base64
import contextlib
import fcntl
import gzip
import io
import json
import os
import shutil
import sqlite3

import pytest

from gateway_server._errors import StorageUnavailable
from gateway_server._registry import Sealer, tables
from gateway_server._registry.replicas import Replicas
from tests.rigs import blobs
from tests.rigs.blobs import JOBS, MIB, content, result_of, run, submit_base64
from tests.rigs.simulation import bearer
from tests.rigs.waiting import eventually

DATA = content(2 * MIB + 5)
LOG = b"a line\n" * 30_000


@pytest.fixture
def older_replica(monkeypatch):
    """It is alive for as long as this list is not empty."""
    alive = [True]
    monkeypatch.setattr(Replicas, "has_older", property(lambda _: bool(alive)))
    monkeypatch.setattr("gateway_server._app.blobs._MOVE_EVERY", 0.05)
    return alive


@pytest.fixture
async def on_disk(simulation, tmp_path):
    simulation.config.DaskGateway.db_url = f"sqlite:///{tmp_path}/state/gateway.db"
    return await simulation.start()


def chunk_files(sim):
    return sorted((sim.directory / "state/blobs").glob("*/*/*"))


async def run_with_log(sim, id):
    await sim.submit(id, workers=0)
    driver = await sim.driver(id)
    sim.world.processes[f"{driver.run}-driver"].log = LOG
    await driver.finish()
    await sim.job_ends(id)
    return (await sim.call("GET", f"{JOBS}/{id}/logs")).body


async def test_files_in_base64_become_one_blob_for_equal_jobs(sim):
    script = b"#!/bin/sh\r\n" + b"\r\n" * 200_000 + b"x" + b"\r\n" * 200_000 + b"\r"
    files = {"big": DATA, "empty": b"", "run": script}
    for id in "ab":
        assert (await submit_base64(sim, id, files)).status == 201
    assert (await submit_base64(sim, "a", files)).json["warning"] is None
    assert "stays as it was" in (await submit_base64(sim, "a", {"big": DATA})).json["warning"]
    assert len([row for row in await blobs.rows(sim) if not row.discarded_at]) == 1
    expected = {"work/big": DATA, "work/empty": b"", "work/run": script.replace(b"\r\n", b"\n")}
    for id in "ab":
        driver = await sim.driver(id)
        assert await blobs.files_of(driver) == expected
        await driver.finish()
    await blobs.nothing_is_kept(sim)


async def test_a_compressed_body_is_bounded_by_what_it_becomes(simulation):
    simulation.config.DaskGateway.max_job_files_size = "1 MiB"
    sim = await simulation.start()
    for size, status in [(MIB, 201), (MIB + 1, 413)]:
        body = {"command": ["true"], "files": {"f": base64.b64encode(bytes(size)).decode()}}
        data, headers = gzip.compress(json.dumps(body).encode()), {"Content-Encoding": "gzip"}
        assert (await sim.call("POST", JOBS, data=data, headers=headers)).status == status


async def test_a_refused_submit_leaves_nothing(simulation):
    simulation.config.DaskGateway.update({"max_job_storage": "3 MiB", "max_unfinished_jobs": 0})
    sim = await simulation.start()
    assert "have not ended" in (await submit_base64(sim, "a", {"f": DATA})).error
    assert "may take 3 MiB" in (await submit_base64(sim, "a", {"f": DATA, "g": DATA})).error
    await blobs.nothing_is_kept(sim)


async def test_a_users_bodies_take_no_more_disk_than_the_user_could_store(simulation):
    simulation.config.DaskGateway.max_job_storage = "4 MiB"
    sim = await simulation.start()
    writer = await blobs.begin_request(sim, f"POST {JOBS}", 4 * MIB, b"{")

    async def status():
        return (await submit_base64(sim, "-", {"f": DATA})).status  # The id is bad.

    async def becomes(expected):
        return await status() == expected

    await eventually(lambda: becomes(429))
    assert (await submit_base64(sim, "a", {"f": DATA}, user="bob")).status == 201
    await sim.submit("small")
    writer.transport.abort()
    await eventually(lambda: becomes(422))


async def test_a_result_is_served_from_any_position_and_goes_with_its_job(sim):
    assert (await run(sim, "a", DATA))["result"] == {"format": "bytes", "size": len(DATA)}
    whole = await result_of(sim, "a")
    assert (whole.body, whole.headers["Content-Length"]) == (DATA, str(len(DATA)))
    for start in (1, MIB, len(DATA) - 1):
        rest = await result_of(sim, "a", headers={"Range": f"bytes={start}-"})
        assert (rest.status, rest.body) == (206, DATA[start:])
    assert (await result_of(sim, "a", headers={"Range": f"bytes={len(DATA)}-"})).status == 416
    assert (await result_of(sim, "a", headers={"Range": "bytes=0-1,junk"})).body == DATA
    await sim.call("DELETE", f"{JOBS}/a")
    await blobs.nothing_is_kept(sim)


async def test_results_count_once_each_and_deleting_makes_room_at_once(simulation):
    simulation.config.DaskGateway.max_job_storage = "5 MiB"
    sim = await simulation.start()

    async def in_pieces():
        yield content(2 * MIB, seed=2)

    assert (await run(sim, "a", DATA))["status"] == "done"
    assert (await run(sim, "b", content(2 * MIB, seed=1)))["status"] == "done"
    for id, result in (("sized", io.BytesIO(content(MIB))), ("unsized", in_pieces())):
        await sim.submit(id, workers=0)
        await (await sim.driver(id)).finish(result=result)
        assert (await sim.job_ends(id))["reason"]["code"] == "storage_full"
    await sim.call("DELETE", f"{JOBS}/a")
    await sim.submit("again", workers=0)
    await (await sim.driver("again")).finish(result=in_pieces())
    assert (await sim.job_ends("again"))["result"]["size"] == 2 * MIB


@pytest.mark.parametrize("is_noticed", [True, False])
async def test_a_result_that_breaks_off_leaves_nothing_in_the_way(simulation, is_noticed):
    simulation.config.DaskGateway.max_job_storage = "3 MiB"
    sim = await simulation.start()
    await sim.submit("a", workers=0)
    await (driver := await sim.driver("a")).check_in()
    line = f"PUT /api/v2/drivers/{driver.run}/ending?exit_status=0&format=bytes"
    writer = await blobs.begin_request(sim, line, len(DATA), DATA[: MIB + 1], bearer(driver.token))
    await eventually(lambda: blobs.chunk_exists(sim, 0))
    if is_noticed:
        writer.transport.abort()
        await blobs.nothing_is_kept(sim)
    await driver.finish(result=io.BytesIO(DATA))
    await sim.job_ends("a")
    assert (await result_of(sim, "a")).body == DATA
    writer.close()


async def test_a_long_log_is_a_blob_unless_the_store_is_down(sim, monkeypatch):
    async def fail(*_):
        raise StorageUnavailable("It is down.")

    assert await run_with_log(sim, "a") == LOG
    assert [row.size for row in await blobs.rows(sim)] == [len(LOG)]
    await sim.call("DELETE", f"{JOBS}/a")
    monkeypatch.setattr(type(sim.registry.blobs.store.current), "put", fail)
    assert await run_with_log(sim, "b") == LOG
    await blobs.nothing_is_kept(sim)


async def test_a_new_key_keeps_blobs_and_their_addresses(simulation):
    old, new, gateway = Sealer.new_key(), Sealer.new_key(), simulation.config.DaskGateway
    gateway.db_encrypt_keys = [old]
    sim = await simulation.start()
    await run(sim, "a", DATA)
    for gateway.db_encrypt_keys in ([new, old], [new]):
        await sim.restart()
    assert (await result_of(sim, "a")).body == DATA
    assert (await blobs.progress(sim, DATA))["is_complete"]


async def test_chunks_are_private_and_damage_to_them_is_named(on_disk):
    sim = on_disk
    await run(sim, "a", b"a secret" * MIB)
    first, *_, last = chunk_files(sim)
    assert b"secret" not in first.read_bytes()
    assert (sim.directory / "state/blobs").stat().st_mode & 0o077 == 0
    shutil.copy(first, last)
    with pytest.raises(Exception, match="not completed"):
        await result_of(sim, "a")
    first.unlink()
    reply = await result_of(sim, "a")
    assert (reply.json["code"], "missing from" in reply.error) == ("damaged", True)
    await sim.call("DELETE", f"{JOBS}/a")
    await blobs.nothing_is_kept(sim)


async def test_a_backup_is_whole_with_a_delay_and_later_blobs_are_swept(on_disk, tmp_path):
    sim, state = on_disk, tmp_path / "state"
    await run(sim, "old", DATA)
    await sim.stop()
    shutil.copy(state / "gateway.db", tmp_path / "copy.db")
    kept = chunk_files(sim)
    sim.config.BlobStorage.deletion_delay = "1 day"
    await sim.start()
    await sim.call("DELETE", f"{JOBS}/old")
    await run(sim, "later", content(MIB, seed=1))

    async def is_discarded():
        return any(row.discarded_at for row in await blobs.rows(sim))

    await eventually(is_discarded)
    await sim.stop()
    shutil.copy(tmp_path / "copy.db", state / "gateway.db")
    sim.config.BlobStorage.deletion_delay = 0
    await sim.start()
    await eventually(lambda: chunk_files(sim) == kept)
    assert (await result_of(sim, "old")).body == DATA


async def test_beside_an_older_replica_rows_are_written_and_later_moved(older_replica, sim):
    refused = await blobs.begin(sim, DATA)
    assert (refused.json["code"], "older version" in refused.error) == ("older_replica", True)
    await run(sim, "a", DATA)
    await submit_base64(sim, "b", {"f": DATA})
    assert await run_with_log(sim, "c") == LOG
    driver = await sim.driver("b")

    async def check():
        replies = await asyncio.gather(*(result_of(sim, "a") for _ in range(3)))
        assert [reply.body for reply in replies] == [DATA] * 3
        assert (await result_of(sim, "a", headers={"Range": "bytes=9-"})).body == DATA[9:]
        assert await blobs.files_of(driver) == {"work/f": DATA}

    async def has_moved():
        return not any(row.sealed for row in await blobs.rows(sim, tables.job_data))

    await check()
    assert not await blobs.rows(sim)
    older_replica.clear()
    await eventually(has_moved)
    await check()


async def test_a_live_backup_under_the_lock_is_whole(on_disk, tmp_path):
    """The procedure in the manual, with a job deleted between its two steps."""
    sim, state, backup = on_disk, tmp_path / "state", tmp_path / "backup"
    await run(sim, "a", DATA)
    backup.mkdir()
    lock = os.open(state / "blobs", os.O_RDONLY)
    await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
    with (
        contextlib.closing(sqlite3.connect(state / "gateway.db")) as source,
        contextlib.closing(sqlite3.connect(backup / "gateway.db")) as target,
    ):
        source.backup(target)
    await sim.call("DELETE", f"{JOBS}/a")
    await sim.registry.blobs.collector(0, 0).collect()
    shutil.copytree(state / "blobs", backup / "blobs")
    os.close(lock)
    await blobs.nothing_is_kept(sim)

    await sim.stop()
    shutil.copytree(backup, state, dirs_exist_ok=True)
    assert (await result_of(await sim.start(), "a")).body == DATA


async def test_content_that_is_known_to_be_damaged_is_stored_anew(on_disk):
    sim = on_disk
    await run(sim, "a", DATA)
    chunk_files(sim)[0].unlink()
    assert (await result_of(sim, "a")).json["code"] == "damaged"
    await run(sim, "again", DATA)
    assert (await result_of(sim, "again")).status == 200


async def test_a_delay_keeps_only_so_much_of_what_one_user_deletes(simulation, monkeypatch, caplog):
    monkeypatch.setattr("gateway_server._registry.blobs.collector._UNFINISHED_LAST", 0)
    simulation.config.BlobStorage.update({"deletion_delay": "1 day", "max_deleted_size": "3 MiB"})
    sim, sizes = await simulation.start(), [2 * MIB + number for number in range(3)]
    for user, size in zip(["bob", "alice", "alice"], sizes, strict=True):
        await run(sim, "a", content(size), user)
        await sim.call("DELETE", f"{JOBS}/a", user=user)
        await sim.registry.blobs.collector(3600, 2**40).collect()
    await blobs.begin(sim, DATA, "bob")
    wrong = io.BytesIO(bytes(len(DATA)))
    await sim.call("PUT", f"{blobs.UPLOADS}/{blobs.sha256(DATA)}", data=wrong, user="bob")

    async def has_the_newest_of_each():
        return sorted(row.size for row in await blobs.rows(sim)) == [sizes[0], sizes[2]]

    await eventually(has_the_newest_of_each)
    assert len(await blobs.stored(sim)) == 2
    assert "alice has deleted more than" in caplog.text


async def test_the_blobs_of_a_database_in_memory_go_with_it(simulation):
    simulation.config.DaskGateway.db_url = "sqlite:///:memory:"
    sim = await simulation.start()
    await blobs.upload(sim, DATA)
    assert chunk_files(sim)
    await sim.stop()
    assert not chunk_files(sim)
