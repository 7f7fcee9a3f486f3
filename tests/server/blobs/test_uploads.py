"""Uploads that go ahead of a job: resuming, matching by content, and their bounds."""

import io

import pytest
import sqlalchemy as sa

from gateway_server._registry import storage
from gateway_server._registry.blobs import collector, store, uploads
from tests.rigs import blobs
from tests.rigs.blobs import JOBS, MIB, UPLOADS, begin, content, progress, send, sha256, upload
from tests.rigs.waiting import eventually

DATA = content(3 * MIB + 5)


async def received(sim, data=DATA):
    return (await progress(sim, data))["received"]


async def test_uploads_reach_the_driver_and_go_when_the_job_ends(sim):
    files = {"data/big.bin": await upload(sim, DATA), "empty": await upload(sim, b"")}
    pickle = await upload(sim, b"3.11\n")
    body = {"command": None, "uploaded_callable": pickle, "files": {"small": "QUJD"}}
    await sim.submit("a", workers=0, uploaded_files=files, **body)
    driver = await sim.driver("a")
    assert await blobs.files_of(driver) == {
        "work/data/big.bin": DATA,
        "work/empty": b"",
        "work/small": b"ABC",
        "callable": b"3.11\n",
    }
    assert (await driver.call("GET", "/files/3")).status == 404
    await driver.finish()
    await blobs.nothing_is_kept(sim)


async def test_an_upload_that_breaks_off_resumes_after_a_restart(sim):
    await begin(sim, DATA)
    line = f"PUT {UPLOADS}/{sha256(DATA)}"
    writer = await blobs.begin_request(sim, line, len(DATA), DATA[: 2 * MIB + 100])
    await eventually(lambda: blobs.chunk_exists(sim, 1))
    assert (await send(sim, DATA)).json["code"] == "upload_busy"
    writer.transport.abort()

    async def has_kept_whole_chunks():
        return await received(sim) == 2 * MIB

    await eventually(has_kept_whole_chunks)
    await sim.restart()
    assert (await send(sim, DATA, 2 * MIB + 1)).json["code"] == "no_upload"
    assert (await send(sim, DATA, 2 * MIB)).json["is_complete"]
    await sim.submit("a", workers=0, uploaded_files={"f": sha256(DATA)})
    assert await blobs.files_of(await sim.driver("a")) == {"work/f": DATA}


async def test_a_request_that_has_gone_silent_loses_its_upload_to_the_next(sim, monkeypatch):
    await begin(sim, DATA)
    line = f"PUT {UPLOADS}/{sha256(DATA)}"
    writer = await blobs.begin_request(sim, line, len(DATA), DATA[: MIB + 1])
    await eventually(lambda: blobs.chunk_exists(sim, 0))
    monkeypatch.setattr(uploads, "WRITER_LEASE", 0)
    monkeypatch.setattr(store, "_RENEW_EVERY", 0)
    assert (await send(sim, DATA)).json["is_complete"]
    writer.write(bytes(len(DATA) - MIB - 1))
    await sim.submit("a", workers=0, uploaded_files={"f": sha256(DATA)})
    assert await blobs.files_of(await sim.driver("a")) == {"work/f": DATA}
    writer.close()


async def test_parts_may_overlap_and_are_not_read_back(sim, monkeypatch):
    await begin(sim, DATA)
    monkeypatch.setattr(type(sim.registry.blobs.store.current), "get", None)
    for start, end, expected in [(0, MIB + 7, MIB), (5, 2 * MIB, 2 * MIB), (0, None, len(DATA))]:
        assert (await send(sim, DATA, start, end)).json["received"] == expected
    assert (await send(sim, DATA)).json["is_complete"]


async def test_content_is_matched_only_with_its_owners(sim):
    await upload(sim, DATA)
    assert (await progress(sim, DATA))["is_complete"]
    job = {"command": ["true"], "uploaded_files": {"f": sha256(DATA)}}
    assert (await sim.call("POST", JOBS, job, user="bob")).json["code"] == "no_upload"
    assert (await progress(sim, DATA, "bob"))["received"] == 0
    assert (await sim.call("POST", JOBS, job, user="bob")).json["code"] == "no_upload"
    assert sha256(DATA) not in str(await blobs.rows(sim))


async def test_content_that_jobs_share_counts_once_and_lasts_as_long_as_any(simulation):
    simulation.config.DaskGateway.max_job_storage = "4 MiB"
    sim = await simulation.start()
    for id in "ab":
        await sim.submit(id, workers=0, uploaded_files={"f": await upload(sim, DATA)})
    await (await sim.driver("a")).finish()
    await sim.job_ends("a")
    assert (await begin(sim, content(MIB))).json["code"] == "over_quota"
    driver = await sim.driver("b")
    assert await blobs.files_of(driver) == {"work/f": DATA}
    # The last job's result may take the room of its files.
    await driver.finish(result=io.BytesIO(content(3 * MIB, seed=1)))
    assert (await sim.job_ends("b"))["status"] == "done"


