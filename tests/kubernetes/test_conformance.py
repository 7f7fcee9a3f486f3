import asyncio
from dataclasses import replace

import pytest
from traitlets.config import Config

from gateway_backends.kubernetes import KubeBackend
from gateway_server.backends import Role
from gateway_server.backends.conformance import BackendConformance
from tests.rigs.kubernetes.access import Namespace, rig_only

# It goes on to each part when a file of that name appears.
PRINTER = b"""
import os, time
def wait_for(name):
    while not os.path.exists(f"/tmp/{name}"):
        time.sleep(0.05)
print("first", flush=True)
wait_for("much")
print("".join(f"{n}\\n" for n in range(30_000)) + "long" * 50_000, flush=True)
wait_for("flood")
print(("x" * 9999 + "\\n") * 1200, end="", flush=True)
while True:
    print("tick", flush=True)
    time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def namespace():
    namespace = Namespace()
    yield namespace
    namespace.delete()


class TestKubernetes(BackendConformance):
    @pytest.fixture
    def make_backend(self, namespace, small_pods):
        quick = {
            "namespace": namespace.name,
            "extra_pod_config": {"terminationGracePeriodSeconds": 1},
        }
        return lambda: KubeBackend(config=Config(KubeClusterConfig=small_pods | quick))

    @rig_only
    async def test_a_scheduler_listens_on_the_confirmed_host(self, bench):
        await super().test_a_scheduler_listens_on_the_confirmed_host(bench)

    @rig_only
    async def test_a_stop_ends_children_that_resist(self, bench):
        await super().test_a_stop_ends_children_that_resist(bench)

    @rig_only
    async def test_a_follower_gets_each_byte_and_is_told_of_a_rotation(self, bench, namespace):
        async def shape(role):
            return replace(await type(bench).shape(bench, role), files={"main.py": PRINTER})

        async def go_on(part):
            touch = ("python", "-c", f"open('/tmp/{part}', 'w')")
            await asyncio.to_thread(namespace.kubectl, "exec", member.name, "--", *touch)

        async def has_rotated():
            head = await asyncio.to_thread(
                namespace.kubectl, "logs", member.name, "--limit-bytes=5"
            )
            return head in ("tick\n", "xxxxx") or None

        bench.shape, read = shape, bench.backend.read_log
        member = await bench.start(Role.SCHEDULER)
        await bench.log_with(member, b"first")
        chunk, text = await read(member, 100), b""
        assert (chunk.data, chunk.skipped) == (b"first\n", 0)

        await go_on("much")
        await bench.log_with(member, b"long\n")
        tail = await read(member, 2**20)
        assert tail.skipped is None and not (await read(member, 100, tail.cursor)).data
        while (chunk := await read(member, 70_000, chunk.cursor)).data:
            assert chunk.skipped == 0
            text += chunk.data
        assert text == b"".join(b"%d\n" % n for n in range(30_000)) + b"long" * 50_000 + b"\n"

        await go_on("flood")
        await bench.until(has_rotated)
        chunk = await read(member, 100, chunk.cursor)
        assert chunk.skipped is None and chunk.data.startswith((b"tick", b"x"))
        assert (await read(member, 100, chunk.cursor)).skipped == 0
