"""A job's driver. Its program is a list of exit statuses, one for each attempt.

Its one output holds the job's id, and the outputs that it was given. An item's holds its value.
"""

import asyncio
import contextlib
import functools
import hashlib
import json

from gateway_server._errors import Refusal, UploadBusy
from gateway_server._model import MemberRole
from gateway_server._services import Ending, Exchange, OutputList


def is_driver(launch):
    return "job.driver" in json.loads(launch.shape.files["launch.json"])["arguments"]


async def drive(world, process):
    """Returns when it has reported the program's end, or is turned away."""
    with contextlib.suppress(Refusal):
        await _Driver(world, process).run()


async def _pieces(data):
    yield data


class _Driver:
    def __init__(self, world, process):
        self._world, self._process = world, process
        self._token = json.loads(process.launch.shape.files["agent.json"])["token"]

    async def run(self):
        orders = await self._ask(lambda g, run: g.drivers.check_in(run, str(self._process.port)))
        inputs = [
            await (await self._ask(lambda g, run, job=job: g.drivers.input(run, job))).read()
            for job, format in orders["inputs"].items()
            if format == "bytes"
        ]
        self._world.programs_run.append((orders["job"], orders["attempt"]))
        if orders["map"]:
            await self._run_items(orders)
            ending = Ending(exit_status=0)
        else:
            await asyncio.sleep(self._world.faults.random.uniform(0, 10))
            status = int(orders["words"][min(orders["attempt"], len(orders["words"])) - 1])
            ending = Ending(exit_status=status, format="bytes")
            if orders["outputs"]:
                given = [await self._outputs_of(one["job"]) for one in orders["outputs_of"]]
                await self._keep(b" ".join([orders["job"].encode(), *given]), None)
        result = b"".join(inputs) + orders["job"].encode()
        await self._ask(lambda g, run: g.drivers.end(run, ending, _pieces(result), 0))

    async def _run_items(self, orders):
        values, finished, turn = orders["map"]["values"], [], 0

        async def exchange(gateway, run, asked):
            return await gateway.items.exchange(run, await gateway.drivers.job_of(run), asked)

        while True:
            asked = Exchange(
                turn=(turn := turn + 1), count=len(values), finished=finished, keep=[], want=2
            )
            if not (indexes := await self._ask(functools.partial(exchange, asked=asked))):
                return
            finished = []
            for index in indexes:
                self._world.items_run.append((orders["job"], value := values[index]))
                await asyncio.sleep(self._world.faults.random.uniform(0, 3))
                failure = "It broke." if value in self._world.broken_items else None
                await self._keep(b"broken" if failure else value.encode(), index)
                finished.append({"index": index, "failure": failure})

    async def _keep(self, data, item):
        sha256 = hashlib.sha256(data).hexdigest()
        page = OutputList(
            item=item, sha256=sha256, files=[{"path": "out", "start": 0, "size": len(data)}]
        )

        async def add(gateway, run):
            await gateway.outputs.add(run, await gateway.drivers.job_of(run), page)

        await self._ask(lambda g, run: g.outputs.uploads.begin(run, sha256, len(data)))
        await self._ask(lambda g, run: g.outputs.uploads.write(run, sha256, 0, _pieces(data)))
        await self._ask(add)

    async def _outputs_of(self, job):
        async def read(gateway, run):
            return await read_outputs(gateway, await gateway.drivers.needed_key(run, job))

        return await self._ask(read)

    async def _ask(self, request):
        async def as_driver(gateway):
            name = self._process.member.cluster
            return await request(
                gateway, await gateway.agents.identify(name, self._token, MemberRole.DRIVER)
            )

        while True:
            with contextlib.suppress(UploadBusy):
                return await self._world.ask(as_driver)
            await asyncio.sleep(1)


async def read_outputs(gateway, key):
    paths = [one.path for one in await gateway.outputs.page(key, "", 100)]
    return b",".join([await (await gateway.outputs.content(key, path)).read() for path in paths])