async def test_bad_uploads_are_refused_in_words(simulation):
    simulation.config.DaskGateway.max_job_files_size = "4 MiB"
    sim, path = await simulation.start(), f"{UPLOADS}/{sha256(DATA)}"
    for sizes, status in [
        ({"abc": 1}, 422),
        ({sha256(DATA): -1}, 422),
        ({sha256(DATA): True}, 422),
        ({sha256(DATA): 10**400}, 422),
        ({sha256(DATA): 3 * MIB, sha256(b""): 2 * MIB}, 413),
        ({sha256(str(n).encode()): 0 for n in range(1002)}, 422),
    ]:
        assert (await sim.call("POST", UPLOADS, {"sizes": sizes})).status == status, sizes
    for unknown in (path, f"{UPLOADS}/%00", f"{UPLOADS}/%ED%A0%80"):
        assert (await sim.call("PUT", unknown, data=b"x")).json["code"] == "no_upload"

    await begin(sim, DATA)
    assert "size of" in (await sim.call("PUT", path, data=io.BytesIO(DATA + b"x"))).error
    await begin(sim, other := content(100))
    reply = await sim.call("PUT", f"{UPLOADS}/{sha256(other)}", data=bytes(100))
    assert "does not have the SHA-256" in reply.error
    assert await received(sim, other) == 0

    name = await upload(sim, DATA)
    assert "bytes, not 1" in (await sim.call("POST", UPLOADS, {"sizes": {name: 1}})).error
    for body, words in [
        ({"uploaded_files": {"a": name, "b": name}}, "4 MiB together"),
        ({"uploaded_files": {"../a": name}}, "plain relative path"),
        ({"uploaded_files": {"a": name}, "files": {"a": ""}}, "in both"),
        ({"uploaded_files": {"a": name}, "files": {"a/b": ""}}, "a file and a directory"),
        ({"uploaded_files": {"a": name}, "command": None, "script": "a"}, "needs a '#!' line"),
        ({"uploaded_callable": name}, "Give one of"),
        ({"uploaded_callable": name, "callable": "AAAA", "command": None}, "not both"),
    ]:
        assert words in (await sim.call("POST", JOBS, {"command": ["true"]} | body)).error


async def test_unused_uploads_count_until_they_make_way_or_expire(simulation, monkeypatch):
    simulation.config.DaskGateway.max_job_storage = "4 MiB"
    sim = await simulation.start()
    await upload(sim, DATA)
    other = content(2 * MIB)
    assert (await begin(sim, other)).json["code"] == "over_quota"
    tiny = {"sizes": {sha256(str(n).encode()): 1 for n in range(65)}}
    assert (await sim.call("POST", UPLOADS, tiny, user="bob")).json["code"] == "over_quota"
    await upload(sim, other, "bob")

    monkeypatch.setattr("gateway_server._registry.storage._MAKES_WAY_AFTER", 0)
    await upload(sim, other)
    monkeypatch.setattr(collector, "UNUSED_UPLOADS_LAST", 0)
    await blobs.nothing_is_kept(sim)


@pytest.mark.parametrize("route", ["upload", "base64", "result"])
async def test_no_bulk_bytes_pass_the_writers_lock(sim, monkeypatch, route):
    database, largest = sim.registry.blobs.store.database, [0]
    write = database.write

    def note(_connection, _cursor, _statement, parameters, *_):
        largest[0] = max(largest[0], len(repr(parameters)), *map(size_of, parameters))

    def size_of(value):
        return len(value) if isinstance(value, bytes | memoryview) else 0

    async def watched_write(work, *details):
        def watched(connection):
            sa.event.listen(connection, "before_cursor_execute", note)
            return work(connection)

        return await write(watched, *details)

    monkeypatch.setattr(database, "write", watched_write)
    if route == "upload":
        await sim.submit("a", uploaded_files={"f": await upload(sim, DATA)})
    elif route == "base64":
        assert (await blobs.submit_base64(sim, "a", {"f": DATA})).status == 201
    else:
        assert (await blobs.run(sim, "a", DATA))["status"] == "done"
    assert 0 < largest[0] < 100_000


async def test_an_upload_that_has_lost_a_chunk_can_begin_again(sim):
    """A database that is restored from a backup may know of chunks that have been erased since."""
    await begin(sim, DATA)
    await send(sim, DATA, 0, MIB)
    await sim.registry.blobs.store.current.erase(*await blobs.stored(sim))
    await sim.restart()
    assert (await send(sim, DATA, MIB)).json["code"] == "no_upload"
    await upload(sim, DATA)


async def test_uploads_that_are_replaced_unsent_leave_no_rows(simulation):
    simulation.config.BlobStorage.deletion_delay = "1 day"
    sim = await simulation.start()
    for size in (1, 2, 3):
        await sim.call("POST", UPLOADS, {"sizes": {sha256(DATA): size}})
    assert [row.size for row in await blobs.rows(sim)] == [3]


async def test_many_small_uploads_share_a_sum_and_still_meet_the_limit(simulation, monkeypatch):
    simulation.config.DaskGateway.update(max_job_storage="70 MiB", max_job_files_size="64 MiB")
    sim, sums, add_up = await simulation.start(), [], storage.storage_left
    monkeypatch.setattr(storage, "storage_left", lambda *given: sums.append(1) or add_up(*given))

    async def reserve(number, size):
        return (await sim.call("POST", UPLOADS, {"sizes": {f"{number:064x}": size}})).status

    assert await reserve(0, 64 * MIB) == 200
    for number in range(1, 31):
        assert await reserve(number, 1) == 200
    assert len(sums) < 12
    statuses = [await reserve(number, 1) for number in range(31, 100)]
    assert statuses == [200] * 66 + [409] * 3
