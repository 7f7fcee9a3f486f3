"""The real reconciler and registry, on a backend that fails on demand."""

import asyncio
from dataclasses import replace

import pytest

from gateway_server.backends import Observation, PermanentError, Role, State, TemporaryError
from tests.rigs.simulated_backend import Process
from tests.rigs.waiting import eventually


def failing(error, times=10**6, role=None):
    remaining = iter(range(times))

    async def hook(subject):
        member = getattr(subject, "member", subject)
        if role in (None, member.role) and next(remaining, None) is not None:
            raise error

    return hook


async def test_a_row_is_committed_before_its_member_is_launched(sim):
    found = []

    async def look(launch):
        [stored] = await sim.registry.clusters.page("alice", ["pending", "running"])
        found.append(launch.member.name in stored.members)

    sim.world.before_start = look
    await sim.running(workers=2)
    assert found == [True] * 3


@pytest.mark.parametrize("hook", ["before_start", "after_start"])
@pytest.mark.parametrize("role", list(Role))
async def test_a_gateway_that_dies_during_a_start_launches_once(sim, hook, role):
    reached = asyncio.Event()

    async def hang(launch):
        if launch.member.role is role:
            reached.set()
            await asyncio.Event().wait()

    setattr(sim.world, hook, hang)
    name = await sim.create(workers=1)
    await reached.wait()
    await sim.stop()
    setattr(sim.world, hook, None)
    await sim.start()
    await sim.has_workers(name, 1)
    assert sim.world.starts == {f"{name}-scheduler": 1, f"{name}-worker-1": 1}


@pytest.mark.parametrize("hook", ["before_start", "after_start"])
@pytest.mark.parametrize("error", [TemporaryError("Try later."), KeyError("a bug")])
async def test_a_failed_or_lost_reply_is_retried_without_doubling(sim, hook, error):
    setattr(sim.world, hook, failing(error, times=2))
    await sim.running(workers=1)
    assert list(sim.world.starts.values()) == [1, 1]


async def test_a_permanent_error_fails_the_cluster_with_its_words(sim):
    sim.world.before_start = failing(PermanentError("There is no queue 'x'.", "bad_queue"))
    reason = (await sim.reaches(await sim.create(), "failed")).stop_reason
    assert reason.code == "bad_queue"
    assert reason.message == "The scheduler could not be started: There is no queue 'x'."


async def test_a_permanent_error_of_a_worker_leaves_the_cluster_running(sim):
    sim.world.before_start = failing(PermanentError("Over quota."), times=1, role=Role.WORKER)
    name = await sim.running(workers=1)
    assert "backend_error" in await sim.event_codes(name)


async def test_a_start_timeout_says_what_the_scheduler_waited_for(simulation):
    simulation.config.Backend.cluster_start_timeout = 3
    simulation.world.first_seen[Role.SCHEDULER] = Observation(State.PENDING, "No node is free.")
    sim = await simulation.start()
    reason = (await sim.reaches(await sim.create(), "failed")).stop_reason
    assert reason.message == "The scheduler did not start within 3 seconds. No node is free."
    assert not sim.world.processes


async def test_a_backend_that_cannot_be_asked_changes_nothing(simulation):

    sim = await simulation.start()
    name = await sim.running(workers=2)
    before = sim.registry.clusters.get_live(name).members
    sim.world.is_down = True
    await sim.some_checks_pass()
    await sim.restart()
    await sim.some_checks_pass()
    assert sim.registry.clusters.get_live(name).members == before
    assert (await sim.call("GET", f"/api/v2/clusters/{name}/logs")).status == 503


async def test_a_cluster_is_stopping_until_its_members_are_seen_to_be_gone(sim):
    name = await sim.running(workers=1)
    sim.world.before_stop = failing(TemporaryError("Busy."))
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    await sim.some_checks_pass()
    assert (await sim.report(name))["status"] == "stopping"
    sim.world.before_stop = None
    await sim.restart()
    await sim.reaches(name, "stopped")
    assert not sim.world.processes


