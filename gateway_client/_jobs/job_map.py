"""`JobMap`, through which a program gets the results of a map's items."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any, Literal, TypeAlias, cast, overload

from gateway_agent.job import results

from .._api import ApiClient
from .._api.job_contents import EndedItem
from .._api.jobs import require_done
from .._errors import GatewayRequestError, JobError
from .._job_reports import ItemCounts, JobReport
from .._modes import Asynchronous, Blocking, ModeT, blocking_or_async
from .._settings import seconds
from .iterating import iterate
from .job import Job

_Errors: TypeAlias = Literal["raise", "return"]
_Timeout: TypeAlias = float | str | None
_Piece: TypeAlias = list[EndedItem] | JobReport


class JobMap(Job[ModeT]):
    """A job that runs its program once for each of its items. Get one from `Gateway.map_jobs`.

    `Gateway.get_job` returns one too, if the job is a map.
    """

    @blocking_or_async
    def counts(self) -> ItemCounts:
        """Fetch how many items wait, run, are done and have failed.

        Returns:
            The counts. If the gateway is asynchronous, await it.
        """

        async def fetch() -> ItemCounts:
            return cast(ItemCounts, (await self._api.get(self.id, self.owner)).items)

        return self._gateway._run(fetch)

    @blocking_or_async
    def results(self, errors: _Errors = "raise", timeout: _Timeout = None) -> list[Any]:
        """Wait until the map has ended, and fetch the results of all its items.

        Args:
            errors: With `"return"`, an item that has failed or has not run is its exception.
            timeout: Seconds, or text such as `"5 minutes"`. By default there is no limit.

        Returns:
            The results in the order of the items, each as `Job.result` describes it. If the
            gateway is asynchronous, await it.

        Raises:
            Exception: What the first item that failed has raised. For a script, or if that cannot
                be unpickled here, a `JobError`.
            JobError: The map as a whole failed, or was stopped.
            GatewayTimeoutError: The map had not ended within `timeout`. It goes on.
        """
        _check(errors)
        limit = seconds("timeout", timeout)

        async def fetch() -> list[_Piece]:
            pieces = self._gateway._api.job_contents.follow_items(self.id, self.owner, limit)
            return [piece async for piece in pieces]

        def load(pieces: list[_Piece]) -> list[Any]:
            *pages, report = pieces
            items = sorted(item for page in pages for item in cast("list[EndedItem]", page))
            seen: set[int] = set()
            found = dict(self._unpack(errors, seen, items))
            found.update(self._unpack(errors, seen, report))
            return [found[index] for index in range(len(found))]

        async def load_later(fetching: Awaitable[list[_Piece]]) -> list[Any]:
            return load(await fetching)

        # The caller's thread unpickles, because on the background thread that could delay leases.
        fetched: Any = self._gateway._run(fetch)
        return (
            load(fetched) if isinstance(fetched, list) else cast("list[Any]", load_later(fetched))
        )

    @blocking_or_async
    def result(self, timeout: _Timeout = None) -> Any:
        """Do what `results` does by default."""
        return self.results(timeout=timeout)

    @overload
    def as_completed(
        self: JobMap[Blocking], errors: _Errors = ..., timeout: _Timeout = ...
    ) -> Iterator[tuple[int, Any]]: ...

    @overload
    def as_completed(
        self: JobMap[Asynchronous], errors: _Errors = ..., timeout: _Timeout = ...
    ) -> AsyncIterator[tuple[int, Any]]: ...

    @overload
    def as_completed(self, errors: _Errors = ..., timeout: _Timeout = ...) -> Any: ...

    def as_completed(
        self, errors: _Errors = "raise", timeout: _Timeout = None
    ) -> Iterator[tuple[int, Any]] | AsyncIterator[tuple[int, Any]]:
        """Fetch the results as they come. A failure is raised in its turn, and the map goes on.

        Args:
            errors: As for `results`.
            timeout: As for `results`.

        Returns:
            An iterator over pairs of an item's index and its result. If the gateway is
            asynchronous, read it with `async for`.
        """
        _check(errors)
        limit = seconds("timeout", timeout)
        pieces = self._gateway._api.job_contents.follow_items(self.id, self.owner, limit)
        return iterate(self._gateway, pieces, functools.partial(self._unpack, errors, set()))

    def _unpack(self, errors: _Errors, seen: set[int], piece: _Piece) -> Iterator[tuple[int, Any]]:
        if isinstance(piece, JobReport):
            yield from _never_run(piece, seen, errors)
            return
        for item in piece:
            seen.add(item.position)
            value = self._exception(item) if item.failure else results.load(item.format, item.data)
            if item.failure and errors == "raise":
                raise cast(Exception, value)
            yield item.position, value

    def _exception(self, item: EndedItem) -> Exception:
        with contextlib.suppress(Exception):  # Its class may be missing here, or fail to load.
            if isinstance(error := results.load(item.format, item.data), Exception):
                return error
        return JobError(f"Item {item.position} of job {self.id} failed. {item.failure}", self.id)

    def __repr__(self) -> str:
        return f"JobMap<{self.id}>"


def handle_for(client: ApiClient[ModeT], report: JobReport) -> Job[ModeT]:
    return (JobMap if report.items else Job)(client, report.id, report.owner)


def _never_run(report: JobReport, seen: set[int], errors: _Errors) -> Iterator[tuple[int, Any]]:
    total = report.items.total if report.items else None
    if total == len(seen):
        return
    try:
        require_done(report)
    except JobError as error:
        if errors == "raise" or total is None:
            raise
        yield from ((index, error) for index in range(total) if index not in seen)


def _check(errors: object) -> None:
    if errors not in ("raise", "return"):
        raise GatewayRequestError(f"errors takes 'raise' or 'return', not {errors!r:.80}.")
