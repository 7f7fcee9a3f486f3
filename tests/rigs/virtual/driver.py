"""A job's driver. Its program is a list of exit statuses, one for each attempt."""

import asyncio
import contextlib
import json

from gateway_server._errors import Refusal
from gateway_server._model import MemberRole
from gateway_server._services import Ending


def is_driver(launch):
    return "job.driver" in json.loads(launch.shape.files["launch.json"])["arguments"]


async def drive(world, process):
    """Returns when it has reported the program's end, or is turned away."""
    token = json.loads(process.launch.shape.files["agent.json"])["token"]

    async def ask(request):
        async def as_driver(gateway):
            run = await gateway.agents.identify(process.member.cluster, token, MemberRole.DRIVER)
            return await request(gateway.drivers, run)

        return await world.ask(as_driver)

    with contextlib.suppress(Refusal):
        orders = await ask(lambda drivers, run: drivers.check_in(run, str(process.port)))
        inputs = [
            await (await ask(lambda drivers, run, job=job: drivers.input(run, job))).read()
            for job in orders["inputs"]
        ]
        world.programs_run.append((orders["job"], orders["attempt"]))
        await asyncio.sleep(world.faults.random.uniform(0, 10))
        status = int(orders["words"][min(orders["attempt"], len(orders["words"])) - 1])

        async def result():
            yield b"".join(inputs) + orders["job"].encode()

        ending = Ending(exit_status=status, format="bytes")
        await ask(lambda drivers, run: drivers.end(run, ending, result(), 0))
