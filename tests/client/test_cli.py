import asyncio
import contextlib
import getpass
import json
import os
import subprocess
import sys

import pytest

from gateway_client import Gateway
from gateway_server.backends import Observation, Role, State
from tests.rigs.gateway_process import BIN
from tests.rigs.simulation import ADMIN, ADMIN_PASSWORD


@pytest.fixture
def spawn(sim):
    """The command finds the gateway and its password by itself."""
    environment = os.environ | {"CLUSTER_GATEWAY_STATE_DIR": str(sim.directory / "state")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    # With no terminal, a password is read from standard input.
    return lambda *words: asyncio.create_subprocess_exec(
        BIN / "gateway", *words, env=environment, start_new_session=True, **pipes
    )


@pytest.fixture
def run(spawn):
    async def run(*words, status=0, typed=""):
        process = await spawn(*words)
        out, err = (text.decode() for text in await process.communicate(typed.encode()))
        assert process.returncode == status, err
        assert "Traceback" not in err
        return err if status else out

    return run


async def test_a_clusters_life(sim, run):
    options = ["-o", "Worker-Cores= 0.5", "-o", "worker_memory=1gib", "-o", "environment.A=b=c"]
    name = (await run("create", "etl", "-n", "2", *options)).strip()
    assert (await run("list")).splitlines()[1].split()[:5] == [
        name,
        "etl",
        "running",
        "simulated",
        "2/2",
    ]
    shown = json.loads(await run("show", "etl", "--json"))
    assert shown["options"]["environment"] == {"A": "b=c"}
    assert [member["name"] for member in shown["members"]] == ["scheduler", "worker-1", "worker-2"]
    assert "2 of 2; each has 0.5 cores and 1.00 GiB" in await run("show", name)
    assert "3/3" in await run("scale", "etl", "3", "--wait")
    assert "(1-4)" in await run("adapt", "etl", "--min", "1", "--max", "4")
    assert await run("logs", "etl", "worker-1") == f"{name}-worker-1 starts\n"
    assert "no cluster 'elt'" in await run("stop", "etl", "elt", status=1)
    assert json.loads(await run("stop", "etl", "--wait", "--json"))[0]["status"] == "stopped"
    assert (await run("list"), json.loads(await run("list", "--all", "--json"))[0]["name"]) == (
        "No clusters.\n",
        name,
    )
    assert await run("--user", "bob", "list", "--all") == "No clusters.\n"


async def test_groups(sim, run):
    await run("create", "mix", "-g", "cpu 1", "-g", "GPU worker_gpus=1 'worker_memory=4 GiB'")
    assert "cpu: 1/1, gpu: 3/3" in await run(
        "scale", "mix", "-g", "gpu", "--memory", "9gb", "--wait"
    )
    assert "gpu: 3 of 3; each has 1 core, 1 GPU and 4.00 GiB" in await run("show", "mix")


async def test_following(sim, run, spawn):
    name = (await run("create")).strip()
    logs, events = await spawn("logs", "-f", name), await spawn("events", "-f", "--json", name)
    await logs.stdout.readline()
    await events.stdout.readline()
    sim.world.named("scheduler")[0].log += "plus tard é\n".encode()
    assert (await logs.stdout.readline()).decode() == "plus tard é\n"
    await run("stop", name)
    assert json.loads((await events.stdout.read()).splitlines()[-1])["code"] == "cluster_ended"
    assert (await logs.wait(), await events.wait()) == (0, 0)


async def test_mistakes_and_failures_are_explained(sim, run):
    assert "name=value" in await run("create", "-o", "worker_cores", status=2)
    assert "worker_cores: 'two' is not" in await run("create", "-o", "worker_cores=two", status=2)
    assert "Did you mean 'worker_cores'" in await run("create", "-o", "worker_core=2", status=1)
    assert "worker_memory" in await run("options")
    sim.world.first_seen[Role.SCHEDULER] = Observation(
        State.EXITED, "[red]\x1b[2Jno", exit_status=3
    )
    assert "exited with status 3. [red][2Jno" in await run("create", "bad", status=1)
    assert (await run("show", "bad")).count("[red][2Jno") == 2


async def test_login_saves_a_token_that_logout_revokes(sim, run, monkeypatch):
    pasted = (await sim.call("POST", "/api/v2/tokens", {}, user="rita")).json["token"]
    assert "not known here" in await run("login", "--token", typed="cgt_wrong", status=1)
    assert "as rita" in await run("login", sim.url + "/", "--token", typed=f" {pasted}\r\n")
    assert (sim.directory / "state/logins.json").stat().st_mode & 0o777 == 0o600
    assert "research" in await run("whoami")
    monkeypatch.setenv("CLUSTER_GATEWAY_STATE_DIR", str(sim.directory / "state"))
    running_program = Gateway(asynchronous=True)
    await run("--user", "bob", "login")
    assert await running_program.list_clusters() == []
    await run("token", "revoke", json.loads(await run("token", "create", "--json"))["id"])
    [token] = await sim.registry.tokens.of(None)
    assert token.owner == "bob" and token.id in await run("token", "list")
    await run("logout")
    assert await sim.registry.tokens.of(None) == []


async def test_all_of_a_users_tokens_are_revoked_and_an_ended_one_is_listed_as_such(sim, run):
    made = (await sim.call("POST", "/api/v2/tokens", {}, user="bob")).json["id"]
    sim.config.SimpleAuthenticator.allowed_users = ["alice"]
    await sim.restart()
    as_admin = "--user", ADMIN, "--ask-password", "token"
    assert "ended token" in await run(*as_admin, "list", "--all-users", typed=ADMIN_PASSWORD)
    assert "admin" in await run("--user", "alice", "token", "revoke-all", "bob", status=1)
    revoked = await run(*as_admin, "revoke-all", "bob", typed=ADMIN_PASSWORD)
    assert revoked.splitlines()[1].split() == [made, "bob", "token"]
    assert await sim.registry.tokens.of(None) == []


async def test_an_admins_day(sim, run):
    name = await sim.running(workers=1)
    as_admin = "--user", ADMIN, "--ask-password"
    await run(*as_admin, "token", "create", "--service", "ci", typed=ADMIN_PASSWORD)
    await run(*as_admin, "login", "--admin", typed=ADMIN_PASSWORD)
    assert "service:ci" in await run("token", "list", "--all-users")
    assert (await run("list", "--all-users")).splitlines()[1].split()[:2] == [name, "alice"]
    assert "group research (to use)" in await run(
        *("--user", "alice", "share", name, "--group", "research", "--use")
    )
    assert "4 GiB" in await run("--user", "alice", "quota")
    assert "draining. Repairs" in await run("drain", "Simulated", "--reason", "Repairs")
    assert "being drained. Repairs" in await run("create", status=1)
    await run("stop", name, "--reason", "Sorry", "--wait")
    assert (await run("usage", "--by", "backend, user", "--csv")).startswith("backend,user,core")
    assert "Stopped by the admin ada: Sorry" in (await run("audit", "-n", "2")).splitlines()[-1]


def test_help_imports_nothing_that_is_slow_to_import():
    slow = {"dask", "aiohttp", "rich", "http.client", "importlib.metadata"}
    code = f"import sys, gateway_client._cli; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


async def test_a_table_into_a_closed_pipe_ends_the_command(sim):
    await sim.create(user=getpass.getuser())
    environment = os.environ | {"CLUSTER_GATEWAY_STATE_DIR": str(sim.directory / "state")}
    reader, writer = os.pipe()
    os.close(reader)
    process = await asyncio.create_subprocess_exec(
        BIN / "gateway", "list", env=environment, stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    try:
        assert await asyncio.wait_for(process.communicate(), 60) == (None, b"")
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
