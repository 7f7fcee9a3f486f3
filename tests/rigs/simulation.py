"""A real gateway in the test's own event loop, on the simulated backend."""

import base64
import contextlib
import hashlib
import json
import time
from dataclasses import dataclass, replace
from urllib.parse import quote

import aiohttp
from traitlets.config import Config
from yarl import URL

from gateway_client import BasicAuth, Gateway
from gateway_server._app import serving
from gateway_server._config import build_site
from gateway_server._registry import DatabaseUrl
from gateway_server.backends import Role

from .simulated_backend import SimulatedBackend, World
from .waiting import eventually, free_port

PASSWORD = "open sesame"
ADMIN, ADMIN_PASSWORD = "ada", "open says me"


def password_of(user):
    return ADMIN_PASSWORD if user == ADMIN else PASSWORD


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(user, password=None):
    password = password_of(user) if password is None else password
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


@dataclass
class Reply:
    status: int
    reason: str
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        assert self.headers["Content-Type"].startswith("application/json")
        return self.json["error"]


@dataclass
class Driver:
    """Speaks for a job's driver, which the simulated backend only pretends to run."""

    sim: "Simulation"
    run: str
    token: str
    turn: int = 0

    async def call(self, method, route, data=None):
        path = f"/api/v2/drivers/{self.run}{route}"
        return await self.sim.call(method, path, user=None, headers=bearer(self.token), data=data)

    async def check_in(self):
        reply = await self.call("POST", "?instance=first")
        assert reply.status == 200, reply.body
        return reply.json

    async def exchange(self, count, *, done=(), failed=(), keep=(), want=1000):
        """Report items of a map, each of whose results is its index, and return the next ones."""
        await self.check_in()
        self.turn += 1
        finished = [{"index": index, "failure": "It broke."} for index in failed] + [
            {"index": index, "format": "json", "data": base64.b64encode(b"%d" % index).decode()}
            for index in done
        ]
        body = {"turn": self.turn, "count": count, "finished": finished, "keep": keep, "want": want}
        reply = await self.call("POST", "/items", json.dumps(body))
        assert reply.status == 200, reply.body
        return reply.json["items"]

    async def keep(self, files, item=None):
        """Send outputs, given as their contents by path, and return the last reply."""
        data, listed = b"", []
        for path, content in files.items():
            listed.append({"path": path, "start": len(data), "size": len(content)})
            data += content
        sha256 = hashlib.sha256(data).hexdigest()
        await self.call("POST", "/uploads", json.dumps({"sha256": sha256, "size": len(data)}))
        await self.call("PUT", f"/uploads/{sha256}", data)
        page = {"item": item, "sha256": sha256, "files": listed}
        return await self.call("PUT", "/outputs", json.dumps(page))

    async def finish(self, exit_status=0, result=None):
        await self.check_in()
        query = f"exit_status={exit_status}" + "&format=bytes" * (result is not None)
        reply = await self.call("PUT", f"/ending?{query}", result)
        assert reply.status == 200, reply.body


