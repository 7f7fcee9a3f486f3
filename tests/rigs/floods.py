"""Tests for the conformance classes of the backends whose keepers write the log."""

import contextlib
import shutil
from dataclasses import replace

from gateway_server.backends import Role, State

from .accounts import run

BOUND = 4 * 2**20
_LINES, _WIDTH = 10_000, 1000
_SCRIPT = f"""
import os, time
if os.environ["ACT"] == "flood":
    with open("/dev/stderr", "w") as output:
        for number in range({_LINES}):
            print(str(number).ljust({_WIDTH - 1}), file=output, flush=True)
time.sleep(600)
""".encode()


async def flood(bench, role):
    async def shape(role):
        return replace(await type(bench).shape(bench, role), files={"main.py": _SCRIPT})

    bench.shape = shape
    member = await bench.start(role, "flood")
    await bench.reaches(member, State.RUNNING)
    await bench.log_with(member, b"\n%d " % (_LINES - 1))
    return member


@contextlib.contextmanager
def small_disk(path):
    """A flood fills it. It is mounted in the suite's own namespace."""
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=2M,mode=777", "none", path)
    try:
        yield path
    finally:
        run("umount", "--lazy", path)


async def check_a_stop_frees(bench, disk):
    member = await flood(bench, Role.SCHEDULER)
    assert shutil.disk_usage(disk).free == 0
    assert b"output was lost here: No space" in (await bench.backend.read_log(member, 2**20)).data
    await bench.stop(member)
    await bench.reaches(member, State.ABSENT)
    assert shutil.disk_usage(disk).used == 0


class BoundsItsLogs:
    async def test_a_flood_is_cut_to_its_end_and_the_gap_is_counted(self, bench):
        bench.backend.max_log_size = BOUND
        for role in Role:
            await self._check(bench, await flood(bench, role))

    async def _check(self, bench, member):
        printed = b"".join((b"%d" % n).ljust(_WIDTH - 1) + b"\n" for n in range(_LINES))

        first = await bench.backend.read_log(member, 2**20, "0")
        kept, chunk = first.data, first
        while (chunk := await bench.backend.read_log(member, 2**20, chunk.cursor)).data:
            assert chunk.skipped == 0
            kept += chunk.data
        assert BOUND // 4 <= len(kept) < BOUND and printed.endswith(kept)
        tail = await bench.backend.read_log(member, 100)
        assert (tail.data, tail.cursor) == (printed[-100:], chunk.cursor)
        # A login shell may have printed something first.
        assert 0 <= first.skipped + len(kept) - len(printed) < _WIDTH
