"""Slurm over SSH to a real sshd, which the tests cut off at the worst moments."""

import asyncio
import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from traitlets.config import Config

from gateway_backends._ssh import connection
from gateway_backends.jobqueue import SlurmBackend, _owner_commands
from gateway_server.backends import Launch, PermanentError, Role, State, TemporaryError
from gateway_server.backends.conformance import _Bench
from gateway_server.models import User
from tests.rigs.accounts import home, run, shared_directory
from tests.rigs.gateway_process import BIN, GatewayProcess
from tests.rigs.site import GATEWAY_IP, slurm
from tests.rigs.site.login_node import LoginNode, away_from_the_site
from tests.rigs.waiting import eventually, free_port, until

ALICE = "gw-alice"
_GATE = """
if [ -e "$0/closed" ]; then touch "$0/reached"; while [ -e "$0/closed" ]; do sleep 0.02; done; fi
exec "$@"
"""


class Gate:
    """Stands before a program on the login node, and can hold it up."""

    def __init__(self, *command):
        self.directory = Path(tempfile.mkdtemp(dir=shared_directory()))
        self.directory.chmod(0o777)
        self.command = ["sh", "-c", _GATE, str(self.directory), *command]

    @contextlib.asynccontextmanager
    async def holding(self, call):
        """Yield the call's task, once it has got as far as the program."""
        (self.directory / "closed").touch()
        try:
            task = asyncio.create_task(call)
            await eventually((self.directory / "reached").exists)
            yield task
        finally:
            (self.directory / "closed").unlink()
            (self.directory / "reached").unlink(missing_ok=True)


@pytest.fixture
def nodes():
    """Two of one site. Only the first is started."""
    made = [LoginNode(port=free_port()).start(), LoginNode(port=free_port())]
    yield made
    for node in made:
        if node.is_running:
            node.stop()


@pytest.fixture
def node(nodes):
    return nodes[0]


@pytest.fixture
def gates():
    return {
        "submit_command": Gate("sbatch"),
        "cancel_command": Gate("scancel"),
        "status_command": Gate("squeue"),
        "sudo_command": Gate("sudo", "-n", "-H", "-u"),
    }


