"""What is kept of a job, and what it counts toward."""

from dataclasses import replace

import pytest

from gateway_server._errors import Unavailable
from gateway_server._reconciler import log_saver
from gateway_server._registry.saved_logs import SavedLogs
from gateway_server.backends import TemporaryError
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.waiting import eventually

JOBS = "/api/v2/jobs"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    def short(pauses):
        return [0.01] * len(pauses)

    monkeypatch.setattr(log_saver, "_SAVE_PAUSES", short(log_saver._SAVE_PAUSES))
    for role, effort in log_saver._EFFORTS.items():
        reads, saves = short(effort.read_pauses), short(effort.save_pauses)
        quick = replace(effort, read_pauses=reads, save_pauses=saves)
        monkeypatch.setitem(log_saver._EFFORTS, role, quick)


async def run(sim, id, *, output=b"", result=None, user="alice"):
    await sim.submit(id, user=user, workers=0, retries=2)
    driver = await sim.driver(id, user=user)
    sim.world.processes[f"{driver.run}-driver"].log = output
    await driver.finish(result=result)
    return await sim.job_ends(id, user=user)


async def log_of(sim, id):
    return (await sim.call("GET", f"{JOBS}/{id}/logs")).body


async def test_saved_logs_count_and_the_last_is_cut_to_fit(simulation):
    simulation.config.DaskGateway.max_job_storage = "100 KiB"
    sim = await simulation.start()
    output = b"line\n" * 16_000 + b"the end\n"
    for id in "ab":
        await run(sim, id, output=output)
    assert await log_of(sim, "a") == output
    cut = await log_of(sim, "b")
    assert cut.startswith(b"[cluster-gateway: earlier output was cut, since your jobs' storage")
    assert cut.endswith(b"the end\n")
    assert 10_000 < len(cut) <= 100 * 1024 - len(output)

    refused = await sim.call("POST", JOBS, {"command": ["true"]})
    assert "may take 100 KiB" in refused.error
    await run(sim, "a", user="bob", output=output)
    await sim.call("DELETE", f"{JOBS}/a")
    await sim.submit("c")


async def test_a_result_that_does_not_fit_fails_its_job_for_good(simulation):
    simulation.config.DaskGateway.max_job_storage = "100 KiB"
    sim = await simulation.start()
    assert (await run(sim, "a", result=bytes(60_000)))["status"] == "done"
    report = await run(sim, "b", result=bytes(60_000))
    assert (report["reason"]["code"], len(report["attempts"])) == ("storage_full", 1)
    assert "Delete some jobs" in report["reason"]["message"]


def fail(monkeypatch, cls, name, error, times):
    """Only for drivers."""
    original, failures = getattr(cls, name), []

    async def method(self, *arguments):
        if "-driver" in str(arguments[:2]) and len(failures) < times:
            failures.append(error)
            raise error
        return await original(self, *arguments)

    monkeypatch.setattr(cls, name, method)
    return failures


@pytest.mark.parametrize(
    ("cls", "name", "error"),
    [
        (SimulatedBackend, "read_log", TemporaryError("No answer.")),
        (SimulatedBackend, "read_log", OSError("No answer.")),
        (SavedLogs, "add", Unavailable("No answer.")),
    ],
)
async def test_a_log_outlasts_failures_at_its_drivers_stop(sim, monkeypatch, cls, name, error):
    failures = fail(monkeypatch, cls, name, error, times=3)
    await run(sim, "a", output=b"precious\n")
    assert (await log_of(sim, "a"), len(failures)) == (b"precious\n", 3)


async def test_a_log_that_cannot_be_read_says_so_and_holds_up_nothing(sim, monkeypatch):
    fail(monkeypatch, SimulatedBackend, "read_log", TemporaryError("The node is gone."), 1000)
    assert (await run(sim, "a", output=b"precious\n"))["status"] == "done"
    mark = b"[cluster-gateway: this log could not be saved. The node is gone.]\n"
    assert await log_of(sim, "a") == mark
    [attempt] = (await sim.registry.jobs.by_id("alice", "a")).attempts
    assert "log_lost" in await sim.event_codes(attempt.run)


async def test_a_change_of_use_rewrites_no_waiting_job(simulation):
    simulation.config.Quotas.user = {"cores": 10}
    sim = await simulation.start()
    name = await sim.running(workers=5)
    await sim.submit("a", workers=6)
    before = await sim.job("a", lambda report: report["waiting"])
    assert "with 6 cores in use" in before["waiting"]

    await sim.call("POST", f"/api/v2/clusters/{name}/scale", {"count": 7})
    await sim.submit("b", workers=6)
    await sim.job("b", lambda report: report["waiting"])  # So the dispatcher has been round.
    after = await sim.job("a")
    assert "with 8 cores in use" in after["waiting"]
    assert after["revision"] == before["revision"]


async def test_the_arguments_of_jobs_that_have_ended_count(simulation):
    simulation.config.DaskGateway.max_job_storage = "100 KiB"
    sim = await simulation.start()
    await sim.submit("a", arguments=["x" * 60_000])
    await sim.call("POST", f"{JOBS}/a/stop")
    await sim.job_ends("a")
    refused = await sim.call("POST", JOBS, {"command": ["true"], "arguments": ["x" * 60_000]})
    assert "may take 100 KiB" in refused.error


async def test_a_drivers_log_outlasts_an_outage_with_a_restart_in_it(sim, monkeypatch):
    patient = replace(log_saver._EFFORTS["driver"], save_pauses=[0.01, 600])
    monkeypatch.setitem(log_saver._EFFORTS, "driver", patient)
    await sim.submit("a", workers=0)
    driver = await sim.driver("a")
    with monkeypatch.context() as patch:
        failures = fail(patch, SavedLogs, "add", Unavailable("It is away."), times=1000)
        await driver.finish()
        await eventually(lambda: len(failures) >= 2)
        await sim.stop()
    await (await sim.start()).job_ends("a")
    assert (await log_of(sim, "a")).endswith(b"-driver starts\n")
