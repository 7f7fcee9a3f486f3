import pytest

from gateway_client import GatewayRequestError, GatewayWarning
from gateway_server.options import Integer, Options

GROUPS = {
    "Small": {"n_workers": 2},
    "big": {"worker_cores": 4, "worker_memory": "32 GB", "worker_gpus": 2, "n_workers": 1},
}


async def targets(sim, name):
    return {group.name: group.target for group in (await sim.client().get_cluster(name)).groups}


async def test_groups_have_their_own_shapes_and_counts_in_a_lasting_order(sim):
    gateway = sim.client()
    name = await gateway.submit(worker_groups=GROUPS, environment={"A": "1"}, worker_cores=0.5)
    await sim.has_workers(name, 3)
    shapes = {p.launch.member.group: p for p in sim.world.named("worker")}
    assert [shapes[group].launch.shape.resources.cores for group in ("small", "big")] == [0.5, 4]
    assert "GPU=2.0" in shapes["big"].manifest["arguments"]
    assert shapes["big"].manifest["environment"] == {"A": "1"}

    await sim.restart()
    await gateway.scale_cluster(name, 0, group=" BIG")
    await sim.call("POST", f"/api/v1/clusters/{name}/scale", {"count": 3})
    assert list((await targets(sim, name)).items()) == [("small", 3), ("big", 0)]
    await sim.has_workers(name, 3)


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ({"cores": 9}, 3),
        ({"cores": "8"}, 2),
        ({"memory": "200 GB"}, 7),
        ({"memory": "64gb", "cores": 10}, 3),
        ({"cores": 0}, 0),
    ],
)
async def test_a_group_is_sized_to_the_work(sim, size, count):
    name = await sim.client().submit(worker_groups=GROUPS)
    await sim.client().scale_cluster(name, group="big", **size)
    assert (await targets(sim, name))["big"] == count


async def test_caps_and_quotas_count_all_groups(simulation):
    simulation.config.ClusterConfig.update(cluster_max_cores=12, cluster_max_gpus=4)
    simulation.config.Quotas.user = {"workers": 6}
    sim = await simulation.start()
    gateway = sim.client()
    name = await gateway.submit(worker_groups=GROUPS)
    with pytest.warns(GatewayWarning, match="Using 5 workers instead of 50. The quota"):
        await gateway.scale_cluster(name, 50)
    with pytest.warns(GatewayWarning, match="Using 1 worker instead of 2: .* 12 cores"):
        await gateway.scale_cluster(name, 2, group="big")
    with pytest.raises(GatewayRequestError, match=r"group 'x' fits .* 4 GPUs"):
        await gateway.submit(worker_groups={"w": {}, "x": {"worker_gpus": 5}})


async def test_each_group_passes_the_admins_options_and_handler(simulation):
    def settings(chosen, user):
        if chosen.gpus and "research" not in user.groups:
            raise ValueError("GPUs are for research.")
        return {"worker_gpus": chosen.gpus} | ({"cluster_max_workers": 2} if chosen.gpus else {})

    simulation.config.Backend.cluster_options = Options(Integer("gpus", 0), handler=settings)
    sim, groups = await simulation.start(), {"a": {}, "b": {"gpus": 1}}
    with pytest.raises(GatewayRequestError, match="In the group 'b': GPUs are for research"):
        await sim.client().submit(worker_groups=groups)
    rita = sim.client("rita")
    assert (await rita.get_cluster(await rita.submit(worker_groups=groups))).groups[0].limit == 2


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"worker_groups": {"a b": {}}}, "A group's name starts with a letter"),
        ({"worker_groups": {"a": {}, "A": {}}}, "different names"),
        ({"worker_groups": {f"g{n}": {} for n in range(11)}}, "up to 10 groups"),
        ({"worker_groups": {"a": {}}, "n_workers": 1}, "number of workers in each group"),
        ({"worker_groups": {"a": {"worker_core": 1}}}, "group 'a': .*Did you mean 'worker_cores'"),
        ({"worker_groups": {"a": {"worker_resources": {"x": "many"}}}}, "takes numbers"),
        ({"worker_groups": ["a"]}, "options by name"),
    ],
)
async def test_a_bad_create_is_explained(sim, asked, message):
    with pytest.raises(GatewayRequestError, match=message):
        await sim.client().submit(**asked)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"n": 1, "group": "gpu"}, "no group 'gpu', only 'default'"),
        ({"n": 1, "cores": 2}, "count, or else cores or memory"),
        ({}, "count, or else cores or memory"),
        ({"memory": 200}, "Give a unit"),
        ({"cores": "lots"}, "cores takes a number"),
    ],
)
async def test_a_bad_scale_is_explained(sim, asked, message):
    with pytest.raises(GatewayRequestError, match=message):
        await sim.client().scale_cluster(await sim.create(), **asked)
