import asyncio
import logging
from collections.abc import Awaitable
from typing import TypeVar

from .._tasks import is_cancelled
from .._units import format_duration
from ..backends import Backend, BackendError, TemporaryError

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")


async def call_backend(backend: Backend, call: Awaitable[_Result]) -> _Result:
    """Await a backend's method in bounded time. Every failure becomes a `BackendError`."""
    try:
        async with asyncio.timeout(backend.call_timeout):
            return await call
    except BackendError:
        raise
    except TimeoutError:
        limit = format_duration(backend.call_timeout)
        raise TemporaryError(f"The backend did not answer within {limit}.") from None
    except asyncio.CancelledError as error:
        if is_cancelled():
            raise
        raise unexpected(error) from error  # Something that the backend awaited was cancelled.
    except Exception as error:
        raise unexpected(error) from error


def unexpected(error: BaseException) -> TemporaryError:
    log.error("Unexpected error while driving a backend", exc_info=error)
    return TemporaryError(
        f"An internal error ({type(error).__name__}); the gateway's log has more."
    )
