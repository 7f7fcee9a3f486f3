"""Members of batch queues and SSH hosts, and `gateway-as-user`, across an upgrade."""

import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from gateway_backends._remote.directory import RemoteDirectory
from gateway_backends._remote.script import directory_contents, member_script
from gateway_server.backends import Launch, Member, Resources, Role, Shape
from tests.rigs.versions import WORKING_TREE
from tests.rigs.waiting import eventually

SETTINGS = {"setup": "", "python": sys.executable, "interface": "", "local_directory": ""}
MEMBER = """
import os, pathlib, sys, time
print(os.getpid(), flush=True)
while not pathlib.Path(__file__).parent.with_name("end").exists():
    time.sleep(0.02)
sys.exit(3)
"""
# The release's own code makes the request with which it would start that member.
RELEASED_REQUEST = f"""
import sys
from gateway_backends._remote import homes
from gateway_server.backends import *
shape = Shape(Resources(1, 1), {{"main.py": {MEMBER.encode()}}}, "main.py", {SETTINGS})
launch = Launch(Member("c-scheduler", Role.SCHEDULER, "c"), shape, {{}})
files = homes.furnishings(launch, homes.script(launch, [], None), 5, holds={{}})
sys.stdout.buffer.write(homes.request("launch", sys.argv[1], files=files))
"""


def through(version, path):
    async def transport(request):
        command = [version.programs / "gateway-as-user"]
        done = await asyncio.to_thread(subprocess.run, command, input=request, capture_output=True)
        return done.stdout, done.stderr

    return RemoteDirectory(str(path), transport, "here")


async def check_read_and_stop(version, path, does_exit):
    directory = through(version, path)

    async def state():
        return (await through(version, path.parent).list_members())[path.name]

    async def first_line():
        line, end, _ = (await directory.read_log(100, None)).data.partition(b"\n")
        return end and line

    async def has_ended():
        return not (await state())["is_running"]

    try:
        member = psutil.Process(int(await eventually(first_line)))
        assert (await state())["is_running"]
        if does_exit:
            (path / "end").touch()
            await eventually(has_ended)
            assert (await directory.read_exit())["exit_status"] == 3
    finally:
        await directory.stop(5)
    assert not member.is_running() and not path.exists()


@pytest.mark.parametrize("does_exit", [False, True])
@pytest.mark.parametrize("is_command_upgraded", [False, True])
async def test_a_member_that_the_release_started(release, tmp_path, is_command_upgraded, does_exit):
    path = tmp_path / "member"
    request = subprocess.check_output(
        [release.programs / "python", "-I", "-c", RELEASED_REQUEST, path]
    )
    reply = subprocess.check_output([release.programs / "gateway-as-user"], input=request)
    assert json.loads(reply) == {"result": None}
    await check_read_and_stop(WORKING_TREE if is_command_upgraded else release, path, does_exit)


@pytest.mark.parametrize("does_exit", [False, True])
async def test_the_releases_command_serves_a_member_of_ours(release, tmp_path, does_exit):
    shape = Shape(Resources(1, 1), {"main.py": MEMBER.encode()}, "main.py", SETTINGS)
    launch = Launch(Member("c-scheduler", Role.SCHEDULER, "c"), shape, {})
    contents = directory_contents(launch, member_script(launch), 5, 2**22, holds={})
    await through(release, tmp_path / "member").launch(contents)
    await check_read_and_stop(release, tmp_path / "member", does_exit)
