"""`Job`, through which a program follows a job and fetches its result."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Awaitable, Iterator
from pathlib import Path
from typing import Any, overload

from gateway_agent.job import results

from .._api import ApiClient
from .._api.downloads import save
from .._api.jobs import JobApi
from .._job_reports import JobReport, JobStatus
from .._modes import Asynchronous, Blocking, HasMode, ModeT, blocking_or_async
from .._settings import seconds
from .._use_reports import UseReport, parse_use
from .iterating import iterate


class Job(HasMode[ModeT]):
    """A job on a gateway. Get one from `Gateway.submit_job` or `Gateway.get_job`.

    The job goes on without this object, and without this program. Every method sends a request,
    so it can raise the same errors as those of `Gateway`, and `JobNotFoundError` once the job has
    been deleted.

    Attributes:
        id: The job's id, which is unique among its owner's jobs.
        owner: The name of the user who submitted it.
    """

    def __init__(self, gateway: ApiClient[ModeT], id: str, owner: str) -> None:
        self._gateway = gateway
        self.id = id
        self.owner = owner

    @property
    def _api(self) -> JobApi:
        return self._gateway._api.jobs

    @blocking_or_async
    def report(self) -> JobReport:
        """Fetch the job's present state.

        Returns:
            A new report. If the gateway is asynchronous, await it.
        """
        return self._gateway._run(self._api.get, self.id, self.owner)

    @blocking_or_async
    def get_use(self, attempt: int | None = None) -> UseReport:
        """Fetch what the job's driver, and the workers of its own cluster, have really used.

        Args:
            attempt: Which attempt, or which driver of a map, counted from 1. By default the latest.

        Returns:
            The report. If the gateway is asynchronous, await it.
        """

        async def fetch() -> UseReport:
            query = {"owner": self.owner, "attempt": attempt}
            return parse_use(
                await self._gateway._api.call("GET", "/jobs", self.id, "use", query=query)
            )

        return self._gateway._run(fetch)

    @blocking_or_async
    def status(self) -> JobStatus:
        """Fetch the job's status.

        Returns:
            `waiting`, `running`, `done`, `failed` or `stopped`. If the gateway is asynchronous,
            await it.
        """

        async def fetch() -> JobStatus:
            return (await self._api.get(self.id, self.owner)).status

        return self._gateway._run(fetch)

    @blocking_or_async
    def wait(self, timeout: float | str | None = None) -> JobReport:
        """Wait until the job has ended. A job that failed or was stopped raises no error here.

        Args:
            timeout: Seconds, or text such as `"5 minutes"`. By default there is no limit.

        Returns:
            The final report. If the gateway is asynchronous, await it.

        Raises:
            GatewayTimeoutError: The job had not ended within `timeout`. It goes on.
        """
        limit = seconds("timeout", timeout)
        return self._gateway._run(self._api.until_ended, self.id, self.owner, limit)

    @blocking_or_async
    def result(self, timeout: float | str | None = None) -> Any:
        """Wait until the job is done, and fetch its result.

        Args:
            timeout: Seconds, or text such as `"5 minutes"`. By default there is no limit.

        Returns:
            What the callable returned. For a script or a command, the bytes that it wrote to the
            file `$CLUSTER_GATEWAY_RESULT`, or None if it wrote no such file. If the gateway is
            asynchronous, await it.

        Raises:
            JobError: The job failed or was stopped.
            GatewayTimeoutError: The job had not ended within `timeout`. It goes on.
            GatewayAuthError: The job is another user's. Not even an admin may read its result.
        """
        limit = seconds("timeout", timeout)

        async def fetch() -> tuple[str | None, bytes]:
            return await self._api.result(await self._api.until_ended(self.id, self.owner, limit))

        async def load(fetching: Awaitable[tuple[str | None, bytes]]) -> object:
            return results.load(*await fetching)

        # The caller's thread unpickles, because on the background thread that could delay leases.
        fetched = self._gateway._run(fetch)
        return results.load(*fetched) if isinstance(fetched, tuple) else load(fetched)

    @blocking_or_async
    def save_result(self, path: str | os.PathLike[str], timeout: float | str | None = None) -> None:
        """Wait until the job is done, and write its result to a file without holding it in memory.

        The file gets the result as it is stored: as bytes, JSON or a pickle. It is empty if the job
        has no result. It appears, or replaces one that exists, only once it is whole. If the
        gateway is asynchronous, await this method.

        Args:
            path: The file to write. Its directory must exist.
            timeout: How long to wait for the job: seconds, or text such as `"5 minutes"`.

        Raises:
            OSError: The file cannot be written.
            JobError: The job failed or was stopped.
            GatewayTimeoutError: The job had not ended within `timeout`. It goes on.
            GatewayAuthError: The job is another user's.
        """
        limit, target = seconds("timeout", timeout), Path(path).expanduser().absolute()

        async def fetch() -> None:
            report = await self._api.until_ended(self.id, self.owner, limit)
            await save(self._api.result_pieces(report), target)

        return self._gateway._run(fetch)

    @blocking_or_async
    def outputs(self) -> dict[str, int]:
        """List the files that the job has kept so far.

        Returns:
            Their sizes in bytes, by their paths. Those of a map's item begin with its index, and
            those of a pipeline's step with its name. If the gateway is asynchronous, await it.

        Raises:
            GatewayAuthError: The job is another user's.
        """

        async def fetch() -> dict[str, int]:
            report = await self._api.get(self.id, self.owner)
            return {o.name: o.size for o in await self._gateway._api.job_contents.outputs(report)}

        return self._gateway._run(fetch)

    @blocking_or_async
    def download(
        self, directory: str | os.PathLike[str] = ".", timeout: float | str | None = None
    ) -> list[Path]:
        """Wait until the job has ended, and fetch its outputs, also if it has failed.

        Each file appears, or replaces one that exists, only once it is whole. Nothing is written
        outside `directory`, not even through a link in it.

        Args:
            directory: Where the files go, under the paths that `outputs` gives. It is made if
                it is missing.
            timeout: How long to wait for the job: seconds, or text such as `"5 minutes"`.

        Returns:
            The paths of the files. If the gateway is asynchronous, await it.

        Raises:
            OSError: A file cannot be written.
            GatewayTimeoutError: The job had not ended within `timeout`. It goes on.
            GatewayAuthError: The job is another user's.
        """
        limit, target = seconds("timeout", timeout), Path(directory).expanduser().absolute()

        async def fetch() -> list[Path]:
            report = await self._api.until_ended(self.id, self.owner, limit)
            return await self._gateway._api.job_contents.download(report, target)

        return self._gateway._run(fetch)

    @blocking_or_async
    def logs(self, *, tail: int | None = None, attempt: int | None = None) -> str:
        """Fetch what the program has printed so far.

        Args:
            tail: Keep only this many of the last lines.
            attempt: Which attempt's output, counted from 1. By default the latest.

        Returns:
            The output. If the gateway is asynchronous, await it.

        Raises:
            GatewayRequestError: The job has not had that many attempts.
        """
        query = {"owner": self.owner, "tail": tail, "attempt": attempt}
        return self._gateway._run(self._api.log, self.id, **query)

    @overload
    def follow_logs(self: Job[Blocking], *, tail: int | None = None) -> Iterator[str]: ...

    @overload
    def follow_logs(self: Job[Asynchronous], *, tail: int | None = None) -> AsyncIterator[str]: ...

    @overload
    def follow_logs(self, *, tail: int | None = None) -> Any: ...

    def follow_logs(self, *, tail: int | None = None) -> Iterator[str] | AsyncIterator[str]:
        """Follow the program's output until the job ends, also across a restart of the gateway.

        Args:
            tail: Begin with only this many of the last lines.

        Returns:
            An iterator over pieces of text, which need not be whole lines. If the gateway is
            asynchronous, read it with `async for`.
        """
        pieces = self._api.follow_log(self.id, owner=self.owner, tail=tail)
        return iterate(self._gateway, pieces, lambda text: filter(None, [text]))

    @blocking_or_async
    def stop(self, reason: str | None = None) -> None:
        """Ask the gateway to stop the job and all its processes, without waiting until it has.

        It is no error if the job has ended. If the gateway is asynchronous, await the call.

        Args:
            reason: Why you stop it, for its owner to read.
        """

        async def stop() -> None:
            await self._api.stop(self.id, self.owner, reason)

        return self._gateway._run(stop)

    @blocking_or_async
    def retry(self) -> None:
        """Run a job again that has failed or was stopped, and the jobs that ended because of it.

        The job keeps its id and its earlier attempts. Of a map, only the items that are not done
        run again, and of a pipeline only such steps. This does not wait for them. If the gateway
        is asynchronous, await the call.

        Raises:
            JobError: The job is done or has not ended, its files are gone, or a job that it needs
                must be retried instead.
        """

        async def retry() -> None:
            await self._api.retry(self.id, self.owner)

        return self._gateway._run(retry)

    @blocking_or_async
    def delete(self) -> None:
        """Delete a job that has ended, with all that it has kept. Its id can be used again.

        If the gateway is asynchronous, await the call.

        Raises:
            JobError: The job has not ended, or an unfinished job still needs its result.
        """

        async def delete() -> None:
            await self._api.delete(self.id, self.owner)

        return self._gateway._run(delete)

    def __repr__(self) -> str:
        return f"Job<{self.id}>"
