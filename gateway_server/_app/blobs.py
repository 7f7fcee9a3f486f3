"""Connects the registry to the stores of blobs, and keeps those tidy."""

import contextlib
import shutil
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
    blobs, database, settings = registry.blobs, site.gateway.db_url, site.blob_storage
    async with contextlib.AsyncExitStack() as stack:
        if not (database and database.server):  # Replicas do not share a disk.
            directory = DirectoryStore(state.path / "blobs", gateway_id)
            if database and database.is_in_memory:  # The blobs' keys end with this process.
                stack.callback(shutil.rmtree, directory.path, ignore_errors=True)
            stack.callback(directory.close)
            blobs.store.use(directory)
        if s3 := settings.s3_store(gateway_id):
            blobs.store.use(s3)
        collector = blobs.collector(settings.deletion_delay, settings.max_deleted_size)
        tasks = Tasks()
        stack.push_async_callback(tasks.close)
        tasks.repeat("erase unused blobs", _COLLECT_EVERY, collector.collect)
        tasks.repeat("look for stray blobs", _SEEK_STRAYS_EVERY, collector.discard_strays)
        tasks.repeat("move large rows into blobs", _MOVE_EVERY, registry.job_data.move_to_blobs)
        yield
