"""Groups of workers on other backends than their scheduler's, and overflow among them."""

import pytest

from gateway_server.backends import Observation, Role, State
from gateway_server.options import Float, Integer, Options
from tests.rigs.several_backends import Troubled, configure, processes_on
from tests.rigs.simulation import ADMIN
from tests.rigs.waiting import eventually

BURST = {"backend": ["onprem", "cloud"]}


class FirstRelease(Troubled):
    hosts_guest_workers = False


@pytest.fixture
async def sim(simulation):
    def large(chosen):
        return {"worker_cores": chosen.worker_cores, "worker_gpus": chosen.cards}

    configure(
        simulation,
        home={"network": " Campus "},
        onprem={"network": "campus"},
        cloud={"worker_memory": "8 GiB"},
        hpc={
            "cluster_options": Options(
                Float("worker_cores", 8, max=16), Integer("cards", 0), handler=large
            ),
            "cluster_max_workers": 2,
            "max_lifetime": "2 hours",
        },
        private={"allowed_groups": ["research"]},
        old={"backend_class": FirstRelease},
    )
    c = simulation.config
    c.Quotas.backends = {"onprem": {"workers": 2}, "cloud": {"workers": 5}, "home": {"cores": 30}}
    c.Quotas.user_overrides = {"tight": {"workers": 2}}
    return await simulation.start()


async def make_impatient(sim):
    """On a busy machine, this also moves workers away from a backend that has no trouble."""
    sim.config.Backend.overflow_timeout = 0.3
    await sim.restart()


async def create(sim, own, workers, user="alice", **body):
    groups = {"burst": {"options": own, "workers": workers}}
    return await sim.create(user=user, groups=groups, **body)


async def settles(sim, name, **counts):
    """Wait until exactly so many workers serve on each backend, and no others are left."""

    def held():
        workers = sim.registry.clusters.get_live(name).workers()
        return sorted((one.backend, one.is_serving) for one in workers)

    wanted = sorted((backend, True) for backend, count in counts.items() for _ in range(count))
    await eventually(lambda: held() == wanted)


