"""A driver's files and result, through a real gateway and a link that fails."""

import asyncio

import pytest

from gateway_agent.job.files import fetch_files
from gateway_agent.requests import Gateway
from tests.rigs import blobs
from tests.rigs.blobs import MIB, content
from tests.rigs.breaking_proxy import BreakingProxy
from tests.rigs.waiting import eventually

DATA = content(5 * MIB + 5)


@pytest.fixture
async def link(sim):
    await sim.submit("a", workers=0, uploaded_files={"in/data": await blobs.upload(sim, DATA)})
    await (driver := await sim.driver("a")).check_in()
    async with BreakingProxy(sim.port).running() as link:
        settings = {"urls": [link.url], "cluster": driver.run, "token": driver.token}
        link.gateway = Gateway(
            settings | {"orphan_timeout": 30}, "driver", f"drivers/{settings['cluster']}"
        )
        yield link


async def after_one_break(link, work, *arguments):
    link.every = 3 * MIB
    working = asyncio.ensure_future(asyncio.to_thread(work, *arguments))
    await eventually(lambda: link.total > 3 * MIB)
    link.every = float("inf")
    await working


@pytest.mark.parametrize("knows_ranges", [True, False])
async def test_a_download_goes_on_after_a_break(link, tmp_path, knows_ranges):
    link.hides_ranges = not knows_ranges
    await after_one_break(
        link, fetch_files, link.gateway, {"outputs_of": [], "inputs": {}}, tmp_path
    )
    assert (tmp_path / "work/in/data").read_bytes() == DATA
    assert (link.total < len(DATA) + MIB) == knows_ranges


async def test_a_result_is_sent_again_after_a_break(sim, link, tmp_path):
    (result := tmp_path / "result").write_bytes(DATA[1:])
    ending = "/ending?exit_status=0&format=bytes"
    await after_one_break(link, link.gateway.send, "PUT", ending, result)
    await sim.job_ends("a")
    assert (await blobs.result_of(sim, "a")).body == DATA[1:]
