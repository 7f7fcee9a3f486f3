"""A log that grows and is cut between any two of YARN's answers."""

import random

import pytest

from gateway_backends._node.log_reader import SMALLEST_LIMIT
from gateway_backends._node.log_writer import LogFile
from gateway_backends.yarn._logs import read_log


@pytest.mark.parametrize("seed", range(5))
async def test_a_follower_gets_each_byte_or_its_count(tmp_path, seed):
    (path := tmp_path / "log").touch()
    chance, log, written, bursts = (
        random.Random(seed),
        LogFile(path, SMALLEST_LIMIT),
        bytearray(),
        60,
    )

    async def fetch(size):
        nonlocal bursts
        if (bursts := bursts - 1) > 0:
            for _ in range(chance.choice([0, 1, 1, 4, 12])):
                log.write(data := chance.randbytes(chance.randrange(300_000)))
                written.extend(data)
        text = path.read_bytes()
        return len(text), text[:size] if size > 0 else text[size:]

    cursor, position, gaps = None, 0, 0
    for _ in range(80):
        chunk = await read_log(fetch, 2**20, cursor)
        if cursor := chunk.cursor or None:
            position, gaps = position + chunk.skipped, gaps + bool(chunk.skipped)
            assert chunk.data == written[position : position + len(chunk.data)]
            position += len(chunk.data)
    log.close()
    assert gaps and position == len(written)