async def scale(sim, name, count):
    return (await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": count})).json


async def messages(sim, name, code):
    events = await sim.registry.clusters.events(name, 0, 1000)
    return [event.message for event in events if event.code == code]


async def test_a_group_passes_its_own_backends_options_handler_and_caps(sim):
    groups = {
        "cpu": {"workers": 3},
        "gpu": {"options": {"backend": "HPC", "cards": 1}, "workers": 3},
    }
    options = {"worker_cores": 4, "worker_memory": "1 GiB"}
    reply = (
        await sim.call("POST", "/api/v2/clusters", {"options": options, "groups": groups})
    ).json
    assert (
        "Using 2 workers instead of 3: a cluster is capped at 2 workers on hpc" in reply["warning"]
    )
    await settles(sim, reply["name"], home=3, hpc=2)
    gpu = (await sim.report(reply["name"]))["groups"][1]
    assert (gpu["cores"], gpu["memory"], gpu["gpus"]) == (4, 2 * 2**30, 1)
    assert gpu["backends"] == [{"backend": "hpc", "target": 2, "running": 2}]
    assert sim.registry.clusters.get_live(reply["name"]).spec.max_lifetime == 7200
    guests = [one.launch.member for one in processes_on(sim, "hpc")]
    assert [(one.is_guest, one.cluster_handle) for one in guests] == [(True, None)] * 2

    await sim.call("DELETE", f"/api/v2/clusters/{reply['name']}")
    await sim.reaches(reply["name"], "stopped")
    assert not sim.world.processes
    usage = (await sim.call("GET", "/api/v2/usage?by=backend")).json["items"]
    assert {row["backend"]: row["gpu_hours"] > 0 for row in usage} == {"home": False, "hpc": True}


@pytest.mark.parametrize(
    ("options", "more", "status", "message"),
    [
        ({"backend": "hpc", "worker_cores": 17}, {}, 422, "For the backend 'hpc'"),
        ({"backend": ["onprem", "hpc"], "card": 1}, {}, 422, "no option 'card'"),
        ({"backend": "private"}, {}, 403, "for these groups only"),
        ({"backend": ["onprem", "old"]}, {}, 422, "'old' runs only the workers of its own"),
        ({"backend": "cloud, cloud"}, {}, 422, "twice"),
        ({"backend": []}, {}, 422, "a name or a list"),
        ({"backend": {"a": 1}}, {}, 422, "a name or a list"),
        ({"backend": [["cloud"]]}, {}, 422, "backend takes one of"),
        ({"backend": "cloud"}, {"engine": "spark"}, 422, "on its own backend only"),
    ],
)
async def test_what_cannot_work_is_refused_at_the_create(sim, options, more, status, message):
    body = {"groups": {"far": {"options": options}}} | more
    reply = await sim.call("POST", "/api/v2/clusters", body)
    assert (reply.status, message in reply.error) == (status, True), reply.error


async def test_a_backend_of_the_first_release_can_hold_the_scheduler_and_never_sees_guests(sim):
    name = await create(sim, {"backend": "old, cloud"}, 1, options={"backend": "old"})
    await settles(sim, name, old=1)
    assert not any(one.launch.member.is_guest for one in processes_on(sim, "old"))


async def test_a_backend_that_cannot_be_asked_is_left_out_of_a_list_but_fails_alone(sim):
    sim.world.troubles["onprem"] = "unasked"
    body = {"groups": {"burst": {"options": BURST, "workers": 1}}}
    created = (await sim.call("POST", "/api/v2/clusters", body)).json
    assert "goes without 'onprem'" in created["warning"]
    assert await messages(sim, created["name"], "backend_left_out") == [created["warning"]]
    await settles(sim, created["name"], cloud=1)
    sim.world.troubles["cloud"] = "unasked"
    assert (await sim.call("POST", "/api/v2/clusters", body)).status == 503


async def test_only_workers_of_another_network_get_the_relay(sim):
    name = await create(sim, BURST, 3)
    await settles(sim, name, onprem=2, cloud=1)
    for backend, network in (("onprem", None), ("cloud", "cloud")):
        manifest = processes_on(sim, backend)[0].manifest
        assert manifest["defaults"].get("CLUSTER_GATEWAY_NETWORK") == network
    assert sim.world.scheduler(name).orders["spans_networks"]
    alone = await create(sim, {"backend": "onprem"}, 0)
    await sim.reaches(alone, "running")
    await eventually(lambda: sim.world.scheduler(alone).is_connected)
    assert not sim.world.scheduler(alone).orders["spans_networks"]


async def test_a_list_fills_in_order_and_shrinks_from_the_last(sim):
    name = await create(sim, BURST, 4)
    await settles(sim, name, onprem=2, cloud=2)
    [group] = (await sim.report(name))["groups"]
    assert (group["name"], group["target"], group["running"]) == ("burst", 4, 4)
    members = (await sim.call("GET", f"/api/v2/clusters/{name}/members")).json["items"]
    assert {member["group"] for member in members} == {None, "burst"}
    orders = sim.world.scheduler(name).orders["groups"]["burst"]
    assert orders["overflow"] == [[one.launch.member.name for one in processes_on(sim, "cloud")]]

    await sim.restart()
    warning = (await scale(sim, name, 9))["warning"]
    assert "Using 7 workers" in warning and "onprem has room" in warning and "cloud has" in warning
    await settles(sim, name, onprem=2, cloud=5)
    await scale(sim, name, 3)
    await settles(sim, name, onprem=2, cloud=1)
    await scale(sim, name, 1)
    await settles(sim, name, onprem=1)
    other = await create(sim, BURST, 2, user="bob")
    await settles(sim, other, onprem=1, cloud=1)


async def test_an_adaptive_group_overflows_and_comes_back(sim):
    sim.config.ClusterConfig.adaptive_period = 0.05
    await sim.restart()
    name = await create(sim, BURST, 0)
    await sim.reaches(name, "running")
    await sim.call("POST", f"/api/v2/clusters/{name}/adapt", {"maximum": 4})
    sim.world.scheduler(name).report["demand"] = {"burst": 9}
    await settles(sim, name, onprem=2, cloud=2)
    sim.world.scheduler(name).report["demand"] = {"burst": 1}
    await settles(sim, name, onprem=1)


@pytest.mark.parametrize(
    ("trouble", "why"),
    [
        ("queueing", "has not started a worker within 0.3 seconds. The queue is long."),
        ("failing", "The image is missing."),
        ("down", "No route to it."),
    ],
)
async def test_workers_move_on_from_a_backend_in_trouble_even_at_a_full_quota(sim, trouble, why):
    await make_impatient(sim)
    sim.world.troubles["onprem"] = trouble
    name = await create(sim, BURST, 2, user="tight")
    await eventually(lambda: len(processes_on(sim, "cloud")) == 2)
    del sim.world.troubles["onprem"]
    await settles(sim, name, cloud=2)
    assert not processes_on(sim, "onprem")
    said = (await messages(sim, name, "overflow"))[0]
    assert said.startswith("Asking cloud for") and why in said
    [group] = (await sim.call("GET", f"/api/v2/clusters/{name}", user="tight")).json["groups"]
    assert (group["problem"], group["failing"]) == (None, False)


async def test_workers_keep_their_place_in_the_queue_while_no_other_backend_has_room(sim):
    await make_impatient(sim)
    rival = await create(sim, {"backend": "cloud"}, 5, user="bob")
    sim.world.troubles["onprem"] = "queueing"
    name = await create(sim, BURST, 2)
    queued = await eventually(lambda: len(found := processes_on(sim, "onprem")) == 2 and found)
    for _ in range(5):
        await sim.some_checks_pass()
    assert processes_on(sim, "onprem") == queued
    await sim.call("DELETE", f"/api/v2/clusters/{rival}", user="bob")
    await settles(sim, name, cloud=2)


async def test_when_all_backends_fail_the_group_says_so(sim):
    sim.world.troubles |= {"onprem": "failing", "cloud": "failing"}
    name = await create(sim, BURST, 1)

    async def failing():
        [group] = (await sim.report(name))["groups"]
        return group["failing"] and group

    assert "The image is missing" in (await eventually(failing))["problem"]["message"]
    sim.world.troubles.clear()
    await scale(sim, name, 1)
    await sim.has_workers(name, 1)


async def test_a_backend_that_goes_away_costs_only_its_own_workers(sim):
    name = await create(sim, BURST, 3)
    await settles(sim, name, onprem=2, cloud=1)
    await make_impatient(sim)
    await eventually(lambda: sim.registry.clusters.get_live(name).agent_link)
    [survivor] = processes_on(sim, "cloud")
    sim.world.troubles["onprem"] = "down"
    await sim.some_checks_pass()
    assert not await messages(sim, name, "backend_lost"), "They are still connected."
    for process in processes_on(sim, "onprem"):
        process.seen = Observation(State.RUNNING)  # It runs on, out of its scheduler's reach.
    await eventually(lambda: len(processes_on(sim, "cloud")) == 3)
    lost = await messages(sim, name, "backend_lost")
    assert len(lost) == 2 and "its backend onprem does not answer. No route to it." in lost[0]
    assert survivor in processes_on(sim, "cloud")
    sim.world.troubles.clear()
    await settles(sim, name, cloud=3)
    assert not processes_on(sim, "onprem")


async def test_a_drain_is_passed_over_and_with_stop_takes_only_the_guests(sim):
    name = await create(sim, BURST, 1)
    await settles(sim, name, onprem=1)
    await sim.call("PUT", "/api/v2/backends/onprem/drain", {"reason": "Disks."}, user=ADMIN)
    await scale(sim, name, 2)
    await settles(sim, name, onprem=1, cloud=1)
    alone = {"groups": {"only": {"options": {"backend": "onprem"}, "workers": 1}}}
    assert "being drained" in (await sim.call("POST", "/api/v2/clusters", alone)).json["warning"]
    body = {"reason": "Now.", "stop": True}
    assert (await sim.call("PUT", "/api/v2/backends/onprem/drain", body, user=ADMIN)).status == 200
    await settles(sim, name, cloud=2)


async def test_a_job_waits_for_room_on_its_groups_backends(sim):
    def body(workers):
        return {"groups": {"burst": {"options": BURST, "workers": workers}}}

    never = await sim.call("POST", "/api/v2/jobs", {"command": ["true"], **body(8)})
    assert never.status == 409 and "needs 8 workers there" in never.error
    rival = await create(sim, {"backend": "cloud"}, 5, user="bob")
    await sim.submit("etl", **body(3))
    assert (await sim.job("etl", lambda job: job["waiting"]))["cluster"] is None
    await sim.call("DELETE", f"/api/v2/clusters/{rival}", user="bob")
    await settles(
        sim, (await sim.job("etl", lambda job: job["cluster"]))["cluster"], onprem=2, cloud=1
    )


async def test_a_jobs_driver_takes_its_room_before_the_workers_are_shared_out(sim):
    sim.config.Quotas.backends = {"home": {"cores": 4}}
    await sim.restart()
    await sim.submit("etl", groups={"burst": {"options": {"backend": "home, cloud"}, "workers": 4}})
    await settles(
        sim, (await sim.job("etl", lambda job: job["cluster"]))["cluster"], home=2, cloud=2
    )


async def test_a_job_whose_groups_share_a_cap_gets_all_or_is_refused(sim):
    sim.config.DaskGateway.backends["cloud"]["cluster_max_workers"] = 3
    await sim.restart()
    groups = {
        "both": {"options": {"backend": "hpc, cloud"}, "workers": 4},
        "one": {"options": {"backend": "cloud"}, "workers": 2},
    }
    reply = await sim.call("POST", "/api/v2/jobs", {"command": ["true"], "groups": groups})
    assert "room for 3 workers, not 4" in reply.error


async def test_a_drain_with_stop_moves_the_workers_even_at_a_full_quota(sim):
    name = await create(sim, BURST, 2, user="tight")
    alone = await create(sim, {"backend": "private"}, 1, user="rita")
    await settles(sim, name, onprem=2)
    await settles(sim, alone, private=1)
    for backend in ("onprem", "private"):
        await sim.call("PUT", f"/api/v2/backends/{backend}/drain", {"stop": True}, user=ADMIN)
    await settles(sim, name, cloud=2)
    await settles(sim, alone)


async def test_workers_turn_back_from_a_last_backend_that_fails(sim):
    await make_impatient(sim)
    sim.world.troubles |= {"onprem": "queueing", "cloud": "failing"}
    name = await create(sim, BURST, 1)
    await eventually(lambda: messages(sim, name, "overflow"))
    del sim.world.troubles["onprem"]

    async def has_turned_back():
        return any("Asking onprem" in text for text in await messages(sim, name, "overflow"))

    await eventually(has_turned_back)
    await eventually(lambda: processes_on(sim, "onprem"))


async def test_shrinking_cancels_starts_before_it_takes_workers_that_run_on_a_later_backend(sim):
    sim.world.troubles["onprem"] = "failing"
    name = await create(sim, BURST, 2)
    await settles(sim, name, cloud=2)
    running = processes_on(sim, "cloud")
    sim.world.troubles.clear()
    sim.world.first_seen[Role.WORKER] = Observation(State.RUNNING)  # It runs, but does not join.
    await scale(sim, name, 4)
    await eventually(lambda: len(processes_on(sim, "onprem")) == 2)
    await scale(sim, name, 2)
    await settles(sim, name, cloud=2)
    assert processes_on(sim, "cloud") == running
