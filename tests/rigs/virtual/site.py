"""Gateways, users and faults together, and what must hold among them."""

import asyncio
import contextlib
import itertools
import json
import logging
import time
from collections import Counter
from unittest import mock

import sqlalchemy as sa
from traitlets.config import Config

from gateway_server._errors import Conflict
from gateway_server._model import claim
from gateway_server._registry import Sealer
from gateway_server._services import CreateRequest, GroupRequest, Size
from gateway_server.backends import Role, State, TemporaryError
from gateway_server.models import User

from .gateway import Gateway
from .loop import Owner, VirtualLoop
from .world import FaultyBackend, World

CAP = 4
TIME_TO_CONVERGE = 900
USER = User("alice")


def simulate(faults, story, replicas=1, configure=lambda config: None):
    """Run `story(site)` among the faults, and then check that all comes right without them."""
    loop, errors = VirtualLoop(), _Errors(logging.ERROR)
    site = Site(faults, replicas)
    configure(site.config)
    with contextlib.ExitStack() as stack:
        for target, stand_in in {
            "time.time": loop.wall_time,
            "time.monotonic": loop.time,
            "secrets.token_hex": lambda size: faults.random.randbytes(size).hex(),
            "gateway_server._reconciler.executor._probe": site.probe,
            # Even these small clusters are then caught up with by their changes alone.
            "gateway_server._registry.kinds.clusters.member_rows._FEW": 0,
        }.items():
            stack.enter_context(mock.patch(target, stand_in))
        loop.set_exception_handler(lambda _, context: errors.lines.append(repr(context)))
        logging.getLogger("gateway_server").addHandler(errors)
        stack.callback(logging.getLogger("gateway_server").removeHandler, errors)
        stack.callback(site.connection.close)
        stack.enter_context(asyncio.Runner(loop_factory=lambda: loop)).run(site.run(story))
    assert not (found := site.violations + errors.lines), "\n".join(found)
    return site


class _Errors(logging.Handler):
    def __init__(self, level):
        super().__init__(level)
        self.lines = []

    def emit(self, record):
        self.lines.append(self.format(record))