class Simulation:
    def __init__(self, directory):
        self.directory, self.port, self.world = directory, free_port(), World()
        self.session = aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(),
            connector=aiohttp.TCPConnector(force_close=True, ssl=False),
        )
        self._running = contextlib.AsyncExitStack()
        self.is_started = False
        self.config = c = Config()
        c.Proxy.address = f"127.0.0.1:{self.port}"
        c.DaskGateway.state_directory = str(directory / "state")
        c.DaskGateway.db_url = f"sqlite:///{directory}/state/gateway.db"
        c.DaskGateway.backend_class = SimulatedBackend
        c.SimpleAuthenticator.password = PASSWORD
        c.SimpleAuthenticator.admin_password = ADMIN_PASSWORD
        c.SimpleAuthenticator.groups = {"research": ["rita", "ravi"]}
        c.SimulatedBackend.get_world = lambda: self.world
        c.Backend.builtin_options = True
        c.Backend.backoff_base_delay = 0.02
        c.Backend.cluster_status_period = c.Backend.worker_status_period = 0.05

    async def start(self):
        def read():
            return build_site(self.config.copy())

        self.server = await self._running.enter_async_context(
            serving(replace(read(), read_again=read))
        )
        self.url, self.registry = self.server.url, self.server.registry
        self.is_started = True
        return self

    async def stop(self):
        self.is_started = False
        await self._running.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def close(self):
        await self.stop()
        for process in self.world.processes.values():
            if process.scheduler:
                await process.scheduler.close()
        await self.session.close()

    async def in_database(self, work):
        """Call `work` with a connection of its own. The gateway must be stopped."""
        database = DatabaseUrl.parse(self.config.DaskGateway.db_url).database()
        try:
            return await database.write(work)
        finally:
            await database.close()

    async def sql(self, statement):
        def execute(connection):
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

        return await self.in_database(execute)

    def client(self, user="alice", **details):
        return Gateway(
            self.url, auth=BasicAuth(user, password_of(user)), asynchronous=True, **details
        )

    async def call(self, method, path, body=None, *, user="alice", headers=None, **details):
        headers = (basic(user) if user else {}) | (headers or {})
        url = URL(self.url + path, encoded=True)
        async with self.session.request(
            method, url, json=body, headers=headers, allow_redirects=False, **details
        ) as reply:
            return Reply(reply.status, reply.reason, reply.headers, await reply.read())

    async def create(self, *, user="alice", **body):
        reply = await self.call("POST", "/api/v2/clusters", body, user=user)
        assert reply.status == 201, reply.body
        return reply.json["name"]

    async def running(self, *, user="alice", workers=0, **body):
        name = await self.create(user=user, workers=workers, **body)
        await self.reaches(name, "running")
        await self.has_workers(name, workers)
        return name

    async def report(self, name):
        return (await self.call("GET", f"/api/v2/clusters/{name}")).json

    async def reaches(self, name, status):
        cluster = await self.registry.clusters.wait_for(
            name, lambda seen: seen.status == status, 30
        )
        assert cluster.status == status, cluster.stop_reason
        return cluster

    async def has_workers(self, name, count):
        def settled(cluster):
            return [worker.is_serving for worker in cluster.workers()] == [True] * count

        cluster = await self.registry.clusters.wait_for(name, settled, 30)
        assert settled(cluster), cluster.workers()

    async def submit(self, id, *, user="alice", **body):
        body = {"id": id, "command": ["true"]} | body
        reply = await self.call("POST", "/api/v2/jobs", body, user=user)
        assert reply.status == 201, reply.body
        return reply.json

    async def job(self, id, condition=lambda report: True, *, user="alice"):
        """The job's report, once `condition` holds."""
        query, deadline = "", time.monotonic() + 30
        while True:
            report = (await self.call("GET", f"/api/v2/jobs/{quote(id)}{query}", user=user)).json
            if condition(report):
                return report
            assert not report["ended_at"], report
            assert time.monotonic() < deadline, report
            query = f"?after={report['revision']}&wait=5"

    async def job_ends(self, id, *, user="alice"):
        return await self.job(id, lambda report: report["ended_at"], user=user)

    async def driver(self, id, attempt=1, *, user="alice"):
        """That of the job's attempt, once it has been launched."""
        await self.job(id, lambda report: len(report["attempts"]) >= attempt, user=user)
        run = (await self.registry.jobs.by_id(user, id)).attempts[attempt - 1].run
        [process] = await eventually(lambda: self.world.of(run, Role.SCHEDULER))
        return Driver(self, run, json.loads(process.launch.shape.files["agent.json"])["token"])

    async def event_codes(self, name):
        return [event.code for event in await self.registry.clusters.events(name, 0, 1000)]

    async def some_checks_pass(self):
        """Let the gateway look at the backend, and so plan, several more times."""
        count = len(self.world.checks)
        await eventually(lambda: len(self.world.checks) >= count + 10)
