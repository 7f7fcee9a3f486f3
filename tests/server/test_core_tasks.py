"""A fault in one part of the gateway must not stop the others in silence."""

import asyncio
import textwrap

import pytest

from gateway_server import _tasks
from gateway_server._reconciler.cluster_loop import ClusterLoop
from gateway_server._reconciler.dispatcher import Dispatcher
from gateway_server._reconciler.reconciler import Reconciler
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.waiting import eventually


@pytest.fixture(autouse=True)
def quick_restarts(monkeypatch):
    monkeypatch.setattr(_tasks, "_RESTART_AFTER", 0.01)


def fail_once(monkeypatch, cls, name, error):
    """The list that is returned gets an entry when it has."""
    original, failures = getattr(cls, name), []

    def method(*arguments, **keywords):
        if failures:
            return original(*arguments, **keywords)
        failures.append(error)
        raise error

    monkeypatch.setattr(cls, name, method)
    return failures


async def test_a_listener_that_raises_hurts_nobody(sim, caplog):
    registry = sim.registry
    with registry.jobs.listening(lambda _: 1 / 0), registry.clusters.listening(lambda _: 1 / 0):
        await sim.submit("a", workers=1)
        await (await sim.driver("a")).finish()
        assert (await sim.job_ends("a"))["status"] == "done"
    assert "ZeroDivisionError" in caplog.text


async def test_the_writer_recovers_what_it_committed_but_could_not_publish(sim, monkeypatch):
    fail_once(monkeypatch, type(sim.registry.clusters), "publish", RuntimeError())
    assert (await sim.call("POST", "/api/v2/clusters", {})).status == 503
    [cluster] = await eventually(sim.registry.clusters.live)
    await sim.reaches(cluster.name, "running")
    assert sim.registry.clusters.fleet().claims.total("user", "alice").clusters == 1


@pytest.mark.parametrize("error", [RuntimeError(), asyncio.CancelledError()])
@pytest.mark.parametrize(
    ("cls", "name"),
    [
        (Dispatcher, "_pass"),
        (Reconciler, "running"),
        (ClusterLoop, "_pass"),
        (SimulatedBackend, "start_member"),
        (SimulatedBackend, "check_members"),
        (SimulatedBackend, "stop_member"),
    ],
)
async def test_a_core_task_that_fails_goes_on(simulation, monkeypatch, cls, name, error):
    failures = fail_once(monkeypatch, cls, name, error)
    sim = await simulation.start()
    await sim.submit("a", workers=1)
    await (await sim.driver("a")).finish()
    assert (await sim.job_ends("a"))["status"] == "done"
    assert failures


async def test_a_backend_that_answers_nonsense_costs_only_those_checks(sim, monkeypatch, caplog):
    async def nonsense(self, members):
        return {member.name: "running" for member in members}

    name = await sim.running(workers=1)
    with monkeypatch.context() as patch:
        patch.setattr(SimulatedBackend, "check_members", nonsense)
        await eventually(lambda: caplog.text.count("must map names to Observations") > 20)
    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 2})
    await sim.has_workers(name, 2)


def test_one_that_keeps_failing_ends_the_process_and_leaves_the_clusters(launch, tmp_path):
    trigger = tmp_path / "trigger"
    config = f"""
        import asyncio, pathlib
        from gateway_server import _tasks
        from gateway_server._reconciler.dispatcher import Dispatcher

        async def run(self):
            while not pathlib.Path({str(trigger)!r}).exists():
                await asyncio.sleep(0.05)
            raise RuntimeError("Broken for good.")

        Dispatcher.run, _tasks._RESTART_AFTER = run, 0.01
    """
    server = launch(textwrap.dedent(config))
    name = server.client().submit()
    trigger.touch()
    assert server.process.wait(60) == 1
    assert "keeps failing to dispatch jobs: RuntimeError('Broken for good.')" in server.log
    server.log_file.write_text("")  # Any other traceback fails the test.

    trigger.unlink()
    assert [cluster.name for cluster in server.start().client().list_clusters()] == [name]
