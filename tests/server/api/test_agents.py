import aiohttp
import pytest

from gateway_server.backends import Observation, Role, State
from tests.rigs.waiting import eventually


def connect(sim, name, token):
    url = f"{sim.url}/api/v2/agents/{name}"
    return sim.session.ws_connect(url, headers={"Authorization": f"Bearer {token}"})


async def test_a_token_speaks_for_one_cluster_only(sim):
    mine, other = await sim.running(), await sim.running()
    token = sim.world.scheduler(mine).link["token"]
    for name, offered in [(other, token), (mine, ""), (mine, "é")]:
        with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
            await connect(sim, name, offered)
    as_user = await sim.call(
        "GET", "/api/v2/clusters", headers={"Authorization": f"Bearer {token}"}
    )
    assert as_user.status == 401


async def test_the_first_scheduler_to_check_in_wins(sim):
    name = await sim.running()
    scheduler = sim.world.scheduler(name)
    async with connect(sim, name, scheduler.link["token"]) as twin:
        await twin.send_json({"instance": "twin", "scheduler_port": 1})
        orders = [message.json() async for message in twin]
    assert "checked in for this cluster first" in orders[-1]["exit"]
    assert (
        sim.registry.clusters.get_live(name).endpoints["scheduler"]
        == scheduler.report["scheduler_port"]
    )


async def test_an_agent_cannot_move_the_route_or_exceed_the_bounds(sim):
    name = await sim.running()
    await sim.call("POST", f"/api/v2/clusters/{name}/adapt", {"maximum": 2})
    scheduler = sim.world.scheduler(name)
    port = scheduler.report["scheduler_port"]
    scheduler.report |= {"scheduler_port": 22, "host": "other", "demand": {"default": 500}}
    await sim.has_workers(name, 2)
    await sim.some_checks_pass()
    cluster = sim.registry.clusters.get_live(name)
    assert (cluster.scheduler_host, cluster.endpoints["scheduler"]) == ("127.0.0.1", port)
    assert len(sim.world.named("worker")) == 2


async def test_a_port_that_is_not_the_schedulers_is_never_routed_to(simulation):
    simulation.config.Backend.cluster_start_timeout = 5
    sim = await simulation.start()
    victim = sim.world.scheduler(await sim.running()).report["scheduler_port"]
    sim.world.first_seen[Role.SCHEDULER] = Observation(State.RUNNING, host="127.0.0.1")
    name = await sim.create()
    async with connect(
        sim, name, sim.registry.clusters.get_live(name).credentials.agent_token
    ) as agent:
        await agent.send_json({"instance": "liar", "scheduler_port": victim})
        failed = await sim.reaches(name, "failed")
    assert failed.running_at is None
    assert f"cannot reach it at 127.0.0.1:{victim}" in failed.stop_reason.message


async def test_a_malformed_report_drops_the_link_and_nothing_else(sim):
    name = await sim.running()
    async with connect(sim, name, sim.world.scheduler(name).link["token"]) as agent:
        await agent.send_str('{"instance": 5}')
        assert all("exit" not in message.json() for message in [m async for m in agent])
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 1})
    await eventually(lambda: sim.world.named("worker"))


async def test_a_worker_that_its_agent_calls_expiring_gets_a_successor_at_once(simulation):
    simulation.config.Backend.worker_retire_timeout = 70
    sim = await simulation.start()
    name = await sim.running()
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 1})
    await sim.has_workers(name, 1)
    scheduler = sim.world.scheduler(name)
    assert scheduler.orders["retire_timeout"] == 70
    scheduler.report["expiring"] = [f"{name}-worker-1", "no such worker"]
    await eventually(lambda: sim.world.named("worker-2"))
    await eventually(lambda: scheduler.orders["groups"]["default"]["retire"])