class Site:
    def __init__(self, faults, replicas):
        self.faults, self.replicas = faults, replicas
        self.connection = sa.create_engine("sqlite://", poolclass=sa.NullPool).connect()
        with self.connection.begin():
            self.connection.exec_driver_sql("PRAGMA foreign_keys = ON")
        self.sealer = Sealer([Sealer.new_key()])
        self.gateways, self.violations = [], []
        self.database_host = Owner()
        self.owners, self.spares = {}, 0
        """How many spares the pools must come to have."""
        self.wanted = {}
        """Workers by acknowledged cluster; None once its stop is acknowledged."""
        self.world = World(faults, self.gateways, self._inspect_start)
        self._phases, self._spares, self._keys = {}, set(), itertools.count()
        self.config = c = Config()
        c.DaskGateway.backend_class = FaultyBackend
        c.FaultyBackend.get_world = lambda: self.world
        c.Notifications.allowed_urls = ["https://receiver.invalid/"]
        c.ClusterConfig.update(cluster_max_workers=CAP, idle_timeout=0)
        c.Backend.update(
            cluster_start_timeout="1 day",
            call_timeout=10,
            backoff_max_delay=10,
            stray_grace_period=5,
            cluster_status_period=5,
            worker_status_period=5,
        )

    @property
    def cap(self):
        return self.config.ClusterConfig.cluster_max_workers

    async def run(self, story):
        keeping = asyncio.create_task(self._keep_gateways())
        try:
            await asyncio.wait_for(story(self), 10 * TIME_TO_CONVERGE)
            self.faults.rate = 0
            self.faults.is_database_down = self.faults.is_backend_down = False
            await self.converge()
            self._inspect_history()
            for name in self.wanted:
                await self.stop(name)
            await self.converge()
        finally:
            keeping.cancel()
            for owner in (*self.gateways, self.world):
                owner.kill()

    # What a user does

    async def create(self, workers, user=USER, **asked):
        request, key = CreateRequest(workers=workers, **asked), str(next(self._keys))
        if backends := list(self.config.DaskGateway.get("backends", ())):
            groups = {"burst": GroupRequest({"backend": backends}, workers)}
            request = CreateRequest(groups=groups, **asked)
        created = await self.world.ask(lambda gateway: gateway.clusters.create(user, request, key))
        self.wanted[created.cluster.name] = min(workers, self.cap)
        self.owners[created.cluster.name] = user
        return created.cluster.name

    async def scale(self, name, workers):
        with contextlib.suppress(Conflict):  # Its scheduler was killed.
            user = self.owners[name]
            await self.world.ask(lambda gateway: gateway.clusters.scale(user, name, Size(workers)))
            self.wanted[name] = min(workers, self.cap)

    async def stop(self, name):
        await self.world.ask(lambda gateway: gateway.clusters.stop(self.owners[name], name))
        self.wanted[name] = None

    async def _keep_gateways(self):
        while True:
            self.gateways[:] = [gateway for gateway in self.gateways if not gateway.is_dead]
            if len(self.gateways) < self.replicas:
                self.gateways.append(Gateway(self))
            await asyncio.sleep(1)

    async def probe(self, cluster, locate):
        ports = [process.port for process in self.world.running(cluster.name, Role.SCHEDULER)]
        if cluster.endpoints["scheduler"] not in ports:
            raise TemporaryError("Nothing listens there.")

    # What must hold

    async def converge(self):
        """Until all is as wanted, with no request still on its way to the backend."""
        deadline = time.monotonic() + TIME_TO_CONVERGE
        while difference := self._difference():
            assert time.monotonic() < deadline, difference
            await asyncio.sleep(1)

    def _difference(self):
        if len(self.world.tasks) > sum(not p.life.done() for p in self.world.processes):
            return "requests are under way"
        if not (self.gateways and all(gateway.is_serving for gateway in self.gateways)):
            return "a gateway is starting"
        with self.connection.begin():
            rows = {row.name: row for row in self._sql("SELECT * FROM clusters")}
            members = self._sql("SELECT cluster, name, phase FROM members")
            live_jobs = dict(self._sql("SELECT key, revision FROM jobs WHERE ended_at IS NULL"))
        asked_for = {name for name, row in rows.items() if row.job is None}
        assert asked_for == self.wanted.keys(), "A cluster was lost, or made twice."
        live = {name: row.revision for name, row in rows.items() if row.ended_at is None}
        if of_jobs := live.keys() - asked_for:
            return f"{of_jobs} outlive their jobs"
        for gateway in self.gateways:
            known = gateway.registry.clusters.live(with_runs=True)
            if {cluster.name: cluster.revision for cluster in known} != live:
                return "a gateway's memory differs from the database"
            remembered = {(m.name, m.phase) for one in known for m in one.members.values()}
            assert remembered == {(m.name, m.phase) for m in members if m.cluster in live}
            if {job.key: job.revision for job in gateway.registry.jobs.live()} != live_jobs:
                return "a gateway's memory of jobs differs from the database"
            for user in self.owners.values():
                cores = sum(claim(one).cores for one in known if one.owner == user.name)
                assert (
                    gateway.registry.clusters.fleet().claims.total("user", user.name).cores == cores
                )
        if sum(gateway.registry.replicas.term is not None for gateway in self.gateways) != 1:
            return "there is not exactly one leader"
        expected = []
        for name, count in self.wanted.items():
            if count is None or (f"{name}-scheduler" in self.world.killed and name not in live):
                if name in live:
                    return f"{name} has not ended"
                continue
            if rows[name].status != "running":
                return f"{name} is {rows[name].status}: {rows[name].stop_reason}"
            workers = self.gateways[0].registry.clusters.get_live(name).workers()
            if [worker.is_serving for worker in workers] != [True] * count:
                return f"{name} wants {count} workers, and has {workers}"
            expected += [f"{name}-scheduler", *(worker.name for worker in workers)]
        spares = self.gateways[0].registry.spares.cached
        if (
            len(spares) != self.spares
            or len(self.gateways[0].registry.ready_spares()) != self.spares
        ):
            return f"the spares are {list(spares.values())}, instead of {self.spares} ready ones"
        expected += spares
        running = [p.member.name for p in self.world.processes if p.state is not State.EXITED]
        if sorted(running) != sorted(expected):
            return f"{running} run, instead of {expected}"
        if leftovers := {p.member.name for p in self.world.processes} - set(expected):
            return f"{leftovers} were not cleaned up"
        return None

    def inspect_write(self, gateway):
        if gateway.registry is None:
            return
        rows = self._sql("SELECT cluster, name, role, phase FROM members")
        [(leader,)] = self._sql("SELECT leader FROM head")
        phases = {row.name: row.phase for row in rows}
        # Any replica may take a driver's check-in.
        moved = [
            name
            for name, phase in phases.items() - self._phases.items()
            if not (name.endswith("-driver") and phase == "running")
        ]
        if moved and leader != gateway.registry.replicas.own_name:
            self.violations.append("A replica that does not lead has moved a member.")
        self._phases |= phases
        self._spares.update(key for (key,) in self._sql("SELECT key FROM spares"))
        holding = (row.cluster for row in rows if row.role == "worker" and row.phase != "ended")
        if any(count > self.cap for count in Counter(holding).values()):
            self.violations.append("A cluster has more workers than its cap.")
        self._inspect_jobs()

    def _inspect_jobs(self):
        under_way = set()
        for (attempts,) in self._sql("SELECT attempts FROM jobs WHERE ended_at IS NULL"):
            for attempt in json.loads(attempts):
                if attempt["ended_at"] is None:
                    under_way |= {attempt["run"], attempt["cluster"]}
        wanted = self._sql(
            "SELECT name FROM clusters WHERE job IS NOT NULL AND stop_reason IS NULL"
        )
        if not under_way.issuperset(name for (name,) in wanted):
            self.violations.append(
                "A job's run or cluster belongs to no attempt that is under way."
            )

    def _inspect_start(self, member):
        if member.name not in self._phases and member.name not in self._spares:
            self.violations.append(f"{member.name} was launched before its row was committed.")

    def _inspect_history(self):
        with self.connection.begin():
            blamed = self._sql("SELECT name, reason FROM members WHERE reason->>'failure'")
        for name, reason in blamed:
            scheduler = f"{name.partition('-')[0]}-scheduler"
            if not {name, scheduler} & self.world.killed and "did not start" not in reason:
                self.violations.append(f"{name} was healthy, but declared failed: {reason}")

    def events(self):
        with self.connection.begin():
            return self._sql("SELECT code FROM events")

    def _sql(self, statement):
        return self.connection.exec_driver_sql(statement).all()
