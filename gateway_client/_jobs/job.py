from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any

from gateway_agent.job import results

from .._job_reports import JobStatus
from .._settings import seconds
from .._transport.background import background

if TYPE_CHECKING:
    from .._gateway.job_methods import GatewayJobs


class Job:
    """A job on a gateway, from its `submit_job` or `get_job`. It goes on without this object.

    If the gateway is asynchronous, await whatever a method returns.
    """

    def __init__(self, gateway: GatewayJobs, id: str, owner: str) -> None:
        self._gateway, self.id, self.owner = gateway, id, owner
        self._api = gateway._api.jobs

    def report(self) -> Any:
        """A fresh `JobReport`."""
        return self._gateway._run(self._api.get, self.id, self.owner)

    def status(self) -> Any:
        """`waiting`, `running`, `done`, `failed` or `stopped`."""

        async def fetch() -> JobStatus:
            return (await self._api.get(self.id, self.owner)).status

        return self._gateway._run(fetch)

    def wait(self, timeout: float | str | None = None) -> Any:
        """Its `JobReport`, once it has ended in any way. Raises `GatewayTimeoutError`."""
        limit = seconds("timeout", timeout)
        return self._gateway._run(self._api.until_ended, self.id, self.owner, limit)

    def result(self, timeout: float | str | None = None) -> Any:
        """Wait, and return what the callable returned, or the bytes of a script's result file.

        Raises `JobError` if the job failed or was stopped.
        """
        limit = seconds("timeout", timeout)

        async def fetch() -> tuple[str | None, bytes]:
            return await self._api.result(await self._api.until_ended(self.id, self.owner, limit))

        async def load(fetching: Any) -> Any:
            return results.load(*await fetching)

        # Not on the background thread, where unpickling could hold up leases.
        fetched = self._gateway._run(fetch)
        return results.load(*fetched) if isinstance(fetched, tuple) else load(fetched)

    def logs(self, *, tail: int | None = None, attempt: int | None = None) -> Any:
        """The program's output as text: of the latest attempt, or of one counted from 1."""
        query = {"owner": self.owner, "tail": tail, "attempt": attempt}
        return self._gateway._run(lambda: self._api.log(self.id, **query))

    def follow_logs(self, *, tail: int | None = None) -> Any:
        """Pieces of the output, until the job ends. If asynchronous, use `async for`."""
        pieces = self._api.follow_log(self.id, owner=self.owner, tail=tail)

        async def take() -> str | None:
            return await anext(pieces, None)

        async def close() -> None:
            with contextlib.suppress(RuntimeError):  # It is being cancelled, which closes it too.
                await pieces.aclose()

        def blocking() -> Iterator[str]:
            try:
                yield from filter(None, iter(lambda: self._gateway._run(take), None))
            finally:
                background().submit(close())

        async def awaited() -> AsyncIterator[str]:
            try:
                while (piece := await self._gateway._run(take)) is not None:
                    if piece:
                        yield piece
            finally:
                background().submit(close())

        return awaited() if self._gateway._asynchronous else blocking()

    def stop(self, reason: str | None = None) -> Any:
        """Have it stopped, with all its processes. One that has ended is no error."""

        async def stop() -> None:
            await self._api.stop(self.id, self.owner, reason)

        return self._gateway._run(stop)

    def delete(self) -> Any:
        """Delete a job that has ended, with its result and logs. Its id can then be used again."""

        async def delete() -> None:
            await self._api.delete(self.id, self.owner)

        return self._gateway._run(delete)

    def __repr__(self) -> str:
        return f"Job<{self.id}>"
