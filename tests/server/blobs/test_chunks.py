"""The parts that know nothing of owners: the cipher, the spool and the directory."""

import contextlib
import errno
import fcntl
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_server._blobs import ChunkCipher, DirectoryStore, Spool
from gateway_server._errors import Damaged, NoRoom, StorageUnavailable
from tests.rigs.blobs import MIB, content


def test_a_chunk_opens_only_unchanged_in_its_own_place():
    cipher = ChunkCipher(ChunkCipher.new_key())
    stored = cipher.encrypt(3, b"a secret")
    assert b"secret" not in stored and stored != cipher.encrypt(3, b"a secret")
    assert cipher.decrypt(3, stored) == b"a secret"
    for number, other in [(4, stored), (3, stored[:-1]), (3, b""), (3, None), (3, stored[::-1])]:
        with pytest.raises(Damaged):
            cipher.decrypt(number, other)
    with pytest.raises(Damaged):
        ChunkCipher(ChunkCipher.new_key()).decrypt(3, stored)


@given(st.lists(st.binary(max_size=50)), st.integers(0, 200), st.integers(0, 200))
def test_a_spool_reads_any_stretch_between_appends(tmp_path_factory, pieces, start, size):
    with contextlib.closing(Spool(tmp_path_factory.getbasetemp())) as spool:
        for count, piece in enumerate(pieces, 1):
            spool.append(piece)
            assert spool.read(start, size) == b"".join(pieces[:count])[start : start + size]


def test_a_large_spool_is_encrypted_and_has_no_name(tmp_path):
    with contextlib.closing(Spool(tmp_path)) as spool:
        spool.append(b"a secret" * MIB)
        assert b"secret" not in os.pread(spool._file.fileno(), 1000, 0)
        assert spool.read(5 * MIB + 2, 6) == b"secret"
        assert not list(tmp_path.iterdir())


@pytest.fixture
def directory(tmp_path):
    with contextlib.closing(DirectoryStore(tmp_path / "blobs", "gateway")) as store:
        yield store


async def test_a_lock_on_the_directory_holds_off_erasing(directory, tmp_path):
    await directory.put("a", 0, b"data")
    descriptor = os.open(tmp_path / "blobs", os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    assert not await directory.erase("a")
    assert await directory.get("a", 0) == b"data"
    os.close(descriptor)
    assert await directory.erase("a") and await directory.erase("a")
    assert (await directory.get("a", 0), await directory.blobs()) == (None, [])


@pytest.mark.parametrize(
    ("number", "refusal"), [(errno.ENOSPC, NoRoom), (errno.EIO, StorageUnavailable)]
)
async def test_a_failing_disk_is_explained(directory, monkeypatch, number, refusal):
    def fail(_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(refusal, match="disk"):
        await directory.put("a", 0, content(10))
    with pytest.raises(NoRoom):
        await directory.require_room(2**60)
