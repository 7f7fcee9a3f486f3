"""Tracks one cluster for a `GatewayCluster`. All of this runs on the background loop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from gateway_agent.messages import notice_topic

from .._api import Api
from .._engines import Access, Connection, find_engine
from .._errors import ClusterNotFoundError, GatewayAuthError, GatewayClusterError, GatewayError
from .._news import announce, announce_stop
from .._reports import ClusterReport
from .._software import SoftwareChoice
from .._transport.background import background
from .request import create_cluster
from .versions import warn_of_other_versions
from .waiting import until_running

if TYPE_CHECKING:
    from distributed import Security

log = logging.getLogger("gateway_client")

_WATCH_PAUSE = 0.25
_CLOSE_TIMEOUT = 10
_TIME_TO_LEARN_OF_STOP = 3


class TrackerState(StrEnum):
    """A state equals both its text and Dask's `Status`, with which `Client` compares it."""

    CREATED = "created"
    STARTING = "starting"
    RUNNING = "running"
    CLOSING = "closing"
    CLOSED = "closed"

    def __eq__(self, other: object) -> bool:
        return bool(self.value == getattr(other, "value", other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.value)


class ClusterTracker:
    """Creates or finds a cluster, renews its lease, keeps its report fresh, and closes it."""

    def __init__(self, api: Api, target: str | Mapping[str, Any], shutdown_on_close: bool) -> None:
        """`target` is a cluster's name, or the request that creates one."""
        self.api = api
        self.shutdown_on_close = shutdown_on_close
        self.state = TrackerState.CREATED
        self.name = target if isinstance(target, str) else None
        self.report: ClusterReport | None = None
        self.connection: Connection | None = None
        self.scheduler_address: str | None = None
        self.security: Security | None = None
        self.scheduler_info: dict[str, Any] = {}
        self.observers: list[Callable[[], None]] = []
        self.software: SoftwareChoice | None = (
            None if isinstance(target, str) else target.get("software")
        )
        """What `sync` sends again if it is told nothing else."""
        self._target = target
        self._holds_lease = False
        self._notice_topic: str | None = None
        self._finding: asyncio.Task[ClusterReport] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._leasing: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """Wait until the cluster runs. If any caller fails or is cancelled, the tracker closes."""
        if self._starting is None:
            if self._closing:
                raise GatewayClusterError("The cluster was closed before it started.", self.name)
            self.state = TrackerState.STARTING
            background().closers.add(self.close)
            self._finding = asyncio.create_task(self._get_or_create())
            self._starting = asyncio.create_task(self._start(self._finding))
        try:
            await asyncio.shield(self._starting)
        except BaseException:
            # Failing to connect is no reason to stop a cluster that somebody else made.
            is_ours = not isinstance(self._target, str) and not self._target.get("alias")
            with contextlib.suppress(GatewayError):
                await self.close(self.shutdown_on_close and is_ours)
            caller = asyncio.current_task()
            if self._starting.cancelled() and not (caller and caller.cancelling()):
                raise GatewayClusterError(
                    "The cluster was closed while it started.", self.name
                ) from None
            raise

    async def close(self, shutdown: bool | None = None) -> None:
        """Stop tracking, and either stop the cluster or release its lease."""
        shutdown = self.shutdown_on_close if shutdown is None else shutdown
        if self._closing is None:
            self.state = TrackerState.CLOSING
            self._closing = asyncio.create_task(self._close(shutdown))
        await asyncio.shield(self._closing)

    async def stop_cluster(self) -> None:
        """Close, and stop the cluster. Unlike `close`, raise if the gateway cannot be told."""
        await self.close(shutdown=True)
        if self.name and not (self.report and self.report.reason):
            with contextlib.suppress(ClusterNotFoundError):
                self.report = await self.api.stop(self.name)

    async def change(self, request: Callable[[str], Coroutine[Any, Any, ClusterReport]]) -> None:
        """Make a request about the cluster, once it has a name, and record the reply."""
        await self._record(await request(await self.started_name()))

    async def started_name(self) -> str:
        if self.state in (TrackerState.CREATED, TrackerState.STARTING):
            await self.start()
        return str(self.name)

    @contextlib.asynccontextmanager
    async def signalling_demand(self, count: int, group: str | None) -> AsyncIterator[None]:
        """Keep telling the scheduler, while the block runs, that a user needs `count` workers."""

        def is_adaptive() -> bool:
            return bool(self.report and any(one.maximum for one in self.report.groups))

        async def signal() -> None:
            if self.connection:
                name = group and group.strip().lower()
                await self.connection.signal_demand(count, name, is_adaptive)

        task = asyncio.create_task(signal())
        try:
            yield
        finally:
            task.cancel()

    @property
    def stop_in_words(self) -> str | None:
        """Why the cluster has stopped, if the latest report says that it has."""
        if not (self.report and self.report.reason):
            return None
        verb = "failed" if self.report.reason.failure else "stopped"
        return f"{_title(self.report)} has {verb}. {self.report.reason.message}"

    async def learn_of_stop(self) -> None:
        """There are signs that the cluster has ended. Give the gateway a moment to say why."""
        if self._watching:
            await asyncio.wait([self._watching], timeout=_TIME_TO_LEARN_OF_STOP)

    def update_lease(self) -> None:
        """Hold a lease if `shutdown_on_close` is set, and otherwise release it."""
        if self._leasing:
            self._leasing.cancel()
        if self.report and self.state in (TrackerState.STARTING, TrackerState.RUNNING):
            self._leasing = asyncio.create_task(self._lease(self.report.name))

    async def _record(self, report: ClusterReport) -> None:
        """Keep a fresh report, and ask the scheduler about its workers if they have changed."""
        if self.report and report._raw["revision"] >= self.report._raw["revision"]:
            self.report = report
            self._pass_on_notice(report)
        count = sum(group.running * group.processes for group in report.groups)
        if self.state is TrackerState.RUNNING and report.reason:
            self.state = TrackerState.CLOSED
            announce_stop(report.name, report.alias, str(self.stop_in_words))
            await self._close_connection(is_running=False)
        elif self.state is TrackerState.RUNNING and count != len(
            self.scheduler_info.get("workers", ())
        ):
            await self._refresh_scheduler_info()
        for observer in self.observers:
            observer()

    def _pass_on_notice(self, report: ClusterReport) -> None:
        notice, told = report.notice, self._notice_topic
        self._notice_topic = notice_topic(notice.code, notice.message) if notice else None
        if notice and self._notice_topic != told:
            announce(f"{_title(report)}: {notice.message}", (report.name, self._notice_topic))

    async def _get_or_create(self) -> ClusterReport:
        if isinstance(self._target, str):
            self.report = await self.api.get(self._target)
        else:
            # The create takes the lease, so the cluster stops even if this program dies at once.
            self._holds_lease = self.shutdown_on_close
            self.report = await create_cluster(
                self.api, {**self._target, "lease": self._holds_lease}
            )
        self.name = self.report.name
        return self.report

    async def _start(self, finding: asyncio.Task[ClusterReport]) -> None:
        report = await asyncio.shield(finding)
        self.update_lease()
        engine = find_engine(report.engine)
        engine.preload()
        self.report = await self.api.with_credentials(await until_running(self.api, report))
        self.connection = engine.connection_class(self._access(self.report))
        self.scheduler_address, self.security = self.report.scheduler_address, self.report.security
        warn_of_other_versions(engine, self.report.versions)
        self.state, self.scheduler_info = TrackerState.RUNNING, {"workers": {}}
        await self._record(self.report)
        self._watching = asyncio.create_task(self._watch(self.report))

    async def _close(self, shutdown: bool) -> None:
        for task in filter(None, [self._starting, self._leasing, self._watching]):
            task.cancel()
        try:
            await self._close_connection(is_running=True)
            async with asyncio.timeout(_CLOSE_TIMEOUT):
                if self._finding:
                    await asyncio.wait([self._finding])  # A create in flight still makes a cluster.
                if self.report and not self.report.reason:
                    if shutdown:
                        self.report = await self.api.stop(self.report.name)
                    elif self._holds_lease:
                        await self.api.release_lease(self.report.name)
        except (ClusterNotFoundError, GatewayClusterError):
            pass
        except (GatewayError, TimeoutError) as error:
            consequence = " It stops when its lease ends." if self._holds_lease else ""
            log.warning(
                "Could not tell the gateway about cluster %s.%s %s", self.name, consequence, error
            )
        finally:
            self.state = TrackerState.CLOSED
            background().closers.discard(self.close)
            for observer in self.observers:
                observer()

    async def _lease(self, name: str) -> None:
        pause = 0.0
        while self.shutdown_on_close or self._holds_lease:
            try:
                if not self.shutdown_on_close:
                    await self.api.release_lease(name)
                    self._holds_lease = False
                    return
                self._holds_lease = True
                pause = await self.api.renew_lease(name) / 4
            except (ClusterNotFoundError, GatewayClusterError):
                return
            except Exception as error:  # A site's own auth class can fail for a while too.
                is_new_refusal = isinstance(error, GatewayAuthError) and pause != 1
                level = logging.WARNING if is_new_refusal else logging.DEBUG
                log.log(level, "Could not renew the lease of cluster %s: %s", name, error)
                pause = 1
            await asyncio.sleep(pause)

    async def _watch(self, report: ClusterReport) -> None:
        while report.reason is None:
            try:
                # A cluster that scales changes many times a second, and only its last state counts.
                await asyncio.sleep(_WATCH_PAUSE)
                report = await self.api.next_report(report)
            except ClusterNotFoundError:
                return
            except Exception as error:
                log.debug("Could not watch cluster %s: %r", report.name, error)
                await asyncio.sleep(1)
            else:
                await self._record(report)

    def _access(self, report: ClusterReport) -> Access:
        chain, key = str(report.tls_cert), str(report.tls_key)
        return Access(report.name, report.job, chain, key, report._streams, self.api.settings)

    async def _close_connection(self, *, is_running: bool) -> None:
        if self.connection:
            await self.connection.close(is_running=is_running)

    async def _refresh_scheduler_info(self) -> None:
        if self.connection and (info := await self.connection.scheduler_info()):
            self.scheduler_info = info


def _title(report: ClusterReport) -> str:
    return f"Cluster {report.alias or report.name}"
