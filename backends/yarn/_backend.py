import asyncio
import contextlib
import functools
import getpass
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any

import skein
from traitlets import Integer, List, Type, Unicode

from gateway_server._http_client import HttpClient
from gateway_server.backends import (
    Backend,
    BackendContext,
    BackendError,
    ClusterConfig,
    Handle,
    Identity,
    Launch,
    LogChunk,
    Member,
    Observation,
    PermanentError,
    Role,
    Settings,
    Shape,
    State,
    TemporaryError,
)
from gateway_server.models import User
from gateway_server.traits import Duration, format_size

from .._log_limit import LogLimit
from .._shared_poll import SharedPoll
from . import _status, _workers
from ._application import MASTER_LOG, application, application_name, member_settings
from ._applications import Applications
from ._cluster_config import YarnClusterConfig
from ._heartbeat import heartbeat_files
from ._keeper import EXIT_LINE
from ._logs import read_log
from ._skein import Skein
from ._web import LogLocation, YarnWeb
from ._workers import WorkerContainers

_SYSTEM_USERS = "root bin daemon nobody hadoop hdfs yarn mapred hive hbase spark oozie zookeeper"
_NODES_FRESH_FOR = 30


@dataclass(slots=True)
class _ClusterCache:
    """What was learned of one cluster, and would be costly or impossible to ask for again."""

    credentials: Mapping[str, str] | None = None
    logs: dict[str, LogLocation] = field(default_factory=dict)
    exits: dict[str, Observation] = field(default_factory=dict)


