"""Hands a map's items to its drivers, takes their results, and serves those."""

import asyncio
import base64
from typing import Annotated

from pydantic import BaseModel, Field

from .._errors import Conflict, Invalid, NoOutput
from .._model import MOST_ITEMS, Cluster, ItemEnd, Job, JobLimits, Lease, Mask, ResultFormat
from .._registry import SMALLEST_BLOB, Content, Registry, Stored, Transaction
from .endings import as_sentence
from .software_messages import Sha256

_LARGEST_LEASE = 1000
_Index = Annotated[int, Field(ge=0, lt=MOST_ITEMS)]


class FinishedItem(BaseModel):
    index: _Index
    failure: str | None = None
    format: ResultFormat | None = None
    """That of the result or, with a `failure`, of the exception."""
    data: Annotated[str, Field(max_length=SMALLEST_BLOB)] = ""
    """In base64."""
    sha256: Sha256 | None = None
    """An upload, in place of `data`."""


class Exchange(BaseModel):
    """A driver's request for items. Drivers outlive upgrades, as for `Ending`."""

    turn: int
    """It counts the driver's requests from 1. A repeat only gets the same answer again."""
    count: Annotated[int, Field(ge=0, le=MOST_ITEMS)]
    """How many items the driver has found."""
    finished: Annotated[list[FinishedItem], Field(max_length=_LARGEST_LEASE)]
    keep: Annotated[list[_Index], Field(max_length=_LARGEST_LEASE)]
    """The unfinished items of its lease that it does not hand back."""
    want: Annotated[int, Field(ge=0, le=_LARGEST_LEASE)]


class MapItems:
    def __init__(self, registry: Registry, limits: JobLimits) -> None:
        self._registry, self._limits = registry, limits

    async def content(self, key: str, index: int) -> Content:
        content = await self._registry.map_items.open(key, index) if index < MOST_ITEMS else None
        if content is None:
            raise NoOutput(f"The job has no item {index} that has ended.")
        return content

    async def exchange(self, run: Cluster, job: Job, asked: Exchange) -> list[int]:
        """Commit what the driver has finished, and return the items that it is to run next."""
        mask, number = Mask(run.secrets), job.number_of(run.name)

        def read_ends() -> list[ItemEnd]:
            return [ItemEnd(one.index, number, _failure(one, mask)) for one in asked.finished]

        # Each failure is searched for each form of each secret, which can take a while.
        ends = await asyncio.to_thread(read_ends) if run.secrets else read_ends()
        contents = {
            one.index: (one.format, await self._stored(job, one))
            for one in asked.finished
            if one.format
        }

        def edit(transaction: Transaction) -> list[int]:
            latest = transaction.records(self._registry.clusters).get(run.name)
            draft = transaction.draft(self._registry.jobs, job.key)
            if not (draft and draft.items and latest) or latest.stop_reason:
                raise Conflict("This driver is no longer wanted.")
            if asked.turn != (lease := draft.items.leases.get(run.name, Lease())).turn:
                named = [*(end.index for end in ends), *asked.keep]
                is_own = len(set(named).intersection(lease.items)) == len(named)
                if asked.turn != lease.turn + 1 or not is_own:
                    raise Conflict("This driver does not have those items.")
                items = draft.items.counted(asked.count).finished(ends)
                if len(items.states or "") != asked.count:
                    raise Invalid(
                        f"The map has {len(items.states or '')} items, not {asked.count}."
                    )
                items = items.released(run.name, but=asked.keep)
                wanted = 0 if draft.stop_reason else asked.want
                draft.items = items.leased(run.name, asked.turn, asked.keep, wanted)
                if ends:
                    storage = self._limits.storage
                    transaction.execute(
                        self._registry.map_items.saving(draft, ends, contents, storage)
                    )
            return list(draft.items.leases.get(run.name, Lease()).items[len(asked.keep) :])

        return await self._registry.store.write(edit, alone=bool(ends))

    async def _stored(self, job: Job, item: FinishedItem) -> Stored:
        blobs = self._registry.blobs
        if item.sha256:
            [blob] = await blobs.uploads.finished(job.owner, [item.sha256])
            stored = Stored(blob.size, b"", blob.id)
        else:
            try:
                stored = blobs.contents.in_row(base64.b64decode(item.data, validate=True))
            except ValueError:
                raise Invalid("data takes base64.") from None
        if stored.size > self._limits.result:
            raise Invalid(f"The result of item {item.index} is too large.")
        return stored


def _failure(item: FinishedItem, mask: Mask) -> str | None:
    if item.failure is None:
        return None
    return as_sentence(item.failure.encode(errors="replace"), mask) or "It failed."
