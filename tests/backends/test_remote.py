"""The programs that travel to a node, run here by a Python that has only its standard library."""

import asyncio
import base64
import os
import signal
import subprocess
import sys

import psutil
import pytest

from gateway_backends._remote.directory import COMMANDS_PROGRAM, RemoteDirectory
from gateway_backends._remote.script import directory_contents, member_script
from gateway_backends._standalone import standalone
from gateway_backends.yarn import _keeper as yarn_keeper
from gateway_server.backends import Launch, Member, Resources, Role, Shape
from tests.rigs.waiting import eventually, until

PYTHON = [sys.executable, "-I", "-S"]
# The member leaves a daemon behind, and prints its id.
DAEMON = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.run("env -i setsid sleep 300 >/dev/null 2>&1 & echo $!", shell=True)
"""


async def transport(request):
    done = await asyncio.to_thread(
        subprocess.run, [*PYTHON, "-c", COMMANDS_PROGRAM], input=request, capture_output=True
    )
    return done.stdout, done.stderr


@pytest.fixture
async def directory(tmp_path):
    directory = RemoteDirectory(str(tmp_path / "members" / "one"), transport, "here")
    yield directory
    await directory.stop(0)


async def launch(directory, tmp_path, code, **settings):
    scratch = str(tmp_path / "scratch")
    usual = {"setup": "", "python": sys.executable, "interface": "", "local_directory": scratch}
    shape = Shape(Resources(1, 2**30), {"main.py": code.encode()}, "main.py", usual | settings)
    member = Launch(Member("c-scheduler", Role.SCHEDULER, "c"), shape, {})
    contents = directory_contents(member, member_script(member), 0.1, 2**22, holds={})
    await directory.launch(contents)


async def first_line(directory):
    async def line():
        text, end, _ = (await directory.read_log(1000, None)).data.partition(b"\n")
        return end and text.decode()

    return await eventually(line)


async def ended(tmp_path):
    async def state():
        members = RemoteDirectory(str(tmp_path / "members"), transport, "here")
        found = (await members.list_members())["one"]
        return not found["is_running"] and found

    return await eventually(state)


async def test_an_exit_is_recorded_and_leaves_no_daemon_or_scratch(directory, tmp_path):
    await launch(directory, tmp_path, f"{DAEMON}sys.exit(3)")
    assert (await ended(tmp_path))["exit_status"] == 3
    assert not psutil.pid_exists(int(await first_line(directory)))
    assert not list((tmp_path / "scratch").iterdir())


async def test_a_stop_ends_a_member_that_resists_and_its_daemon(directory, tmp_path):
    await launch(directory, tmp_path, f"{DAEMON}time.sleep(300)")
    daemon = int(await first_line(directory))
    await launch(directory, tmp_path, "print('A second launch does nothing.')")
    await directory.stop(10)
    assert not psutil.pid_exists(daemon)
    assert not list((tmp_path / "members").iterdir())


async def test_a_member_that_cannot_start_says_why(directory, tmp_path):
    await launch(directory, tmp_path, "", local_directory="$NO_SUCH_VARIABLE")
    assert (await ended(tmp_path))["exit_status"] == 1
    assert (await first_line(directory)).endswith("but that variable is not set here.")


@pytest.mark.parametrize("is_stopped", [False, True])
def test_yarns_keeper_logs_the_exit_status_unless_yarn_has_stopped_it(tmp_path, is_stopped):
    code = DAEMON + ("time.sleep(300)" if is_stopped else "sys.exit(3)")
    files = {"main.py": base64.b64encode(code.encode()).decode()}
    spec = {"files": files, "script": "main.py", "log": "log", "log_limit": 2**22}
    environment = {
        "PATH": os.defpath,
        "LOG_DIRS": str(tmp_path),
        # The node manager has no port, so the keeper cannot ask it what was granted.
        "NM_HOST": "127.0.0.1",
        "NM_HTTP_PORT": "none",
        "CONTAINER_ID": "c",
        "USER": "alice",
        "SKEIN_RESOURCE_MEMORY": "1024",
        "SKEIN_RESOURCE_VCORES": "1",
        yarn_keeper.ENVIRONMENT_VARIABLE: base64.b64encode(b"{}").decode(),
    }
    program, log = f"{standalone(yarn_keeper.__name__)}main({spec!a})", tmp_path / "log"
    with (
        log.open("ab") as output,
        subprocess.Popen(
            [*PYTHON, "-c", program], cwd=tmp_path, env=environment, stdout=output, stderr=output
        ) as keeper,
    ):
        until(log.read_text)
        if is_stopped:
            keeper.terminate()
    daemon, *rest = log.read_text().splitlines()
    assert not psutil.pid_exists(int(daemon))
    if is_stopped:
        assert (keeper.returncode, rest) == (128 + signal.SIGTERM, [])
    else:
        assert (keeper.returncode, rest) == (3, [f"{yarn_keeper.EXIT_LINE} 3"])