class YarnBackend(Backend):
    """Runs each cluster as one YARN application of the user who asks."""

    kind = "yarn"
    identity = Identity.REQUESTER
    starts_workers_from = State.RUNNING  # Only the application's master can add containers.

    cluster_config_class = Type(YarnClusterConfig, klass=YarnClusterConfig).tag(config=True)
    principal = Unicode(None, allow_none=True, help="The gateway's Kerberos principal.").tag(
        config=True
    )
    keytab = Unicode(None, allow_none=True, help="The keytab of that principal.").tag(config=True)
    system_users = List(
        Unicode(),
        _SYSTEM_USERS.split(),
        help="They cannot run clusters, nor can the gateway's own user.",
    ).tag(config=True)
    app_client_cache_max_size = Integer(
        100, min=1, help="Most connections to application masters that are kept open."
    ).tag(config=True)
    master_heartbeat = Duration(
        1,
        help="How often each application master speaks to the ResourceManager, up to 5 "
        "seconds. A new worker waits for two heartbeats.",
    ).tag(config=True, positive=True)
    max_log_size = LogLimit().tag(config=True)
    request_timeout = Duration(
        15,
        help="The limit for each question to YARN. A submit has `call_timeout`.",
    ).tag(config=True, positive=True)
    call_timeout = Duration("5 minutes", help="Longer here, for large files.").tag(
        config=True, positive=True
    )
    cluster_start_timeout = Duration(
        "10 minutes", help="Longer here, for the queue and for unpacking an environment."
    ).tag(config=True, positive=True)
    worker_start_timeout = Duration("5 minutes", help="Longer here, for unpacking.").tag(
        config=True, positive=True
    )
    cluster_status_period = Duration(10, help="Shorter here, as YARN gives no hints.").tag(
        config=True, positive=True
    )
    worker_status_period = Duration(10, help="The same.").tag(config=True, positive=True)

    async def setup(self, context: BackendContext) -> None:
        if bool(self.principal) != bool(self.keytab):
            raise PermanentError("Kerberos needs both c.YarnBackend.principal and keytab.")
        own = self.principal or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()
        self._own_user = re.split("[/@]", own)[0]
        self._tag = f"cluster-gateway-{context.label}"
        self._caches = defaultdict[str, _ClusterCache](_ClusterCache)
        login = {"principal": self.principal or None, "keytab": self.keytab or None}
        log_file = context.state_directory / f"skein-{context.label}.log"
        self._skein = Skein(login, log_file, self.request_timeout, self.app_client_cache_max_size)
        self._master_files = heartbeat_files(context.state_directory, self.master_heartbeat)
        self._applications = Applications(self._skein, self._tag)
        live_nodes = methodcaller("get_nodes", ["RUNNING", "UNHEALTHY", "DECOMMISSIONING"])
        self._nodes = SharedPoll(lambda: self._skein.driver(live_nodes))
        await self._skein.driver(lambda _: None)
        self._web = YarnWeb(login, self.request_timeout, HttpClient(config=self.config))
        await self._web.open()

    async def cleanup(self) -> None:
        self._applications.close()
        self._nodes.close()
        await self._web.close()
        await self._skein.close()

    async def validate(self, config: ClusterConfig, owner: User, role: Role) -> Settings:
        assert isinstance(config, YarnClusterConfig)
        if not re.fullmatch(r"\w[\w.-]*", owner.name, re.ASCII):
            raise PermanentError(f"{owner.name!r} cannot be the name of a Hadoop user.")
        if owner.name.lower() in (name.lower() for name in [*self.system_users, self._own_user]):
            raise PermanentError(f"{owner.name!r} is a system account and cannot run clusters.")
        settings = await asyncio.to_thread(member_settings, config, role)
        # Asking for too large a container would bring down the application master that asks.
        memory, cores = await self._web.largest_container(settings["queue"], owner.name)
        memory = config.max_container_memory // 2**20 if config.max_container_memory else memory
        cores = config.max_container_cores or cores
        beyond = f"more than YARN's maximum allocation in the queue {settings['queue']}"
        if settings["memory_mb"] > memory:
            needed, most = (format_size(mb * 2**20) for mb in (settings["memory_mb"], memory))
            raise PermanentError(f"The {role} needs {needed}, {beyond}, which is {most}.")
        if settings["vcores"] > cores:
            raise PermanentError(
                f"The {role} needs {settings['vcores']} cores, {beyond}, which is {cores}."
            )
        return settings

    async def start_cluster(self, scheduler: Launch, groups: Mapping[str, Shape]) -> Handle:
        spec = application(scheduler, groups, self._tag, self._own_user, self.max_log_size)
        spec.master.files |= self._master_files
        self._cache_of(scheduler.member)
        try:
            submitted = await self._skein.driver_as_user(
                lambda driver: driver.submit_within(spec, self.call_timeout)
            )
        except (skein.DriverError, ValueError) as error:
            raise await self._why_refused(scheduler.member, error) from error
        return {"version": 1, "application": submitted}

    async def stop_cluster(self, scheduler: Member) -> None:
        # Also one that has ended: skein's kill deletes the staged files, which hold keys.
        for report in await self._applications.all_of(scheduler):
            try:
                kill = methodcaller("kill_application", report.id, report.user)
                await self._skein.driver_as_user(kill)
            except skein.DriverError as error:
                if _status.is_active(report):
                    raise _status.refusal(error) from error
        self._caches.pop(scheduler.cluster, None)

    async def check_clusters(self, schedulers: Sequence[Member]) -> Mapping[str, Observation]:
        reports = await asyncio.gather(*map(self._applications.of, schedulers))
        for scheduler, report in zip(schedulers, reports, strict=True):
            if _status.is_active(report):
                self._cache_of(scheduler)
        return {
            m.name: _status.observe_application(r) for m, r in zip(schedulers, reports, strict=True)
        }

    async def start_worker(self, worker: Launch) -> Handle:
        report = await self._applications.of(worker.member)
        if not _status.is_running(report):
            raise TemporaryError("Its application is not running.")
        container = await self._call_master(
            report, worker.member, lambda m: _workers.add(m, worker)
        )
        return {"version": 1, "container": container}

    async def stop_worker(self, worker: Member) -> None:
        if _status.is_running(report := await self._applications.of(worker)):
            await self._call_master(report, worker, lambda master: _workers.kill(master, worker))
        if cache := self._caches.get(worker.cluster):
            cache.logs.pop(worker.name, None)
            cache.exits.pop(worker.name, None)

    async def check_workers(self, workers: Sequence[Member]) -> Mapping[str, Observation]:
        by_cluster = defaultdict(list)
        for worker in workers:
            by_cluster[worker.cluster].append(worker)
        answers = await asyncio.gather(*map(self._check_workers_of_one, by_cluster.values()))
        return {name: seen for answer in answers for name, seen in answer.items()}

    async def read_log(self, member: Member, limit: int, cursor: str | None = None) -> LogChunk:
        location = None
        if member.role is Role.WORKER:
            location = await self._find_workers_log(member)
        elif (report := await self._applications.of(member)) and (
            _status.is_running(report) or not _status.is_active(report)
        ):
            location = LogLocation(report.id, member.owner, MASTER_LOG)
        if location is None:
            return LogChunk(b"", cursor or "")
        return await read_log(functools.partial(self._web.log_part, location), limit, cursor)

    async def list_members(self) -> Sequence[Member]:
        members = []
        for report in await self._applications.active():
            cluster = report.name.removeprefix(application_name(""))
            scheduler = Member(f"{cluster}-scheduler", Role.SCHEDULER, cluster, report.user)
            with contextlib.suppress(BackendError):
                if _status.is_running(report) and cluster in self._caches:
                    containers = await self._call_master(report, scheduler, WorkerContainers.read)
                    members += [
                        Member(
                            name,
                            Role.WORKER,
                            cluster,
                            report.user,
                            handle={"version": 1, "container": id},
                        )
                        for name, id in containers.active(cluster).items()
                    ]
            members.append(scheduler)
        return members

    async def _find_workers_log(self, worker: Member) -> LogLocation | None:
        cache = self._cache_of(worker)
        if worker.name not in cache.logs:
            await self._check_workers_of_one([worker])
        if location := cache.logs.get(worker.name):
            return await self._with_node_id(location)
        report = await self._applications.of(worker)
        if report is None or _status.is_active(report):
            return None
        # The application has ended, and with it the master that knew the worker's container.
        containers = await self._web.containers_by_member(report.id, worker.owner)
        if container := containers.get(worker.name):
            return LogLocation(report.id, worker.owner, f"{worker.group}.log", container)
        return None

    async def _with_node_id(self, location: LogLocation) -> LogLocation:
        if self.keytab:  # Without Kerberos the node answers, whatever the ResourceManager does.
            with contextlib.suppress(BackendError, skein.DriverError):
                for node in await self._nodes.recent(_NODES_FRESH_FOR):
                    if node.http_address == location.node:
                        return replace(location, node_id=node.id)
        return location

    async def _check_workers_of_one(self, workers: Sequence[Member]) -> dict[str, Observation]:
        try:
            report = await self._applications.of(workers[0])
            if not _status.is_running(report):
                ended = Observation(State.ABSENT, "Its application has ended.")
                return {
                    w.name: Observation(State.UNKNOWN) if _status.is_active(report) else ended
                    for w in workers
                }
            containers = await self._call_master(
                report, workers[0], lambda m: WorkerContainers.read(m, workers)
            )
        except BackendError as error:
            return {worker.name: Observation(State.UNKNOWN, str(error)) for worker in workers}
        seen = await asyncio.gather(
            *(self._observe(w, report, containers.container_of(w)) for w in workers)
        )
        return {worker.name: one for worker, one in zip(workers, seen, strict=True)}

    async def _observe(self, worker: Member, report: Any, container: Any) -> Observation:
        cache, seen = self._cache_of(worker), _status.observe_container(container, report.queue)
        if container is None or not container.yarn_container_id or seen.code == "killed":
            return seen
        location = cache.logs[worker.name] = LogLocation(
            report.id,
            worker.owner,
            f"{container.service_name}.log",
            container.yarn_container_id,
            container.yarn_node_http_address,
        )
        if seen.state is not State.EXITED or seen.code or seen.exit_status is not None:
            return seen
        if worker.name not in cache.exits:
            cache.exits[worker.name] = seen
            tail = await self._web.last_bytes_on_node(await self._with_node_id(location), 100)
            if status := re.search(rf"{EXIT_LINE} (-?\d+)\n$".encode(), tail):
                cache.exits[worker.name] = seen = Observation(
                    State.EXITED, exit_status=int(status[1])
                )
        return cache.exits.get(worker.name, seen)

    async def _call_master(self, report: Any, member: Member, call: Callable[[Any], Any]) -> Any:
        if (credentials := self._cache_of(member).credentials) is None:
            raise TemporaryError("The gateway has no credentials for its application master.")
        try:
            return await self._skein.master(report, credentials, call)
        except skein.ApplicationError as error:
            raise TemporaryError(f"Its application master failed: {error}") from error

    async def _why_refused(self, scheduler: Member, error: Exception) -> BackendError:
        """For a submit that the ResourceManager rejects, Hadoop 3.4 tells the client nothing."""
        with contextlib.suppress(BackendError):
            if (report := await self._applications.of(scheduler)) and report.diagnostics:
                return _status.refusal(Exception(report.diagnostics))
            queues = await self._skein.driver(lambda driver: driver.get_all_queues())
            names, queue = sorted(q.name for q in queues), scheduler.settings["queue"]
            # The FairScheduler names its queues by their paths.
            leaves = {name.rpartition(".")[2] for name in names}
            if str(error).endswith("null") and queue.rpartition(".")[2] not in leaves:
                return PermanentError(
                    f"YARN has no queue {queue!r}. It has: {', '.join(names)}.", "yarn_refused"
                )
        return _status.refusal(error)

    def _cache_of(self, member: Member) -> _ClusterCache:
        cache = self._caches[member.cluster]
        cache.credentials = member.settings.get("credentials", cache.credentials)
        return cache
