"""A backend that, like a batch queue, runs a name twice if it is asked twice; and its members."""

import asyncio
import contextlib
import itertools
import json
import time
from dataclasses import dataclass

from traitlets import Any

from gateway_server._errors import Conflict, Refusal, Unavailable
from gateway_server._services import AgentReport
from gateway_server.backends import (
    Identity,
    Launch,
    LogChunk,
    MemberBackend,
    Observation,
    Role,
    State,
    TemporaryError,
)

from .driver import drive, is_driver
from .loop import Owner

_AGENTS_PATIENCE = 20
_PRECEDENCE = [State.RUNNING, State.PENDING, State.EXITED]


@dataclass(eq=False)
class Process:
    launch: Launch
    port: int
    state: State = State.PENDING
    life: asyncio.Task | None = None
    spare: str | None = None
    """The name under which it was started, if that was as a spare."""

    @property
    def member(self):
        return self.launch.member


class World(Owner):
    def __init__(self, faults, gateways, before_start):
        super().__init__()
        self.faults, self.gateways, self.before_start = faults, gateways, before_start
        self.processes, self.killed = [], set()
        self.programs_run = []
        """The job and the attempt of each."""
        self.items_run, self.broken_items = [], set()
        """The job and the value of each item of a map that has run, and the values that fail."""
        self.notified = {}
        """The topics that have reached their receiver, by their notifications' keys."""
        self.call_time = 0
        """What each start, stop and read of a log takes."""
        self.idle_since, self.mute = {}, set()
        """The clusters that have fallen idle, and the users whose schedulers never report."""
        self.warm_starts, self.new_port = 0, itertools.count(1).__next__

    async def ask(self, request):
        """Like the client and the driver, repeat a request until some gateway answers it."""
        while True:
            if serving := [gateway for gateway in self.gateways if gateway.is_serving]:
                gateway = self.faults.random.choice(serving)
                answer = gateway.spawn(request(gateway))
                answer.add_done_callback(lambda done: done.cancelled() or done.exception())
                await asyncio.wait([answer])
                if not (answer.cancelled() or isinstance(answer.exception(), Unavailable)):
                    return answer.result()
            await asyncio.sleep(0.5)

    def running(self, cluster, role):
        return [
            process
            for process in self.processes
            if (process.member.cluster, process.member.role) == (cluster, role)
            and process.state is State.RUNNING
        ]

    def start(self, launch):
        self.before_start(launch.member)
        self.processes.append(process := Process(launch, self.new_port()))
        process.life = self.spawn(self.live(process))
        return {"version": 1}

    def stop(self, member):
        for process in [p for p in self.processes if member.name in (p.member.name, p.spare)]:
            process.life.cancel()
            self.processes.remove(process)

    def observe(self, member):
        states = [p.state for p in self.processes if p.member.name == member.name]
        state = min(states, key=_PRECEDENCE.index, default=State.ABSENT)
        return Observation(state, host="node", exit_status=1 if state is State.EXITED else None)

    def crash(self, process):
        self.killed.add(process.member.name)
        process.life.cancel()
        process.state = State.EXITED

    async def live(self, process):
        await asyncio.sleep(self.faults.random.uniform(0.1, 2))
        member = process.member
        twins = [
            p for p in self.running(member.cluster, Role.WORKER) if p.member.name == member.name
        ]
        # Dask turns away a second worker of one name.
        process.state = State.EXITED if twins else State.RUNNING
        if member.role is Role.SCHEDULER and member.owner not in self.mute:
            await (
                drive(self, process) if is_driver(process.launch) else Agent(self, process).run()
            )
            process.state = State.EXITED


