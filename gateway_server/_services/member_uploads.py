"""Uploads that a builder or a driver makes in its owner's name."""

import contextlib
from collections.abc import AsyncIterable, Iterator

from .._errors import Conflict, NoRoom, TooLarge
from .._model import Cluster
from .._registry import Registry, Upload
from .._units import format_size


class MemberUploads:
    def __init__(self, registry: Registry, what: str, largest: int, storage: int) -> None:
        """`what` is the subject of the sentence that refuses more than `largest` bytes."""
        self.largest = largest
        self._uploads, self._what, self._storage = registry.blobs.uploads, what, storage

    async def begin(self, record: Cluster, sha256: str, size: int) -> Upload:
        if size > self.largest:
            raise TooLarge(f"{self._what} may take {format_size(self.largest)}.")
        with _unless_hopeless(record):
            [upload] = await self._uploads.begin(record.owner, {sha256: size}, self._storage)
        return upload

    async def write(
        self, record: Cluster, sha256: str, offset: int, pieces: AsyncIterable[bytes]
    ) -> Upload:
        with _unless_hopeless(record):
            return await self._uploads.write(record.owner, sha256, offset, pieces)


@contextlib.contextmanager
def _unless_hopeless(record: Cluster) -> Iterator[None]:
    """A full disk is made final too. The member would repeat a 503, while its user waits."""
    noun = record.purpose.noun
    if record.stop_reason:
        raise Conflict(f"The {noun} has been stopped. {record.stop_reason.message}")
    try:
        yield
    except NoRoom as error:
        raise Conflict(f"The gateway has no room for the {noun}'s upload. {error}") from None
