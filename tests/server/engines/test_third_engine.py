"""What the gateway does with an engine that it knows only from its configuration."""

import json

import pytest

from gateway_server._config import build_site
from gateway_server._errors import StartupError
from gateway_server._registry.replicas import Replicas
from tests.rigs.shout.server import ShoutEngine
from tests.rigs.waiting import eventually

OFFER = {"engine_class": "tests.rigs.shout.server:ShoutEngine"}
SHOUT = {"engine": "shout"}


class Namesake(ShoutEngine):
    pass


class WithoutAgent(ShoutEngine):
    agent_package = "tests.rigs.shout.nothing"


@pytest.fixture
async def sim(simulation):
    simulation.config.Backend.engines = {"dask": {}, "shout": OFFER | {"worker_cores": 2}}
    simulation.config.ShoutEngine.mark = "?"
    return await simulation.start()


async def test_its_members_get_the_admins_settings_and_the_users_arguments(sim):
    name = await sim.running(engine=" Shout", engine_arguments={"times": 3})
    await sim.restart()
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 1})
    await sim.has_workers(name, 1)
    (worker,) = sim.world.named("worker")
    assert json.loads(worker.launch.shape.files["shout.json"]) == {"ending": "???"}
    assert worker.launch.shape.resources.cores == 2
    assert "DASK" not in json.dumps(worker.manifest)


async def test_it_is_listed_but_is_not_shown_to_dask_gateways_client(sim):
    engines = (await sim.call("GET", "/api/v2/engines")).json["items"]
    assert {one["name"]: (one["backends"], one["several_groups"]) for one in engines} == {
        "dask": (["simulated"], True),
        "spark": ([], False),
        "shout": (["simulated"], False),
    }
    name, dask = await sim.running(**SHOUT), await sim.running()
    assert list((await sim.call("GET", "/api/v1/clusters/")).json) == [dask]
    reply = await sim.call("GET", f"/api/v1/clusters/{name}?wait=true")
    assert reply.status == 409 and "runs shout, not Dask" in reply.error


async def test_bad_requests_are_explained(sim):
    job = {"command": ["true"]}
    for route, body, words in [
        ("clusters", SHOUT | {"engine_arguments": {"times": 4}}, "times takes 1, 2 or 3."),
        ("clusters", SHOUT | {"engine_arguments": {"time": 1}}, "Did you mean 'times'"),
        ("clusters", {"engine_arguments": {"times": 1}}, "whose engine is shout"),
        ("clusters", {"engine_arguments": {"other": 1}}, "Dask has no argument 'other'"),
        ("clusters", SHOUT | {"spark_conf": {"spark.a": 1}}, "whose engine is spark"),
        ("clusters", SHOUT | {"groups": {"a": {}, "b": {}}}, "A Shout cluster has one group"),
        ("clusters", {"engine": "spark"}, "engine takes one of"),
        ("jobs", job | SHOUT | {"main_class": "A"}, "main_class is for Spark"),
        ("jobs", job | {"engine": "dask", "engine_arguments": {"volume": 1}}, "is for Shout"),
        ("jobs", job | {"engine_arguments": {"volume": 11}}, "volume takes 1, 2 or 3."),
        ("jobs", SHOUT | {"script": "s3a://b/a.py"}, "not among the job's files"),
    ]:
        reply = await sim.call("POST", f"/api/v2/{route}", body)
        assert reply.status == 422 and words in reply.error, reply.body


async def test_sparks_arguments_are_checked_however_they_are_given(simulation):
    sim = await simulation.start()
    for arguments in ({"spark_conf": 5}, {"jars": "a.jar"}, {"jars": [1]}, {"main_class": []}):
        body = {"command": ["true"], "engine_arguments": arguments}
        reply = await sim.call("POST", "/api/v2/jobs", body)
        assert reply.status == 422 and reply.error.startswith(f"{next(iter(arguments))} takes")


async def test_its_argument_chooses_it_for_a_job_and_reaches_the_driver(sim):
    assert (await sim.submit("a", engine_arguments={"volume": "2"}))["engine"] == "shout"
    await sim.restart()
    driver = await sim.driver("a")
    assert (await driver.check_in())["engine_arguments"] == {"volume": 2}
    reply = await driver.call("PUT", "/ending?problem=executors_failed")
    assert reply.status == 422 and "has no problem" in reply.error


async def test_it_waits_until_no_older_replica_is_left(sim, monkeypatch):
    monkeypatch.setattr(Replicas, "has_older", True)
    reply = await sim.call("POST", "/api/v2/clusters", SHOUT)
    assert (reply.status, reply.json["code"]) == (409, "older_replica")
    await sim.create()


async def test_its_cluster_outlasts_its_removal_from_the_configuration(sim):
    name, configured = await sim.running(workers=1, **SHOUT), sim.config.Backend.engines
    del sim.config.Backend["engines"], sim.config["ShoutEngine"]
    await sim.restart()
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 2})

    def excuses():
        return [str(worker.waiting) for worker in sim.registry.clusters.get_live(name).workers()]

    await eventually(lambda: any("engine shout is no longer" in one for one in excuses()))
    assert (await sim.report(name))["status"] == "running"
    sim.config.Backend.engines = configured
    await sim.restart()
    await sim.has_workers(name, 2)


@pytest.mark.parametrize(
    ("engines", "words"),
    [
        ({"sprak": {}}, "Cannot load the engine 'sprak'. Did you mean 'spark'"),
        ({"whisper": OFFER}, "ShoutEngine is the engine 'shout', not 'whisper'"),
        ({"shout": {"engine_class": dict}}, "is not a subclass of Engine"),
        ({"shout": {"engine_class": WithoutAgent}}, "Cannot load the agent of the engine 'shout'"),
        ({"shout": OFFER | {"worker_core": 1}}, "has no setting 'worker_core'"),
    ],
)
async def test_mistakes_in_the_configuration_stop_the_start(simulation, engines, words):
    simulation.config.Backend.engines = engines
    with pytest.raises(StartupError, match=words):
        build_site(simulation.config)


async def test_an_engine_has_one_class_on_all_backends(simulation):
    c = simulation.config
    backend = {"backend_class": c.DaskGateway.pop("backend_class")}
    c.DaskGateway.backends = {
        "a": backend | {"engines": {"shout": {}}},
        "b": backend | {"engines": {"shout": OFFER}},
    }
    assert type(build_site(c.copy()).engines["shout"]) is ShoutEngine
    c.DaskGateway.backends["a"]["engines"]["shout"]["engine_class"] = Namesake
    with pytest.raises(StartupError, match="different classes"):
        build_site(c)