class Agent:
    def __init__(self, world, process):
        self.world, self.process, self.cluster = world, process, process.member.cluster
        self.token = json.loads(process.launch.shape.files["agent.json"])["token"]
        self.retired = set()

    async def run(self):
        """Returns if the gateway turns it away."""
        with contextlib.suppress(Conflict):
            while True:
                if serving := [gateway for gateway in self.world.gateways if gateway.is_serving]:
                    await self._converse(self.world.faults.random.choice(serving))
                await asyncio.sleep(1)

    async def _converse(self, gateway):
        reports, orders, sent = asyncio.Queue(), [], None
        session = gateway.spawn(self._serve(gateway, reports, orders))
        try:
            while not (session.done() or gateway.is_silent_for(_AGENTS_PATIENCE)):
                report, idle_since = self._report(orders), self.world.idle_since.get(self.cluster)
                if (report, idle_since) != sent:
                    sent, idle_for = (
                        (report, idle_since),
                        idle_since and time.monotonic() - idle_since,
                    )
                    for _ in range(1 + self.world.faults.strikes("doubled")):
                        reports.put_nowait(report.model_copy(update={"idle_for": idle_for}))
                await asyncio.sleep(0.5)
                if self.world.faults.strikes("lost", 0.2):
                    break
        finally:
            reports.put_nowait(None)  # A paused gateway still finds the reports before it.
        if session.done() and not session.cancelled() and session.result():
            raise Conflict

    async def _serve(self, gateway, reports, orders):
        """What the WebSocket's handler does. True if the agent is turned away."""

        async def give_orders(link):
            while latest := await link.next_orders(orders[-1] if orders else None):
                orders.append(latest)
            reports.put_nowait(None)

        try:
            await gateway.agents.identify(self.cluster, self.token)
            if (first := await reports.get()) is None:
                return False
            async with gateway.agents.linked(self.cluster, first) as link:
                giving = asyncio.create_task(give_orders(link))
                try:
                    while report := await reports.get():
                        await link.take(report)
                finally:
                    giving.cancel()
                    await asyncio.gather(giving, return_exceptions=True)
        except Refusal as refusal:
            return isinstance(refusal, Conflict)
        return False

    def _report(self, orders):
        names = [p.member.name for p in self.world.running(self.cluster, Role.WORKER)]
        for group in orders[-1]["groups"].values() if orders else ():
            staying = [m for m in group["members"] if m in names and m not in self.retired]
            self.retired.update(staying[group["target"] :])
        return AgentReport(
            instance=str(self.process.port),
            endpoints={"scheduler": self.process.port},
            workers={name: "retired" if name in self.retired else "connected" for name in names},
        )


class FaultyBackend(MemberBackend):
    identity = Identity.ISOLATED
    on_gateway_host = hosts_guest_workers = True

    get_world = Any().tag(config=True)

    async def start_member(self, launch):
        return await self._call(f"start {launch.member.name}", lambda world: world.start(launch))

    async def stop_member(self, member):
        await self._call(f"stop {member.name}", lambda world: world.stop(member))

    async def check_members(self, members):
        return await self._call("check", lambda world: {m.name: world.observe(m) for m in members})

    async def read_log(self, member, limit, cursor=None):
        return await self._call("read a log", lambda _: LogChunk(b"output", "0"))

    async def list_members(self):
        return await self._call("list", lambda world: [p.member for p in world.processes])

    async def _call(self, what, effect):
        world = self.get_world()
        faults, longest = world.faults, 1.5 * self.call_timeout

        async def arrive():
            await faults.delay(longest)
            if world.call_time and what not in ("check", "list"):
                await asyncio.sleep(world.call_time)
            return effect(world)

        await faults.step(f"before {what}")
        if faults.is_backend_down or faults.strikes("lost"):
            raise TemporaryError("The request was lost.")
        if faults.strikes("doubled"):
            world.spawn(arrive())
        # A request that is under way arrives, whatever becomes of its sender.
        result = await asyncio.shield(world.spawn(arrive()))
        await faults.delay(longest)
        await faults.step(f"after {what}")
        if faults.strikes("lost"):
            raise TemporaryError("The reply was lost.")
        return result
