import asyncio
import contextvars

from gateway_server._config import build_site
from gateway_server._errors import Unavailable
from gateway_server._reconciler import Leadership
from gateway_server._registry import Database, Profile, Registry
from gateway_server._services import (
    Admission,
    Agents,
    Clusters,
    Costs,
    Drivers,
    JobAdmission,
    JobOutputs,
    JobRetries,
    Jobs,
    MapItems,
    NotificationSender,
    Origins,
    ScheduleOwners,
    Schedules,
    SoftwareAdmission,
    Spares,
    Ticker,
)

from .loop import Owner


class FaultyDatabase(Database):
    """Real SQL on a connection that all gateways share, one transaction at a time."""

    def __init__(self, site, gateway):
        super().__init__()
        self.is_shared, self._site, self._gateway = site.replicas > 1, site, gateway

    def now(self, connection):
        return asyncio.get_running_loop().time() + self._site.database_host.clock_error

    async def close(self):
        pass

    async def _transact(self, work, writes, timeout):
        faults, what = self._site.faults, "a write" if writes else "a read"
        await faults.delay(3)
        await faults.step(f"before {what}")
        if faults.is_database_down or faults.strikes("lost"):
            raise ConnectionResetError("The request was lost.")
        with self._site.connection.begin():
            result = work(self._site.connection)
            if writes:
                self._site.inspect_write(self._gateway)
        await faults.delay(3)
        await faults.step(f"after {what}")
        if faults.strikes("lost"):
            raise ConnectionResetError("The reply was lost.")
        return result


class FaultySender(NotificationSender):
    def __init__(self, registry, rules, site):
        super().__init__(registry, rules, "")
        self._site = site

    async def deliver(self, notification):
        faults = self._site.faults
        await faults.step("before a notification")
        if faults.strikes("lost", 3):
            raise Unavailable("The receiver is down.")
        self._site.world.notified[notification.key] = notification.topic
        await faults.step("after a notification")


class Gateway(Owner):
    """It gets no notifications, so replicas learn of each other's writes by polling alone."""

    def __init__(self, site):
        super().__init__()
        self.registry, self._is_ready = None, False
        self.database_host = site.database_host
        self.may_pause = site.replicas > 1
        self.spawn(self._run(site))

    @property
    def is_serving(self):
        return self._is_ready and not self.is_dead

    def pause_for(self, seconds):
        loop = asyncio.get_running_loop()
        loop.call_later(seconds, self.resume, context=contextvars.Context())
        self.pause()

    def is_silent_for(self, seconds):
        now = asyncio.get_running_loop().time()
        return self.paused_at is not None and now - self.paused_at > seconds

    async def _run(self, site):
        built = build_site(site.config.copy())
        backends = built.backends
        try:
            self.registry = await Registry.open(FaultyDatabase(site, self), site.sealer)
            await self.registry.join(Profile())
        except Unavailable:
            self.kill()  # As a real start fails, to be tried again by whatever runs it.
            return
        self.agents = Agents(self.registry, backends)
        admission, limits = Admission(backends, built.engines, 1000), built.job_limits
        software = SoftwareAdmission(self.registry, built.engines, built.software)
        costs = Costs(self.registry, built.costs)
        self.clusters = Clusters(self.registry, admission, software, built.quotas, costs)
        job_admission = JobAdmission(
            self.registry,
            built.engines,
            admission,
            software,
            self.clusters,
            built.quotas,
            built.notifications,
            costs,
        )
        self.jobs = Jobs(self.registry, built.engines, job_admission, limits)
        self.drivers = Drivers(self.registry, built.engines, limits)
        self.retries = JobRetries(self.registry, self.jobs, admission)
        self.outputs, self.items = (
            JobOutputs(self.registry, limits),
            MapItems(self.registry, limits),
        )
        owners = ScheduleOwners(self.registry, Origins(built.authenticators, "secret"))
        self.schedules = Schedules(self.registry, self.jobs, owners, 10)
        self.spawn(Ticker(self.registry, self.jobs, lambda: self.schedules.runs).run())
        self.spawn(FaultySender(self.registry, built.notifications, site).run())
        self._is_ready = True
        self.spares = Spares(self.registry, backends, built.engines)
        await Leadership(
            self.registry, backends, built.engines, limits, built.software, admission.admit_on
        ).run()
