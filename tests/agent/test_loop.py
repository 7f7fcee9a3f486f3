"""The loop that all agents share, in the smallest agent, against a gateway that the test plays."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

import gateway_agent
from gateway_agent import link
from gateway_agent.agent import Agent, Status
from gateway_agent.link import GatewayLink
from tests.rigs.waiting import eventually


class SmallestAgent(Agent):
    def __init__(self, url, orphan_timeout=0):
        settings = {"urls": [url], "cluster": "c", "token": "t", "orphan_timeout": orphan_timeout}
        super().__init__(GatewayLink(settings), {"endpoints": {"scheduler": 1234}, "versions": {}})
        self.workers, self.idle_since, self.surveys = {}, None, 0

    def status(self):
        return Status(dict(self.workers), idle_since=self.idle_since)

    def survey(self):
        self.surveys += 1
        raise RuntimeError("No survey of this agent works, and it must go on all the same.")


class Gateway:
    def __init__(self):
        self.sockets, self.reports, self.is_refusing = [], asyncio.Queue(), False

    async def link(self, request):
        if self.is_refusing or request.headers["Authorization"] != "Bearer t":
            raise web.HTTPUnauthorized
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        async for message in socket:
            self.reports.put_nowait(json.loads(message.data))
        return socket


@pytest.fixture
async def gateway():
    gateway, app = Gateway(), web.Application()
    app.router.add_get("/api/v2/agents/c", gateway.link)
    async with Server(app) as server:
        gateway.url, gateway.server = str(server.make_url("")), server
        yield gateway


@pytest.fixture
async def agent(gateway):
    agent = SmallestAgent(gateway.url)
    agent.running = asyncio.create_task(agent.run())
    yield agent
    agent.running.cancel()
    await asyncio.wait([agent.running])


async def test_a_report_goes_first_and_then_only_after_a_change(gateway, agent):
    first = await gateway.reports.get()
    assert (first["workers"], first["idle_for"]) == ({}, None)
    # A replica of the first release reads only the second.
    assert (first["endpoints"], first["scheduler_port"]) == ({"scheduler": 1234}, 1234)
    enough = agent.surveys + 3
    await eventually(lambda: agent.notify() or agent.surveys >= enough)
    agent.workers["w"] = "connected"
    agent.notify()
    assert await gateway.reports.get() == {**first, "workers": {"w": "connected"}}


async def test_targets_lapse_with_the_link_and_all_is_said_again_on_the_next(gateway, agent):
    first = await gateway.reports.get()
    await gateway.sockets[0].send_json({"groups": {"g": {"target": 2}}, "of_a_later_release": 1})
    await eventually(lambda: agent.orders["groups"])
    await gateway.sockets[0].close()
    assert await gateway.reports.get() == first
    assert (agent.orders["groups"], len(gateway.sockets)) == ({}, 2)


async def test_a_second_scheduler_is_turned_away(gateway, agent):
    await gateway.reports.get()
    await gateway.sockets[0].send_json({"exit": "Another came first."})
    ending = await agent.running
    assert ending.is_duplicate and ending.message.endswith("away: Another came first.")


async def test_a_cluster_ends_itself_without_a_gateway(gateway):
    await gateway.server.close()
    ending = await SmallestAgent(gateway.url, orphan_timeout=0.05).run()
    assert not ending.is_duplicate and "(orphan_timeout)" in ending.message


async def test_a_cluster_ends_itself_if_the_gateway_has_forgotten_it(gateway, monkeypatch):
    monkeypatch.setattr(link, "_GIVE_UP_WHEN_DISOWNED_FOR", 0.05)
    gateway.is_refusing = True
    assert "no longer knows this cluster" in (await SmallestAgent(gateway.url).run()).message


@pytest.mark.parametrize("step", [-86400, 86400])
async def test_a_step_of_the_wall_clock_does_not_change_the_time_spent_idle(
    gateway, agent, monkeypatch, step
):
    await gateway.reports.get()
    wall_clock = time.time
    monkeypatch.setattr(time, "time", lambda: wall_clock() + step)
    agent.idle_since = time.monotonic()
    agent.notify()
    assert 0 < (await gateway.reports.get())["idle_for"] < time.monotonic() - agent.idle_since


def test_the_loop_needs_only_the_standard_library():
    root = Path(gateway_agent.__file__).parents[1]
    subprocess.run([sys.executable, "-S", "-c", "import gateway_agent.agent"], cwd=root, check=True)
