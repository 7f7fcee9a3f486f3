"""The methods of `GatewayCluster`."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from .._clusters.adapting import Adapting
from .._clusters.request import own_keywords
from .._clusters.waiting import until_workers
from .._engines import Connection, DaskConnection, SparkConnection, find_engine
from .._errors import GatewayClusterError, GatewayRequestError
from .._member_reports import MemberReport, parse_member
from .._modes import ModeT, blocking_or_async
from .._reports import ClusterReport, Event
from .._settings import seconds
from .._software import PyFiles, SoftwareChoice, SoftwareSource, sync_cluster
from .._transport.background import background
from .cluster_joining import ClusterJoining

if TYPE_CHECKING:
    from distributed import Client
    from pyspark.sql.connect.session import SparkSession

_CLIENT_CLOSE_TIMEOUT = 5

_Connection = TypeVar("_Connection", bound=Connection)


class ClusterHandle(ClusterJoining[ModeT]):
    """All of `GatewayCluster` but its constructors."""

    def get_client(self, set_as_default: bool = True) -> Client:
        """Make a `distributed.Client` of this cluster. It is closed when the cluster is.

        Args:
            set_as_default: Whether `compute()` uses this client unless it is told otherwise.

        Returns:
            The client. If the cluster is asynchronous, await it or use `async with`.

        Raises:
            GatewayClusterError: The cluster is not running.
            GatewayRequestError: The cluster's engine is not Dask.
            OSError: The scheduler cannot be reached.
        """
        self._connection(DaskConnection)
        from .._clusters.dask_client import ClusterClient

        client = ClusterClient(self, set_as_default=set_as_default, asynchronous=self.asynchronous)
        self._clients.add(client)
        return client

    def get_spark_session(self) -> SparkSession:
        """Make a Spark Connect session of this cluster. It is stopped when the cluster is closed.

        Returns:
            The session. It blocks even if the cluster is asynchronous, so do not await it.

        Raises:
            GatewayClusterError: The cluster is not running.
            GatewayRequestError: The cluster's engine is not Spark, or it was made for a job.
            GatewayError: The extra `spark` is not installed.
        """
        return self._connection(SparkConnection).session()

    @blocking_or_async
    def scale(
        self,
        n: int | None = None,
        *,
        cores: float | None = None,
        memory: int | str | None = None,
        group: str | None = None,
        wait_in_line: bool = False,
        **kwargs: Any,
    ) -> None:
        """Set the number of workers and stop adapting, without waiting for the workers.

        A number above the admin's caps or your quota is lowered, with a `GatewayWarning`. Surplus
        Dask workers first hand over their results. If the cluster is asynchronous, await the call.

        Args:
            n: The number of workers.
            cores: Instead of `n`: ask for enough workers to have this many cores together.
            memory: Instead of `n`: the same for memory, as bytes or text such as `"200 GB"`.
            group: The worker group to scale. By default the first.
            wait_in_line: Get the workers for which a quota has no room now as room comes free,
                instead of going without them.
            **kwargs: Ignored.

        Raises:
            GatewayRequestError: The size is missing or not valid, or the group is unknown or is
                one of joined workers.
            GatewayClusterError: The cluster is stopping or has ended.
        """
        api = self.gateway._api
        return self._change(
            lambda name: api.scale(name, n, cores, memory, group, wait_in_line=wait_in_line)
        )

    @blocking_or_async
    def adapt(
        self,
        minimum: int | None = None,
        maximum: int | None = None,
        active: bool = True,
        *,
        group: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Let the number of workers follow the load, also after this program has ended.

        If the cluster is asynchronous, await the call. As with Dask's own clusters, the request is
        sent even if you do not.

        Args:
            minimum: The fewest workers. By default 0.
            maximum: The most workers. By default as many as the admin allows.
            active: Pass False to stop adapting and keep the present number of workers.
            group: The worker group that adapts. By default the first.
            **kwargs: Ignored.

        Raises:
            GatewayRequestError: `minimum` is above `maximum`, or the group is unknown.
            GatewayClusterError: The cluster is stopping or has ended.
        """
        api = self.gateway._api

        def request(name: str) -> Coroutine[Any, Any, ClusterReport]:
            return api.adapt(name, minimum, maximum, active, group)

        if not self.asynchronous:
            return self._change(request)
        under_way = background().submit(self._tracker.change(request))
        return cast(None, Adapting(under_way, minimum or 0, maximum))

    @blocking_or_async
    def wait_for_workers(
        self, n_workers: int, timeout: float | str | None = None, *, group: str | None = None
    ) -> None:
        """Wait until enough workers are ready. If the cluster is asynchronous, await the call.

        An adaptive Dask cluster grows to that many meanwhile, within its maximum.

        Args:
            n_workers: How many worker processes to wait for.
            timeout: Seconds, or text such as `"5 minutes"`. By default there is no limit.
            group: Count only this worker group. By default all count together. A group of joined
                workers, such as `joined`, need not exist yet.

        Raises:
            WorkerStartError: Workers keep failing to start.
            GatewayClusterError: The cluster is stopping or has ended.
            GatewayRequestError: The cluster may not have that many, or the group is unknown.
            GatewayTimeoutError: The workers were not ready within `timeout`.
        """
        limit = seconds("timeout", timeout)

        async def wait(name: str) -> ClusterReport:
            async with self._tracker.signalling_demand(n_workers, group):
                return await until_workers(self.gateway._api, name, n_workers, limit, group)

        return self._change(wait)

    @blocking_or_async
    def sync(
        self,
        software: SoftwareSource | None = None,
        py_files: PyFiles | None = None,
        *,
        timeout: float | str | None = None,
        wait_in_line: bool = False,
    ) -> None:
        """Give the running cluster your present packages and code, and wait until it has them.

        The next task sees your new code. A worker that has already imported a package which has
        changed is replaced, and hands over its results. Only the owner may call this. If the
        cluster is asynchronous, await the call.

        Args:
            software: As for `Gateway.new_cluster`. It takes the place of the packages that the
                cluster was given. By default what this object last sent is read again, or else
                `"sync"`. If another program gave the cluster something else, you must choose.
            py_files: As for `Gateway.new_cluster`, and by default also those that were last sent.
            timeout: Seconds, or text such as `"5 minutes"`. By default there is no limit.
            wait_in_line: If a quota has no room for the build, wait until it has.

        Raises:
            GatewayClusterError: The packages could not be built, and the cluster is as it was. Or
                Python or Dask itself would change, for which a new cluster is needed.
            GatewayRequestError: A file cannot be read, or a requirement is not valid.
            QuotaError: Your quota has no room for the build, or your storage is full.
            GatewayTimeoutError: The cluster did not have the software within `timeout`.
        """
        limit, api = seconds("timeout", timeout), self.gateway._api

        async def send(name: str) -> ClusterReport:
            choice = await own_keywords(api, self._tracker.software or SoftwareChoice())
            choice = SoftwareChoice(software or choice.software, py_files or choice.py_files)
            report = await sync_cluster(api, await api.get(name), choice, limit, wait_in_line)
            self._tracker.software = choice
            return report

        return self._change(send)

    @blocking_or_async
    def reset_dashboard_link(self) -> None:
        """Revoke `dashboard_link`, close the pages that use it, and make a new link.

        If the cluster is asynchronous, await the call.

        Raises:
            GatewayClusterError: The cluster is stopping or has ended.
        """
        return self._change(self.gateway._api.reset_dashboard_link)

    @blocking_or_async
    def share(
        self, user: str | None = None, *, group: str | None = None, access: str = "view"
    ) -> None:
        """Share the cluster with a user or a group of users, or change what they may do.

        Whoever may use a cluster can run code as you, and only stopping the cluster revokes the
        credentials that they have fetched. If the cluster is asynchronous, await the call.

        Args:
            user: The user to share it with.
            group: Instead of `user`: the group of users to share it with.
            access: `"view"` for its report, events, logs and dashboard, or `"use"` to let them
                also scale it and run code on it.

        Raises:
            GatewayRequestError: You gave both `user` and `group` or neither, or an unknown access.
            GatewayClusterError: The cluster has ended, or has as many shares as it can have.
        """
        return self._change(lambda name: self.gateway._api.share(name, user, group, access))

    @blocking_or_async
    def unshare(self, user: str | None = None, *, group: str | None = None) -> None:
        """Take a share back, which ends its requests, dashboard link and connections at once.

        If the cluster is asynchronous, await the call.

        Args:
            user: The user who loses access.
            group: Instead of `user`: the group of users that loses access.

        Raises:
            GatewayRequestError: You gave both `user` and `group`, or neither.
        """
        return self._change(lambda name: self.gateway._api.unshare(name, user, group))

    @blocking_or_async
    def members(self) -> list[MemberReport]:
        """Fetch the scheduler and the workers, with the backend and the host of each.

        Returns:
            A report for each, also for some that have ended. If the cluster is asynchronous,
            await it.
        """
        api = self.gateway._api

        async def fetch() -> list[MemberReport]:
            report = await api.get(await self._tracker.started_name())
            return [parse_member(raw, report) for raw in await api.members(report.name)]

        return self.gateway._run(fetch)

    @blocking_or_async
    def events(self) -> list[Event]:
        """Fetch the cluster's history, also after it has ended.

        Returns:
            The events, oldest first. If the cluster is asynchronous, await it.
        """
        return cast("list[Event]", self.gateway.events(str(self.name)))

    @blocking_or_async
    def get_logs(
        self,
        cluster: bool = True,
        scheduler: bool = True,
        workers: bool | Iterable[str] = True,
        *,
        tail: int | None = None,
    ) -> dict[str, str]:
        """Fetch the output of the scheduler and the workers, also after they have ended.

        Args:
            cluster: Whether to include the cluster's events, as text.
            scheduler: Whether to include the scheduler's output.
            workers: Whether to include all workers' output, or the names of the workers to include.
            tail: Keep only this many of the last lines of each member's output.

        Returns:
            Text by name: `cluster` for the events, `scheduler`, `worker-1` and so on. If the
            cluster is asynchronous, await it.

        Raises:
            ClusterNotFoundError: The cluster has no worker that you named.
        """
        logs = self.gateway.get_logs(str(self.name), cluster, scheduler, workers, tail=tail)
        return cast("dict[str, str]", logs)

    @blocking_or_async
    def close(self, shutdown: bool | None = None) -> None:
        """Close this object and its clients. If the cluster is asynchronous, await the call.

        Closing twice is harmless. If the gateway cannot be reached, this only logs a warning.

        Args:
            shutdown: Whether to stop the cluster too. By default `shutdown_on_close` decides.
        """
        return self._close_with(lambda: self._tracker.close(shutdown))

    @blocking_or_async
    def shutdown(self) -> None:
        """Close this object and its clients, and ask the gateway to stop the cluster.

        If the cluster is asynchronous, await the call.

        Raises:
            GatewayError: The gateway could not be reached, or refused.
        """
        return self._close_with(self._tracker.stop_cluster)

    def __enter__(self) -> Self:
        if self.asynchronous:
            raise TypeError("This cluster is asynchronous; use 'async with'.")
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        await background().run_async(self._tracker.start)
        return self

    async def __aexit__(self, *exception: object) -> None:
        if inspect.isawaitable(closing := self.close()):
            await closing

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    def _connection(self, kind: type[_Connection]) -> _Connection:
        """Return the connection to the scheduler, if the cluster runs and has such an engine."""
        report, connection = self.report, self._tracker.connection
        if self.status != "running" or report is None:
            reason = report.reason if report else None
            message = f"The cluster is {self.status}, not running. {reason or ''}"
            raise GatewayClusterError(message.strip(), self.name, reason)
        if not isinstance(connection, kind):
            call = find_engine(report.engine).connect_with
            advice = f"Use {call}." if call else "This client cannot connect to it."
            raise GatewayRequestError(f"This cluster's engine is {report.engine}. {advice}")
        return connection

    def _change(self, request: Callable[[str], Coroutine[Any, Any, ClusterReport]]) -> None:
        return self.gateway._run(self._tracker.change, request)

    def _close_with(self, finish: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def close_on_loop() -> None:
            for client in list(self._clients):
                with contextlib.suppress(OSError):
                    await asyncio.wait_for(client.close(), _CLIENT_CLOSE_TIMEOUT)
            await background().run_async(finish)

        if self.asynchronous or background().is_current:
            return cast(None, close_on_loop())
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.close(timeout=_CLIENT_CLOSE_TIMEOUT)
        return background().run(finish)