async def test_a_stop_during_a_start_leaks_nothing(sim):
    reached, release = asyncio.Event(), asyncio.Event()

    async def pause(launch):
        reached.set()
        await release.wait()

    sim.world.before_start = pause
    name = await sim.create()
    await reached.wait()
    await sim.call("DELETE", f"/api/v2/clusters/{name}")
    release.set()
    await sim.reaches(name, "stopped")
    assert sim.world.starts and not sim.world.processes


async def test_a_lost_worker_is_replaced_under_a_new_name_and_its_reason_kept(sim):
    name = await sim.running(workers=1)
    killed = Observation(State.EXITED, "The node killed it.", "out_of_memory", -9)
    await sim.world.show(f"{name}-worker-1", killed)
    await eventually(lambda: sim.world.named("worker-2"))
    await sim.has_workers(name, 1)
    members = (await sim.call("GET", f"/api/v2/clusters/{name}/members")).json["items"]
    assert (
        members[1]["reason"]["message"]
        == "Worker-1 ran out of its 2 GiB of memory. The node killed it. "
        "Create the cluster with a larger worker_memory, or use smaller chunks."
    )


async def test_a_scheduler_that_died_while_the_gateway_was_away(sim):
    name = await sim.running(workers=1)
    await sim.stop()
    await sim.world.show(f"{name}-scheduler", Observation(State.EXITED, exit_status=7))
    await sim.start()
    await sim.reaches(name, "failed")
    reason = (await sim.report(name))["reason"]
    assert (reason["exit_status"], reason["log_tail"]) == (7, f"{name}-scheduler starts\n")
    assert not sim.world.processes


async def test_a_scheduler_that_stays_silent_fails_its_cluster(simulation):
    simulation.config.Backend.cluster_heartbeat_timeout = 0.3
    sim = await simulation.start()
    name = await sim.running()
    sim.world.scheduler(name).is_silent = True
    assert (await sim.reaches(name, "failed")).stop_reason.code == "scheduler_unresponsive"


async def test_checks_are_batched(sim):
    await sim.running(workers=5)
    await sim.running(workers=5)
    await eventually(lambda: any(len(batch) == 10 for batch in sim.world.checks))


async def test_strays_are_swept_and_nothing_else_is_touched(simulation):
    simulation.config.Backend.stray_grace_period = 0.1
    sim = await simulation.start()
    await sim.running(workers=1)
    [worker] = sim.world.named("worker")
    for name, label in [("stray", worker.label), ("foreign", "another-gateway")]:
        launch = replace(worker.launch, member=replace(worker.launch.member, name=name))
        sim.world.processes[name] = Process(launch, label)
    await eventually(lambda: "stray" not in sim.world.processes)
    await sim.some_checks_pass()
    assert len(sim.world.processes) == 3 and "foreign" in sim.world.processes


async def test_a_lease_that_is_not_renewed_stops_the_cluster(simulation):
    simulation.config.DaskGateway.lease_timeout = 0.5
    sim = await simulation.start()
    free, leased = await sim.running(), await sim.create(lease=True)
    assert (await sim.reaches(leased, "stopped")).stop_reason.code == "lease_expired"
    assert (await sim.report(free))["status"] == "running"


async def test_a_maximum_lifetime(simulation):
    simulation.config.ClusterConfig.max_lifetime = "0.5 s"
    sim = await simulation.start()
    assert (await sim.reaches(await sim.create(), "stopped")).stop_reason.code == "max_lifetime"


async def test_a_backends_words_are_stored_whatever_is_in_them(sim):
    name = await sim.running()
    await sim.world.show(f"{name}-scheduler", Observation(State.EXITED, "a\0b\ud800" + "c" * 10**6))
    message = (await sim.reaches(name, "failed")).stop_reason.message
    assert "ab?c" in message and len(message) <= 4000
