"""What the real node of the other tests does not show: shared stamps, and chunks of any size."""

import contextlib
import random
from types import SimpleNamespace

import pytest

from gateway_backends.kubernetes._logs import read_log
from gateway_server.backends import Member, Role

MEMBER = Member("c-scheduler", Role.SCHEDULER, "c", settings={"namespace": "n"})


class Kubelet:
    def __init__(self, chance):
        self.chance, self.lines = chance, []

    @contextlib.asynccontextmanager
    async def request(self, method, path, body, query):
        async def iter_any():
            text = b"".join(stamp.encode() + b" " + line for stamp, line in lines)
            while text:
                size = self.chance.randrange(1, 90)
                yield text[:size]
                text = text[size:]

        since = query.get("sinceTime", "")[:19]
        lines = [line for line in self.lines if line[0] >= since][-int(query.get("tailLines", 0)) :]
        yield SimpleNamespace(content=SimpleNamespace(iter_any=iter_any))


@pytest.mark.parametrize("seed", range(5))
async def test_a_follower_gets_each_byte_once(seed):
    chance = random.Random(seed)
    kubelet, cursor, text = Kubelet(chance), None, b""
    for number in range(200):
        # CRI-O gives one stamp to all the lines that it reads at once.
        stamp = f"2026-01-02T03:04:{number // 10:02}.{chance.randrange(10**9):09}Z"
        for _ in range(chance.randrange(3) if number < 100 else 0):
            kubelet.lines.append((stamp, b"%d " % number * chance.randrange(30) + b"\n"))
        chunk = await read_log(kubelet, MEMBER, 100 if cursor else 1000, cursor)
        assert chunk.skipped == 0
        cursor, text = chunk.cursor, text + chunk.data
    assert text == b"".join(line for _, line in kubelet.lines)
