import asyncio

import pytest

from gateway_client import GatewayAuthError, GatewayWarning, QuotaError
from gateway_server.backends import Observation, State
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually


@pytest.fixture
def start(simulation):
    """Members have 1 core and 2 GiB."""

    async def start(**quotas):
        simulation.config.Quotas.update(quotas)
        simulation.config.ClusterConfig.adaptive_period = 0.05
        del simulation.config.DaskGateway["backend_class"]
        simulation.config.DaskGateway.backends = {
            "main": SimulatedBackend,
            "gpu": {"backend_class": SimulatedBackend, "worker_gpus": 1},
            "lab": {"backend_class": SimulatedBackend, "allowed_groups": ["research"]},
        }
        return await simulation.start()

    return start


async def ask(sim, workers=0, user="alice", **options):
    body = {"workers": workers, "options": options}
    return (await sim.call("POST", "/api/v2/clusters", body, user=user)).json


def target(report):
    return report["groups"][0]["target"]


async def test_a_refusal_names_the_limit_and_the_use_to_both_clients(start):
    sim = await start(user={"clusters": 2, "memory": "5 GiB"})
    await sim.create()
    await sim.create(options={"backend": "gpu"})
    with pytest.raises(
        QuotaError, match=r"quota of alice is 2 clusters, with 2 clusters in use\.$"
    ):
        await sim.client().submit()
    assert "2 clusters" in (await sim.call("POST", "/api/v1/clusters/", {})).error
    assert "name" in await ask(sim, 1, "bob")
    assert (await ask(sim, 0, "bob"))["error"] == (
        "The quota of bob is 5 GiB of memory, with 4 GiB of memory in use. "
        "Its scheduler needs 2 GiB of memory."
    )


async def test_a_clamp_counts_all_backends_and_names_the_tightest(start):
    sim = await start(user={"Cores ": "8", "gpus": 2})
    gpu = await ask(sim, 5, backend="gpu")
    assert gpu["warning"] == (
        "Using 2 workers instead of 5. The quota of alice is 2 GPUs, with 0 GPUs in use."
    )
    name = await sim.create()
    with pytest.warns(
        GatewayWarning, match="4 workers instead of 9.* 8 cores, with 4 cores in use"
    ):
        await sim.client().scale_cluster(name, 9)
    [own] = await sim.client().quotas()
    assert own.used == {"clusters": 2, "workers": 6, "cores": 8, "memory": 2**34, "gpus": 2}


async def test_tenths_of_a_core_add_up(start):
    sim = await start(user={"cores": 1.3})
    assert target(await ask(sim, 9, worker_cores=0.1)) == 3


async def test_overrides_pools_and_capacities(start):
    sim = await start(
        user={"workers": 1},
        group_overrides={"research": {"workers": 4}},
        user_overrides={"ravi": {"workers": None}, "bob": {"workers": 9}},
        group_pools={"research": {"workers": 10}},
        backends={"main": {"workers": 13}},
    )
    got = {user: await ask(sim, 20, user) for user in ("alice", "rita", "ravi", "bob")}
    assert [target(report) for report in got.values()] == [1, 4, 6, 2]
    assert "group research shares a quota of 10 workers, with 4 workers" in got["ravi"]["warning"]
    assert "backend main has room for 13 workers, with 11 workers" in got["bob"]["warning"]


async def test_quotas_hold_under_simultaneous_requests(start):
    sim = await start(user={"clusters": 3}, group_pools={"research": {"cores": 20}})
    replies = await asyncio.gather(*(ask(sim, 0, user) for user in ["rita", "ravi"] * 15))
    made = [reply for reply in replies if "name" in reply]
    assert len(made) == 6
    scaled = await asyncio.gather(
        *(
            sim.call("POST", f"/api/v2/clusters/{r['name']}/scale", {"count": 5}, user=r["owner"])
            for r in made
        )
    )
    assert sum(target(reply.json) for reply in scaled) == 14


async def test_twins_share_the_one_cluster_that_fits(start):
    sim = await start(user={"clusters": 1})
    twins = (sim.call("POST", "/api/v2/clusters", {"alias": "etl"}) for _ in range(10))
    assert len({reply.json["name"] for reply in await asyncio.gather(*twins)}) == 1


