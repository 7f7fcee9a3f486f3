"""The admin's options and handler, with several users at once."""

import asyncio
import logging
import sys
import threading
import time
from pathlib import Path

import pytest

from gateway_server._services import options_handler
from gateway_server.options import Options
from tests.rigs.waiting import eventually

USERS = [f"user{number}" for number in range(12)]


def create(sim, user="alice"):
    return sim.call("POST", "/api/v2/clusters", {}, user=user)


def writes_into_the_config(config):
    def handler(options, user):
        config.ClusterConfig.environment = {"WHO": user.name}
        time.sleep(0.01)
        return {}

    return Options(handler=handler)


def awaits_after_writing(config):
    async def handler(options, user):
        config.ClusterConfig.environment = {"WHO": user.name}
        await asyncio.sleep(0.01)
        return {}

    return Options(handler=handler)


def writes_while_it_offers(config):
    def options_for(user):
        config.ClusterConfig.environment = {"WHO": user.name}
        time.sleep(0.01)
        return Options()

    return options_for


def returns_what_it_reuses(config):
    command = ["dask", "worker"]

    def handler(options, user):
        command[2:] = [user.name]
        return {"worker_cmd": command, "environment": {"WHO": user.name}}

    return Options(handler=handler)


@pytest.mark.parametrize(
    "make",
    [writes_into_the_config, awaits_after_writing, writes_while_it_offers, returns_what_it_reuses],
)
async def test_nobody_gets_what_a_handler_meant_for_another(simulation, make):
    simulation.config.ClusterConfig.environment = {}
    simulation.config.Backend.cluster_options = make(simulation.config)
    sim = await simulation.start()
    await asyncio.gather(*(create(sim, user) for user in USERS * 2))
    clusters = sim.server.registry.clusters.live()
    assert len(clusters) == 24
    for cluster in clusters:
        worker = cluster.spec.groups["default"]
        assert worker.environment["WHO"] == cluster.owner
        assert set(worker.command) & set(USERS) <= {cluster.owner}


async def test_a_site_may_let_its_handler_run_side_by_side(simulation):
    together = threading.Barrier(3, timeout=20)

    def handler(options):
        together.wait()
        return {}

    simulation.config.Backend.update(
        cluster_options=Options(handler=handler), concurrent_options=True
    )
    sim = await simulation.start()
    replies = await asyncio.gather(*(create(sim, user) for user in USERS[:3]))
    assert [reply.status for reply in replies] == [201] * 3


class Stuck:
    """A handler that blocks for the user `slow`."""

    def __init__(self):
        self.served, self.release = [], threading.Event()

    def handler(self, options, user):
        self.served.append(user.name)
        if user.name == "slow":
            self.release.wait(60)
        return {}


@pytest.fixture
def stuck(simulation):
    stuck = Stuck()
    # A config's values are deep copied, and so would a method's object be.
    offer = Options(handler=lambda options, user: stuck.handler(options, user))
    simulation.config.Backend.cluster_options = offer
    yield stuck
    stuck.release.set()


async def test_none_runs_until_one_that_timed_out_has_returned(simulation, stuck, monkeypatch):
    sim = await simulation.start()
    monkeypatch.setattr(options_handler, "TIMEOUT", 0.3)
    assert "did not answer in time" in (await create(sim, "slow")).error
    monkeypatch.setattr(options_handler, "TIMEOUT", 600)  # So a refusal is not from having waited.

    refused = await create(sim)
    assert (refused.status, stuck.served) == (503, ["slow"])
    assert "has not returned from an earlier call" in refused.error
    assert (await sim.call("GET", "/api/v2/options")).status == 200

    async def is_served():
        return (await create(sim)).status == 201

    stuck.release.set()
    await eventually(is_served)


async def test_a_request_that_is_given_up_keeps_its_turn_and_its_deadline(stuck, monkeypatch):
    turns, slow = options_handler._Turns(1), type("User", (), {"name": "slow"})

    async def take(user):
        async with turns.take(user.name) as call:
            await call(stuck.handler, None, user)

    monkeypatch.setattr(options_handler, "TIMEOUT", 2)
    first = asyncio.create_task(take(slow))
    await eventually(lambda: stuck.served)
    first.cancel()
    monkeypatch.setattr(options_handler, "TIMEOUT", 600)
    with pytest.raises(Exception, match="has not returned"):
        await take(slow)
    assert stuck.served == ["slow"]


async def test_users_take_turns_at_the_handler(simulation, stuck, monkeypatch):
    asked, wait = [], options_handler._Turns._wait
    monkeypatch.setattr(
        options_handler._Turns, "_wait", lambda self, user: asked.append(user) or wait(self, user)
    )
    sim, replies = await simulation.start(), []

    for users in (["slow"] * 10, ["bob"]):
        replies.extend(asyncio.create_task(create(sim, user)) for user in users)
        await eventually(lambda: len(asked) == len(replies))
    stuck.release.set()
    await asyncio.gather(*replies)
    assert stuck.served.index("bob") == 1


async def cancelled(options):
    raise asyncio.CancelledError("Ask for a grant.")


def raising(error):
    def handler(options):
        raise error

    return handler


@pytest.mark.parametrize(
    "handler",
    [
        lambda options: Path("/srv/private/uids").read_text(),
        lambda options: {}["private"],
        lambda options: options.private,
        lambda options: __import__("private"),
        raising(NameError("private")),
        raising(TypeError("private")),
    ],
)
async def test_a_bug_in_a_handler_is_logged_and_not_shown(simulation, caplog, handler):
    simulation.config.Backend.cluster_options = Options(handler=handler)
    reply = await create(await simulation.start())
    assert reply.status == 422
    assert "private" not in reply.error
    assert reply.headers["X-Request-Id"] in reply.error
    [record] = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert "private" in str(record.exc_info[1])


@pytest.mark.parametrize(
    "handler",
    [
        raising(Exception("Ask for a grant.")),
        raising(PermissionError("Ask for a grant.")),
        raising(RuntimeError("Ask for a grant.")),
        raising(AssertionError("Ask for a grant.")),
        lambda options: sys.exit("Ask for a grant."),
        raising(KeyboardInterrupt("Ask for a grant.")),
        raising(StopIteration("Ask for a grant.")),
        cancelled,
    ],
)
async def test_a_refusal_of_any_other_kind_is_shown(simulation, handler):
    simulation.config.Backend.cluster_options = Options(handler=handler)
    reply = await create(await simulation.start())
    assert reply.status == 422
    assert "Ask for a grant." in reply.error
