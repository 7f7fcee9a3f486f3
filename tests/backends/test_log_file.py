import errno
import os
import random
import re
import time
from pathlib import Path

import pytest

from gateway_backends._node.log_reader import read
from gateway_backends._node.log_writer import LogFile

LIMIT = 40_000
LOST = b"\n[cluster-gateway: output was lost here: No space left on device]\n"


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "log").touch(0o640)
    return path


@pytest.fixture
def disk(monkeypatch):
    """While it is full, no file grows."""
    state, append = {"is_full": False}, os.write

    def write(file, data):
        if state["is_full"]:
            raise OSError(errno.ENOSPC, "full")
        return append(file, data)

    monkeypatch.setattr(os, "write", write)
    return state


@pytest.mark.parametrize("seed", range(5))
def test_a_reader_at_any_pace_gets_each_byte_or_its_count(path, seed, monkeypatch):
    chance, peaks, replace = random.Random(seed), [], Path.replace

    def measured_replace(new, old):
        peaks.append(new.stat().st_size + old.stat().st_size)
        return replace(new, old)

    monkeypatch.setattr(Path, "replace", measured_replace)
    path.write_bytes(written := b"from the set-up lines\n")
    log, position, gaps = LogFile(path, LIMIT), 0, 0
    for _ in range(400):
        log.write(data := chance.randbytes(chance.randrange(2000)))
        written += data
        if chance.random() < 0.1:
            data, after, skipped = read(path, chance.randrange(1, 20_000), position)
            assert data == written[position + skipped : after]
            position, gaps = after, gaps + bool(skipped)
    log.close()
    assert gaps and max(peaks) <= LIMIT
    assert read(path, 100, None) == (written[-100:], len(written), len(written) - 100)
    mark, kept = path.read_bytes().split(b"\n", 1)
    cut = int(re.fullmatch(rb"\[cluster-gateway: the first (\d+) bytes .* cut\]", mark)[1])
    assert kept == written[cut:] and len(kept) >= LIMIT // 4
    assert (list(path.parent.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o640)


def test_output_waits_out_a_full_disk_and_what_cannot_wait_is_marked(path, disk):
    log = LogFile(path, 2**26)
    for data in (b"short\n", b"x" * 2**20 + b"long\n"):
        disk["is_full"] = True
        log.write(data)
        disk["is_full"] = False
        log.write(b"")
    log.close()
    assert re.fullmatch(rb"short\n" + re.escape(LOST) + rb"x+long\n", path.read_bytes())


def test_the_last_words_show_while_the_disk_is_full_and_cost_nothing_afterwards(path, disk):
    log = LogFile(path, LIMIT)
    log.write(b"x" * 1000)
    disk["is_full"] = True
    log.write(b"last ")
    log.write(b"words\n")
    assert path.read_bytes().lstrip(b"x") == LOST + b"last words\n"
    disk["is_full"] = False
    log.close()
    assert path.read_bytes() == b"x" * 1000 + b"last words\n"


def test_a_cut_that_fails_keeps_the_bound_and_is_tried_again_later(path, monkeypatch):
    tries = []

    def refuse(*_):
        tries.append(1)
        raise OSError(errno.ENOSPC, "full")

    log = LogFile(path, LIMIT)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        patch.setattr(time, "monotonic", lambda: 0)
        for _ in range(50):
            log.write(b"x" * 1000)
        log.write(b"end")
    assert len(tries) == 1 and list(path.parent.iterdir()) == [path]
    assert path.stat().st_size < LIMIT and path.read_bytes().endswith(b"xend")
    log.write(b"")
    assert read(path, 5, None)[:2] == (b"xxend", 50_003)
    log.close()


def test_another_writer_of_the_file_is_not_overwritten(path):
    log = LogFile(path, LIMIT)
    with path.open("ab", buffering=0) as other:
        for write in (log.write, other.write, log.write):
            write(b"line\n")
    log.close()
    assert path.read_bytes() == b"line\n" * 3


def test_output_that_looks_like_a_mark_does_not_stall_a_follower(path):
    log = LogFile(path, LIMIT)
    log.write(b"[cluster-gateway: the first 999999 bytes of this log were cut]\n")
    _, position, _ = read(path, 100, None)
    log.write(b"x" * 30_000)
    log.close()
    data, _, skipped = read(path, LIMIT, position)
    assert data and len(data) + skipped == 30_000