async def test_a_stopping_cluster_counts_and_the_next_create_waits_for_it(start):
    sim = await start(user={"clusters": 1})
    name, may_stop = await sim.running(workers=1), asyncio.Event()
    sim.world.before_stop = lambda _: may_stop.wait()
    await sim.client().stop_cluster(name)
    creating = asyncio.create_task(ask(sim))
    await sim.some_checks_pass()
    assert not creating.done()
    may_stop.set()
    assert (await creating)["status"] == "pending"


async def test_adaptive_growth_stops_at_the_quota_and_goes_on_when_there_is_room(start):
    sim = await start(user={"workers": 5})
    other, name = await sim.running(workers=3), await sim.running()
    await sim.client().adapt_cluster(name, 0, 50)
    sim.world.scheduler(name).report["demand"] = {"default": 40}
    await sim.has_workers(name, 2)
    await sim.some_checks_pass()
    assert "5 workers, with 5 workers in use" in (await sim.report(name))["groups"][0]["limited"]
    await sim.client().stop_cluster(other)
    await sim.has_workers(name, 5)
    assert (await sim.event_codes(name)).count("limited") == 1


async def test_a_replacement_waits_until_the_worker_before_it_is_gone(start):
    sim = await start(user={"workers": 2})
    name, may_stop = await sim.running(workers=2), asyncio.Event()
    sim.world.before_stop = lambda _: may_stop.wait()
    await sim.world.show(f"{name}-worker-1", Observation(State.EXITED, exit_status=1))
    await eventually(lambda: sim.registry.clusters.get_live(name).workers()[0].is_finishing)
    await sim.some_checks_pass()
    assert len(sim.world.named("worker")) == 2
    may_stop.set()
    await sim.has_workers(name, 2)


async def test_a_lowered_quota_takes_nothing_away(start):
    sim = await start()
    name = await sim.running(workers=4)
    sim.config.Quotas.user = {"workers": 1}
    await sim.restart()
    for count, allowed in ((9, 4), (3, 3)):
        reply = await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": count})
        assert target(reply.json) == allowed
    await sim.has_workers(name, 3)


async def test_a_backend_for_a_group_is_hidden_from_others(start):
    sim = await start()
    for user, names in (("alice", ["main", "gpu"]), ("rita", ["main", "gpu", "lab"])):
        fields = (await sim.call("GET", "/api/v1/options", user=user)).json["cluster_options"]
        assert fields[0]["spec"]["options"] == names
    with pytest.raises(GatewayAuthError, match="'lab' is for these groups only: 'research'"):
        await sim.client().submit(backend="LAB")
    assert (await ask(sim, 0, "rita", backend="lab"))["backend"] == "lab"


async def test_a_drained_backend_keeps_its_clusters_but_takes_no_more(start):
    sim, drain = await start(), "/api/v2/backends/main/drain"
    name = await sim.running(workers=1)
    await sim.call("PUT", drain, {"reason": "Back on Monday."}, user=ADMIN)
    await sim.restart()
    refusal = "The backend main is being drained. Back on Monday."
    assert (await ask(sim, backend="main"))["error"] == refusal
    assert (await ask(sim))["backend"] == (await sim.client().cluster_options()).backend == "gpu"
    scaled = (await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 3})).json
    assert target(scaled) == 1 and refusal in scaled["warning"]
    await sim.call("PUT", drain, {"reason": "Now.", "stop": True}, user=ADMIN)
    assert (
        "Draining the backend main. Now."
        in (await sim.reaches(name, "stopped")).stop_reason.message
    )
    assert [cluster.backend for cluster in sim.registry.clusters.live()] == ["gpu"]
    await sim.call("DELETE", drain, user=ADMIN)
    assert (await ask(sim))["backend"] == "main"


async def test_a_lowered_scale_is_remembered_but_stays_lowered(start):
    sim = await start(user={"workers": 3})
    other, name = await sim.running(workers=2), await sim.running()

    async def scale(cluster, count):
        await sim.call("POST", f"/api/v2/clusters/{cluster}/scale", {"count": count})

    def wanted():
        group = sim.registry.clusters.get_live(name).groups["default"]
        return group.requested, group.target

    await scale(name, 3)
    await scale(other, 0)
    await sim.has_workers(other, 0)
    await sim.restart()
    await sim.some_checks_pass()
    assert wanted() == (3, 1)
    await scale(name, 1)
    assert wanted() == (1, 1)
    await scale(name, 10**6)
    assert wanted() == (sim.registry.clusters.get_live(name).spec.max_workers, 3)
