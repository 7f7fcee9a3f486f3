"""The client's large files and results, through a real gateway and a link that fails."""

import asyncio
import io

import pytest

from gateway_client import (
    BasicAuth,
    Gateway,
    GatewayConnectionError,
    GatewayRequestError,
    GatewayWarning,
    JobError,
    QuotaError,
)
from gateway_client._api import uploads
from gateway_server._registry.replicas import Replicas
from tests.rigs import blobs
from tests.rigs.blobs import MIB, content
from tests.rigs.breaking_proxy import BreakingProxy
from tests.rigs.simulation import password_of
from tests.rigs.waiting import eventually

DATA = content(5 * MIB + 5)


@pytest.fixture
async def link(sim):
    async with BreakingProxy(sim.port).running() as link:
        auth = BasicAuth("alice", password_of("alice"))
        link.client = Gateway(link.url, auth=auth, asynchronous=True)
        yield link


@pytest.fixture
def file(tmp_path, monkeypatch):
    """It is sent from disk."""
    monkeypatch.setattr("gateway_client._jobs.uploads._MOST_IN_MEMORY", MIB)
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


async def submit(gateway, id, files):
    return await gateway.submit_job(["true"], id=id, files=files, n_workers=0)


async def test_an_upload_outlasts_breaks_and_is_not_sent_twice(sim, link, file, monkeypatch):
    monkeypatch.setattr(uploads, "_LARGEST_PART", MIB)
    link.every = 2.5 * MIB  # An upload that began anew after each break would never end.
    await submit(link.client, "a", [file])
    assert link.total > len(DATA)
    link.total = 0
    await submit(link.client, "b", {"other": DATA})
    assert link.total < 10_000
    assert await blobs.files_of(await sim.driver("a")) == {"work/data": DATA}


async def test_parts_shrink_to_what_a_proxy_takes(sim, link, file):
    link.largest_body = 2 * MIB
    await submit(link.client, "a", [file])
    assert await blobs.files_of(await sim.driver("a")) == {"work/data": DATA}


async def test_parts_shrink_for_a_link_that_breaks_every_large_one(sim, link, file):
    link.every = 2.5 * MIB
    auth = BasicAuth("alice", password_of("alice"))
    await submit(Gateway(link.url, auth=auth, asynchronous=True, retry_time=0.5), "a", [file])
    assert await blobs.files_of(await sim.driver("a")) == {"work/data": DATA}


async def test_equal_files_can_be_sent_at_once(sim, file):
    await asyncio.gather(*(submit(sim.client(), id, [file]) for id in "abc"))
    assert len(await blobs.rows(sim)) == 1


@pytest.mark.parametrize("has_older_replica", [False, True])
async def test_large_callables_and_scripts_arrive(sim, file, monkeypatch, has_older_replica):
    monkeypatch.setattr(Replicas, "has_older", has_older_replica)
    script = b"#!/bin/sh\r\n" + b"true\r\n" * 50_000
    await sim.client().submit_job(len, [DATA[1:]], id="a", files={"data": file, "run": script})
    files = await blobs.files_of(await sim.driver("a"))
    assert DATA[1:] in files.pop("callable")
    assert files == {"work/data": DATA, "work/run": script.replace(b"\r", b"")}
    assert bool(await blobs.rows(sim)) != has_older_replica


async def test_an_upload_that_the_gateway_gave_up_is_sent_again(sim, file, monkeypatch):
    upload_all, calls = uploads.upload_all, []

    async def all_but_the_first(*arguments):
        calls.append(await upload_all(*arguments) if calls else None)

    monkeypatch.setattr(uploads, "upload_all", all_but_the_first)
    await submit(sim.client(), "a", [file])
    assert len(calls) == 2


async def test_files_that_are_too_large_or_change_are_refused_unsent(link, file):
    changing = link.client.submit_job(["true"], files=[file])
    file.write_bytes(DATA * 7)
    with pytest.raises(GatewayRequestError, match="data' changed before"):
        await changing
    with pytest.raises(GatewayRequestError, match="32 MiB together"):
        await submit(link.client, "a", [file])
    assert link.total < 10_000


@pytest.mark.parametrize("knows_ranges", [True, False])
async def test_a_result_outlasts_breaks(sim, link, tmp_path, knows_ranges):
    await blobs.run(sim, "a", DATA)
    job = await link.client.get_job("a")
    link.every, link.hides_ranges = 3 * MIB, not knows_ranges
    fetching = asyncio.ensure_future(job.save_result(tmp_path / "result"))
    if not knows_ranges:
        await eventually(lambda: link.total > 3 * MIB)
        link.every = float("inf")
    await fetching
    assert (tmp_path / "result").read_bytes() == DATA
    assert await job.result() == DATA


async def test_a_result_that_does_not_come_leaves_no_file(sim, link, tmp_path, monkeypatch):
    monkeypatch.setattr("gateway_client._api.downloads._FRUITLESS_TRIES", 1)
    await blobs.run(sim, "a", DATA)
    await sim.submit("failed", workers=0)
    await (await sim.driver("failed")).finish(1, io.BytesIO())
    (directory := tmp_path / "results").mkdir()
    (kept := directory / "result").write_text("kept")
    with pytest.raises(JobError):
        await (await link.client.get_job("failed")).save_result(kept)
    link.every, link.hides_ranges = MIB, True
    with pytest.raises(GatewayConnectionError):
        await (await link.client.get_job("a")).save_result(kept)
    assert [(path.name, path.read_text()) for path in directory.iterdir()] == [("result", "kept")]


async def test_a_job_that_exists_is_returned_though_its_files_no_longer_fit(simulation):
    simulation.config.DaskGateway.max_job_storage = 6 * MIB
    gateway = (await simulation.start()).client()
    await submit(gateway, "a", {"data": DATA})
    changed = {"data": content(len(DATA), seed=1)}
    with pytest.warns(GatewayWarning, match="stays as it was first submitted"):
        assert (await submit(gateway, "a", changed)).id == "a"
    with pytest.raises(QuotaError):
        await submit(gateway, "b", changed)