@pytest.fixture
async def open_bench(node, gates, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_RECONNECT_DELAY", 0.02)
    monkeypatch.setattr(connection, "_LONGEST_DELAY_AFTER_REFUSAL", 0.1)
    config = Config(ClusterConfig={"scheduler_memory": "256 MiB"})
    usual = node.settings() | {name: gate.command for name, gate in gates.items()}
    async with contextlib.AsyncExitStack() as cleanup:

        async def open_bench(**settings):
            backend = SlurmBackend(config=config, status_period=0.05, **usual | settings)
            backend.trial_option = None
            await (bench := _Bench(lambda: backend, ALICE, tmp_path, 60)).open()
            cleanup.push_async_callback(bench.close)
            return bench

        yield open_bench
    await eventually(lambda: not slurm.jobs())


@pytest.fixture
async def bench(open_bench):
    return await open_bench()


async def complaint(bench):
    """Return why the backend takes no request, or None."""
    try:
        await bench.shape(Role.SCHEDULER)
    except TemporaryError as error:
        assert error.code == "host_unreachable"
        return str(error)
    return None


async def complains(bench, words):
    async def says_so():
        return words in (await complaint(bench) or "")

    await eventually(says_so)


async def reconnected(bench):
    async def is_back():
        return await complaint(bench) is None

    await eventually(is_back)


def directories(bench):
    return list(home(ALICE).glob(f".cluster-gateway-jobs/{bench.cluster}*"))


async def test_a_submit_whose_connection_drops_makes_exactly_one_job(bench, node, gates):
    member = await bench.name(Role.SCHEDULER)
    launch = Launch(member, await bench.shape(Role.SCHEDULER), {"ACT": "serve", "TEXT": ""})
    bench.started.append(member)
    async with gates["submit_command"].holding(bench.backend.start_cluster(launch, {})) as start:
        node.drop_connections()
        with pytest.raises(TemporaryError, match="connection was lost"):
            await start
        await reconnected(bench)
        # The queue has no such job yet, so a gateway would now start it again.
        with pytest.raises(TemporaryError, match="earlier submit of this job is still under way"):
            await bench.backend.start_cluster(launch, {})
    await bench.reaches(member, State.RUNNING)
    await eventually(lambda: not (directories(bench)[0] / "submitting").exists())
    handle = await bench.backend.start_cluster(launch, {})
    assert run("squeue", "-h", "-t", "all", "-o", "%j").count(member.name) == 1
    assert [(job["id"], job["user"]) for job in slurm.jobs().values()] == [(handle["job"], ALICE)]


async def test_a_check_whose_connection_drops_says_unknown(bench, node, gates, monkeypatch):
    member = await bench.start(Role.SCHEDULER, "fail")
    await eventually(lambda: not slurm.jobs())
    for program in ("status_command", "sudo_command"):
        async with gates[program].holding(bench.check(member)) as check:
            node.drop_connections()
            assert (await check).state is State.UNKNOWN
        await reconnected(bench)

    # Behind a firewall that drops packets, the time for a command is up before the loss shows.
    monkeypatch.setattr(_owner_commands, "_OPTIONAL_COMMAND_TIMEOUT", 0)
    host = await bench.backend._host()

    async def lose_the_connection(confirm=host.confirm):
        node.drop_connections(signal.SIGSTOP)
        confirming = asyncio.create_task(confirm())
        await asyncio.sleep(0)
        node.drop_connections()
        await confirming

    host.confirm = lose_the_connection
    assert (await bench.check(member)).state is State.UNKNOWN
    monkeypatch.undo()
    assert (await bench.reaches(member, State.EXITED, State.ABSENT)).exit_status == 3


async def test_a_log_read_or_stop_whose_connection_drops_can_be_repeated(bench, node, gates):
    member = await bench.start(Role.SCHEDULER)
    log = await bench.log_with(member, b"report")
    for program, call in (
        ("sudo_command", lambda: bench.backend.read_log(member, 10)),
        ("cancel_command", lambda: bench.stop(member)),
    ):
        assert (await bench.backend.read_log(member, 2**20)).data == log
        async with gates[program].holding(call()) as task:
            node.drop_connections()
            with pytest.raises(TemporaryError, match="connection was lost"):
                await task
        await reconnected(bench)
    await bench.reaches(member, State.EXITED)
    # The job has ended, but its keys are still there.
    async with gates["sudo_command"].holding(bench.stop(member)) as stop:
        node.drop_connections()
        with pytest.raises(TemporaryError, match="connection was lost"):
            await stop
    await reconnected(bench)
    await bench.stop(member)
    assert not directories(bench)


async def test_one_session_serves_many_calls_and_a_user_who_hangs_delays_nobody(bench, gates):
    member = await bench.name(Role.SCHEDULER)
    # This is the gateway's own account there, which needs no sudo.
    other = replace(member, owner="gw-gateway", settings={})

    async def flood():
        return await asyncio.gather(*(bench.backend.read_log(member, 10) for _ in range(12)))

    async with gates["sudo_command"].holding(flood()) as reads:
        assert (await bench.check(other)).state is State.ABSENT
        assert not reads.done()
    assert [chunk.data for chunk in await reads] == [b""] * 12


async def test_arguments_and_names_stay_text(open_bench):
    text = 'a b\'; $(touch x) `y` "é" !! \\ *'
    bench = await open_bench(submit_command=["sbatch", f"--comment={text}"])
    await bench.start(Role.SCHEDULER)
    assert run("squeue", "-h", "-o", "%k") == f"{text}\n"
    config = bench.backend.cluster_config_class()
    for name, message in ((text, "no Unix account .* on the login node"), ("root", "system")):
        with pytest.raises(PermanentError, match=message):
            await bench.backend.validate(config, User(name), Role.SCHEDULER)


async def test_the_next_login_node_takes_over(open_bench, nodes, tmp_path):
    first, second = nodes[0], nodes[1].start()
    (known := tmp_path / "known").write_text("".join(n.known_hosts.read_text() for n in nodes))
    bench = await open_bench(
        login_node=f"{first.name}, gw-gateway@{second.name}",
        client_keys=[key for one in nodes for key in one.settings()["client_keys"]],
        known_hosts=str(known),
    )
    member = await bench.start(Role.SCHEDULER)
    first.stop()
    await bench.reaches(member, State.RUNNING)
    second.stop()
    await complains(bench, second.name)
    # The last listing answers checks until it is a status period old.
    seen = await bench.reaches(member, State.UNKNOWN)
    assert all(one.name in seen.message for one in nodes)
    first.start()
    await bench.reaches(member, State.RUNNING)


async def test_a_changed_host_key_is_named_and_can_be_trusted_without_a_restart(bench, node):
    await reconnected(bench)
    for kind in ("ed25519", "ecdsa"):
        node.stop()
        node.change_host_key(kind)
        node.start()
        await complains(bench, f"Its host key has changed: {node.fingerprint()} is not")
    node.known_hosts.write_text("")
    await complains(bench, f"Its host key is not in known_hosts. It shows {node.fingerprint()}")
    node.trust_host_key()
    await reconnected(bench)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"username": "nobody-here"}, "Check username and client_keys"),
        ({"client_keys": [__file__]}, "One of client_keys cannot be used"),
        ({"host_python": "python1"}, "python1: not found"),
        ({"status_command": "sq"}, "has no program sq. Give its path in status_command"),
    ],
)
async def test_a_mistake_in_the_settings_is_named(open_bench, settings, words):
    assert words in await complaint(await open_bench(**settings))


def test_a_gateway_that_has_nothing_of_the_site(node):
    directory = Path(tempfile.mkdtemp(dir=shared_directory()))
    config = f"""
        c.DaskGateway.allow_gateway_user = c.SimpleAuthenticator.allow_impersonation = True
        c.DaskGateway.backends = dict(hpc="slurm", here="local")
        c.SlurmBackend.update(status_period=0.3, worker_status_period=1, cluster_status_period=1)
        exec({node.config()!r})
    """
    server = GatewayProcess(directory, config, host=GATEWAY_IP)
    shutil.chown(directory, "nobody")
    server.command = away_from_the_site(*server.command)

    def admins_command(name):
        command = [BIN / "gateway-server", name, "-f", directory / "config.py", "--user", ALICE]
        done = subprocess.run(away_from_the_site(*command), capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert f"cd {home(ALICE)}/.cluster-gateway-jobs/" in admins_command("job-script")[1]
    node.stop()
    assert admins_command("check-config")[0] == 0
    status, said = admins_command("job-script")
    assert status and f"The login node {node.name} cannot be reached" in said
    with contextlib.closing(server.start()):
        gateway = server.client(ALICE)
        gateway.new_cluster(backend="here").shutdown()
        node.start()
        until(lambda: "can be reached again" in server.log)
        with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
            future = client.submit(os.getuid)
            assert future.result() == pwd.getpwnam(ALICE).pw_uid
            jobs = slurm.jobs()
            node.drop_connections()
            until(lambda: server.log.count("can be reached again") == 2)
            assert "Registered to" in cluster.get_logs()["worker-1"]
            assert slurm.jobs() == jobs
            assert not [event for event in cluster.events() if event.level != "info"]
        server.stop_clusters(ALICE)
    assert slurm.jobs() == {}
