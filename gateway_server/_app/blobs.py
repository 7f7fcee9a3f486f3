"""Connects the registry to the stores of blobs, and keeps those tidy."""

import contextlib
from collections.abc import AsyncIterator

from .._blobs import DirectoryStore
from .._config import Site
from .._registry import Registry
from .._tasks import Tasks
from .state import StateDirectory

_COLLECT_EVERY = 2
_MOVE_EVERY = 60
_SEEK_STRAYS_EVERY = 3600


@contextlib.asynccontextmanager
async def blob_stores(
    site: Site, state: StateDirectory, registry: Registry, gateway_id: str
) -> AsyncIterator[None]:
    blobs, database = registry.blobs, site.gateway.db_url
    async with contextlib.AsyncExitStack() as stack:
        if not (database and database.server):  # Replicas do not share a disk.
            directory = DirectoryStore(state.path / "blobs", gateway_id)
            stack.callback(directory.close)
            blobs.store.use(directory)
        if s3 := site.blob_storage.s3_store(gateway_id):
            blobs.store.use(s3)
        collector, tasks = blobs.collector(site.blob_storage.deletion_delay), Tasks()
        stack.push_async_callback(tasks.close)
        tasks.repeat("erase unused blobs", _COLLECT_EVERY, collector.collect)
        tasks.repeat("look for stray blobs", _SEEK_STRAYS_EVERY, collector.discard_strays)
        tasks.repeat("move large rows into blobs", _MOVE_EVERY, registry.job_data.move_to_blobs)
        yield
