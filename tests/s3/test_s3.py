"""Blobs in a real S3 server, which is also stopped and started under the gateway."""

import io
import os

import pytest

from gateway_client import GatewayServerError
from gateway_server._errors import StartupError
from tests.rigs import blobs
from tests.rigs.blobs import JOBS, MIB, content, result_of, run, send
from tests.rigs.s3 import S3Server
from tests.rigs.waiting import eventually, until

DATA = content(3 * MIB + 5)


@pytest.fixture
def s3(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    server = S3Server(tmp_path / "s3").start()
    yield server
    server.stop()


@pytest.fixture
async def sim(s3, simulation, monkeypatch):
    monkeypatch.setattr("gateway_server._app.blobs._COLLECT_EVERY", 0.1)
    simulation.config.BlobStorage.update(s3.settings)
    return await simulation.start()


def is_unavailable(reply):
    return (reply.status, reply.json["code"]) == (503, "storage_unavailable") and (
        "S3" in reply.error and "127.0.0.1" not in reply.error
    )


async def test_files_results_and_logs_are_encrypted_objects_until_they_are_deleted(sim, s3):
    secret = b"a secret" * 200_000
    await sim.submit("a", workers=0, uploaded_files={"f": await blobs.upload(sim, DATA)})
    driver = await sim.driver("a")
    assert await blobs.files_of(driver) == {"work/f": DATA}
    sim.world.processes[f"{driver.run}-driver"].log = secret[:200_000]
    await driver.finish(result=io.BytesIO(secret))
    await sim.job_ends("a")
    await eventually(lambda: len(s3.objects()) == 2 + 1)
    assert not any(b"secret" in path.read_bytes() for path in s3.objects())
    assert not list(sim.directory.glob("state/blobs/*/*"))
    assert (await result_of(sim, "a")).body == secret
    assert (await sim.call("GET", f"{JOBS}/a/logs")).body == secret[:200_000]
    await sim.call("DELETE", f"{JOBS}/a")
    await eventually(lambda: not s3.objects())


async def test_while_it_is_down_users_get_a_503_and_nothing_is_lost(sim, s3):
    other = content(2 * MIB, seed=1)
    await run(sim, "kept", DATA)
    await run(sim, "deleted", content(MIB, seed=2))
    await sim.submit("running", workers=0)
    await (driver := await sim.driver("running")).check_in()
    await blobs.begin(sim, other)
    await send(sim, other, 0, MIB)

    s3.stop()
    assert is_unavailable(await result_of(sim, "kept"))
    assert is_unavailable(await send(sim, other, MIB))
    assert is_unavailable(await blobs.submit_base64(sim, "new", {"f": other}))
    ending = "PUT", "/ending?exit_status=0&format=bytes"
    assert is_unavailable(await driver.call(*ending, io.BytesIO(DATA[1:])))
    assert (await sim.call("DELETE", f"{JOBS}/deleted")).status == 200
    await sim.restart()
    assert (await run(sim, "small", b"42"))["status"] == "done"

    s3.start()
    assert (await result_of(sim, "kept")).body == DATA
    assert (await send(sim, other, MIB)).json["is_complete"]
    await driver.finish(result=io.BytesIO(DATA[1:]))
    await sim.job_ends("running")
    assert (await result_of(sim, "running")).body == DATA[1:]
    await eventually(lambda: len(s3.objects()) == 4 + 4 + 2)


async def test_what_was_stored_before_the_setting_stays_readable(s3, simulation):
    sim = await simulation.start()
    await run(sim, "before", DATA)
    sim.config.BlobStorage.update(s3.settings)
    await sim.restart()
    await run(sim, "after", DATA[1:])
    assert (await result_of(sim, "before")).body == DATA
    assert len(s3.objects()) == 4

    del sim.config["BlobStorage"]
    await sim.restart()
    assert "c.BlobStorage" in (await result_of(sim, "after")).error


async def test_only_this_gateways_strays_are_erased(sim, s3):
    await run(sim, "a", DATA)
    await sim.stop()
    s3.stop()
    own = s3.objects()[0].parents[1]
    stray, foreign = own / ("a" * 32) / "0", own.parent / "another" / ("a" * 32) / "0"
    for path in (stray, foreign):
        path.parent.mkdir(parents=True)
        path.write_bytes(b"x")
    s3.start()
    await sim.start()
    await eventually(lambda: not stray.exists())
    assert foreign.exists()
    assert (await result_of(sim, "a")).body == DATA


@pytest.mark.parametrize("fault", ["secret", "bucket"])
async def test_wrong_settings_give_a_503_and_a_line_in_the_log(s3, simulation, caplog, fault):
    settings = s3.settings
    if fault == "secret":
        settings["s3_options"]["secret_access_key"] = "not-the-secret"
    else:
        settings["s3_url"] = "s3://absent"
    simulation.config.BlobStorage.update(settings)
    sim = await simulation.start()
    assert is_unavailable(await blobs.submit_base64(sim, "a", {"f": DATA}))
    assert "A request to S3 failed" in caplog.text and "the-secret" not in caplog.text


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("s3_url", "https://team", "s3://bucket"),
        ("s3_url", "", "need c.BlobStorage.s3_url"),
        ("s3_client_options", {"alow_http": True}, "alow_http"),
    ],
)
async def test_settings_that_cannot_work_stop_the_start(s3, simulation, name, value, words):
    simulation.config.BlobStorage.update(s3.settings | {name: value})
    with pytest.raises(StartupError, match=words):
        await simulation.start()


def test_a_real_job_waits_out_an_outage_with_its_result(s3, launch, tmp_path):
    config = f"c.BlobStorage.update({s3.settings!r})\nc.ClusterConfig.orphan_timeout = 2"
    gateway, gate = launch(config).client(retry_time=0), tmp_path / "gate"
    script = f'echo ready; until [ -e {gate} ]; do sleep 0.1; done; cp f "$CLUSTER_GATEWAY_RESULT"'
    job = gateway.submit_job(["sh", "-c", script], files={"f": DATA}, n_workers=0)
    until(lambda: "ready" in job.logs(), 120)
    s3.stop()
    gate.touch()
    until(lambda: "Trying on" in job.logs())  # By then, it is well past the orphan timeout.
    with pytest.raises(GatewayServerError, match="S3"):
        gateway.submit_job(["true"], files={"f": DATA[1:]})
    s3.start()
    assert job.result(60) == DATA
    assert len(job.report().attempts) == 1
