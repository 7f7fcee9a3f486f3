"""A cluster's named endpoints, from its agent's report to its row and back."""

import aiohttp
import pydantic
import pytest

from gateway_agent import messages
from gateway_server._services import AgentReport
from tests.rigs.simulation import basic


def test_the_gateway_reads_every_field_that_an_agent_sends():
    assert AgentReport.model_fields.keys() == messages.Report.__annotations__.keys()


def test_a_report_of_the_first_release_is_understood():
    ports = {"scheduler_port": 1, "peer_port": 2, "stream_port": 3, "dashboard_port": None}
    report = AgentReport.model_validate({"instance": "a", **ports})
    assert report.endpoints == {"scheduler": 1, "peer": 2, "stream": 3}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"scheduler_port": 0},
        {"endpoints": {"peer": 1}},
        {"endpoints": {"scheduler": 65536}},
        {"endpoints": {"scheduler": 1, "a=b": 2}},
        {"endpoints": {"scheduler": 1, "a\n": 2}},
        {"endpoints": {"scheduler": 1} | dict.fromkeys("abcdefghijklmnop", 2)},
    ],
)
def test_bad_endpoints_are_refused(fields):
    with pytest.raises(pydantic.ValidationError):
        AgentReport.model_validate({"instance": "a", **fields})


async def test_the_released_endpoints_keep_their_columns_and_others_are_stored_too(sim):
    name = await sim.running()
    port = sim.world.scheduler(name).report["scheduler_port"]
    endpoints = {"scheduler": port, "peer": 2, "metrics": 3}
    await sim.registry.clusters.update(name, lambda draft: setattr(draft, "endpoints", endpoints))
    await sim.stop()
    columns = "scheduler_port, peer_port, stream_port, dashboard_port"
    assert await sim.sql(f"SELECT {columns} FROM clusters") == [(port, 2, None, None)]
    await sim.start()
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 1})
    await sim.has_workers(name, 1)
    told = sim.world.named("worker")[0].launch.environment
    assert (told["CLUSTER_GATEWAY_SCHEDULER_PORT"], told["CLUSTER_GATEWAY_PORT_METRICS"]) == (
        "2",
        "3",
    )

    assert (await sim.report(name))["dashboard_route"] is None
    with pytest.raises(aiohttp.WSServerHandshakeError, match="400"):
        url = f"{sim.url}/api/v2/clusters/{name}/streams/one"
        await sim.session.ws_connect(url, headers=basic("alice"))
