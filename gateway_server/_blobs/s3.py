"""Keeps chunks in an S3 bucket, as objects named `<prefix>/<gateway id>/<blob>/<number>`."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from .._errors import StartupError, StorageUnavailable
from .chunks import ChunkStore

log = logging.getLogger(__name__)

# Clients and drivers repeat a request that gets a 503, so the gateway itself gives up soon.
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
_TIMEOUTS = {"connect_timeout": timedelta(seconds=5), "timeout": timedelta(seconds=20)}


class S3Store(ChunkStore):
    """Making one checks the settings, and sends no request."""

    name = "s3"
    parallelism = 16

    def __init__(
        self,
        url: str,
        gateway_id: str,
        options: Mapping[str, Any],
        client_options: Mapping[str, Any],
    ) -> None:
        try:
            from obstore import exceptions, store
        except ModuleNotFoundError:
            raise StartupError("S3 needs: pip install 'cluster-gateway[s3]'") from None
        self._errors = exceptions.BaseError, OSError
        self._last_failure: str | None = None
        settings: dict[str, Any] = {
            "config": dict(options),
            "client_options": _TIMEOUTS | dict(client_options),
            "retry_config": _RETRIES,
        }
        try:
            self._bucket = store.S3Store.from_url(f"{url.rstrip('/')}/{gateway_id}", **settings)
        except (exceptions.BaseError, TypeError, ValueError) as error:
            raise StartupError(f"Cannot use the S3 settings: {_first_line(error)}") from None

    async def put(self, blob: str, number: int, data: bytes) -> None:
        with self._explained():
            await self._bucket.put_async(f"{blob}/{number}", data, use_multipart=False)

    async def get(self, blob: str, number: int) -> bytes | None:
        with self._explained():
            try:
                reply = await self._bucket.get_async(f"{blob}/{number}")
            except FileNotFoundError as error:
                if "NoSuchBucket" in str(error):
                    raise
                return None
            return bytes(await reply.bytes_async())

    async def erase(self, blob: str) -> bool:
        with self._explained():
            async for objects in self._bucket.list(blob, chunk_size=1000):
                with contextlib.suppress(FileNotFoundError):  # Another replica was quicker.
                    await self._bucket.delete_async([one["path"] for one in objects])
        return True

    async def blobs(self) -> list[str]:
        with self._explained():
            return list((await self._bucket.list_with_delimiter_async())["common_prefixes"])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """The library's message names the bucket and the endpoint, so only the admin reads it."""
        try:
            yield
        except self._errors as error:
            if self._last_failure != type(error).__name__:
                log.warning("A request to S3 failed: %s", _first_line(error))
            self._last_failure = type(error).__name__
            raise StorageUnavailable(
                "The gateway's storage for files and results (S3) is unavailable. "
                "Try again later; the gateway's log has the cause."
            ) from None
        self._last_failure = None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
