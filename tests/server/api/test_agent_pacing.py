from gateway_server._api import agents
from tests.rigs.simulation import bearer
from tests.rigs.waiting import eventually


async def test_reports_that_pile_up_are_passed_over_for_the_latest(sim, monkeypatch):
    name = await sim.running()
    scheduler = sim.world.scheduler(name)
    scheduler.is_silent = True
    await eventually(lambda: sim.registry.clusters.get_live(name).agent_link is None)
    parsed, parse = [], agents._report
    monkeypatch.setattr(agents, "_report", lambda text: parsed.append(text) or parse(text))
    # Taking a report of this size earns a pause of 0.1 s, but reading it one of 3 ms.
    report = scheduler.report | {"padding": "x" * 100_000}
    url, login = f"{sim.url}/api/v2/agents/{name}", bearer(scheduler.link["token"])
    async with sim.session.ws_connect(url, headers=login) as agent:
        for demand in range(50):
            await agent.send_json(report | {"demand": {"default": demand}})
        await eventually(
            lambda: sim.registry.clusters.get_live(name).groups["default"].demand == 49
        )
    assert len(parsed) < 50
