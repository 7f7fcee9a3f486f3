"""The agent in a real Dask scheduler, with real workers, all in this process.

The rig plays the gateway. It follows the demand with no quiet spell, and starts no worker itself.
"""

import asyncio
import contextlib
import json

from distributed import Client, Scheduler, SchedulerPlugin, Worker

from gateway_agent.dask.agent import DaskAgent

from .waiting import eventually


class _Surveys(SchedulerPlugin):
    count = 0

    def valid_workers_downscaling(self, scheduler, workers):
        self.count += 1
        return workers


class AgentRig:
    def __init__(self):
        self.groups, self.workers, self.reports = {}, {}, []
        self.more_orders = {}
        self._stack, self._orders = contextlib.AsyncExitStack(), asyncio.Queue()
        self._surveys = _Surveys()

    async def __aenter__(self):
        self.scheduler = Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0")
        self.scheduler.add_plugin(self._surveys)
        info = {"endpoints": {}, "versions": {}}
        self.scheduler.add_plugin(DaskAgent(self, info, self.scheduler))
        await self._stack.enter_async_context(self.scheduler)
        self.client = await self.connect()
        await eventually(lambda: self.reports)
        return self

    async def __aexit__(self, *_):
        for worker in self.workers.values():
            await worker.close(executor_wait=False)
        await self._stack.aclose()

    async def connect(self):
        client = await Client(self.scheduler.address, asynchronous=True)
        self._stack.push_async_callback(client.close)
        return client

    def group(self, name="cpu", **settings):
        """Add or change a group. It is fixed at `target` until `adaptive` is set."""
        blank = {"target": 0, "adaptive": False, "minimum": 0, "maximum": 0, "starting": False}
        shape = {"processes": 1, "threads": 1, "memory": 2**30, "resources": {}}
        group = self.groups.setdefault(name, {**blank, **shape, "members": [], "retire": []})
        group.update(settings)
        self._give_orders()

    def adapt(self, name="cpu", maximum=3, **settings):
        self.group(name, adaptive=True, maximum=maximum, **settings)

    async def add(self, name="cpu", *, of=None, **settings):
        """Start a member, or one more process `of` a worker's member. Returns the Dask worker."""
        group = self.groups[name]
        member = of.name if of else f"c-worker-{len(self.workers) + 1}"
        worker = self.workers[member + "-1" * bool(of)] = Worker(
            self.scheduler.address,
            name=member + "-1" * bool(of),
            nthreads=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            resources=group["resources"],
            **settings,
        )
        await worker
        if not of:
            group["members"].append(member)
            self.group(name, target=len(set(group["members"]) - set(group["retire"])))
        return worker

    @property
    def demand(self):
        return self.reports[-1]["demand"]

    def presence(self, worker):
        return self.reports[-1]["workers"].get(worker.name)

    def is_gone(self, worker):
        return worker.address not in self.scheduler.workers

    def is_working(self, worker):
        return self.presence(worker) == "connected" and worker.status.name == "running"

    async def settle(self, surveys=20):
        """Let the agent look at the cluster often enough to have acted, if it were going to."""
        enough = self._surveys.count + surveys
        await eventually(lambda: self._surveys.count >= enough)

    def _give_orders(self):
        orders = {"groups": self.groups, "adaptive_period": 0.02, "urls": [], **self.more_orders}
        self._orders.put_nowait(json.dumps(orders))

    # What the agent takes for its link and its WebSocket

    async def stay_connected(self, converse):
        return await converse(self)

    def note_served(self, urls):
        pass

    async def read_message(self):
        return await self._orders.get()

    async def write_message(self, message):
        self.reports.append(report := json.loads(message))
        for name, group in self.groups.items():
            states = {member: report["workers"].get(member) for member in group["members"]}
            group["members"] = [m for m, state in states.items() if state != "retired"]
            retiring = {m for m, state in states.items() if state == "retiring"}
            group["retire"] = [m for m in group["members"] if m in {*retiring, *group["retire"]}]
            if group["adaptive"] and name in report["demand"]:
                group["target"] = max(report["demand"][name], group["minimum"])
        self._give_orders()
