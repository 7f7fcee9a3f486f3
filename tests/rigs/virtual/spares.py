"""A backend with warm pools and early workers. As with a pod, a spare keeps a name of its own."""

import asyncio
import base64
import json
from dataclasses import replace

from traitlets import Integer

from gateway_server._errors import Refusal
from gateway_server.backends import Launch, Observation, State

from .world import FaultyBackend, Process


class PoolingBackend(FaultyBackend):
    starts_workers_from = State.PENDING
    _keeps_spares = True

    room = Integer(1000, help="Processes beyond this many wait.").tag(config=True)

    async def validate(self, config, owner, role):
        return {"image": config.environment.get("IMAGE")}

    def _likeness(self, settings):
        return str(settings["image"])

    async def _start_spare(self, spare, pool, role):
        await self._call(f"start {spare.member.name}", lambda world: _start(world, spare))

    async def _adopt(self, spare, launch):
        return await self._call(f"adopt {spare.name}", lambda world: _adopt(world, spare, launch))

    async def check_members(self, members):
        seen = await super().check_members(members)
        for process in self.get_world().processes[self.room :]:
            if process.member.name in seen:
                seen[process.member.name] = Observation(State.PENDING, "No room.", "no_capacity")
        return seen


def free_spares(world):
    return [process for process in world.processes if process.spare == process.member.name]


def _start(world, launch):
    name = launch.member.name
    if name not in (process.spare for process in world.processes):
        world.before_start(launch.member)
        world.processes.append(process := Process(launch, world.new_port(), spare=name))
        process.life = world.spawn(_live(world, process))


def _adopt(world, spare, launch):
    for process in world.processes:
        if process.spare == spare.name and process.state is not State.EXITED:
            assert process.member.name in (spare.name, launch.member.name), "A spare is reused."
            process.launch = replace(process.launch, member=launch.member)
            return {"version": 1}
    return None


async def _live(world, process):
    secret = json.loads(process.launch.shape.files["spare.json"])["link"]["token"]

    async def wait(gateway):
        async with gateway.spares.linked(process.spare, secret, str(process.port)):
            return await gateway.spares.assignment(process.spare)

    await asyncio.sleep(world.faults.random.uniform(0.1, 2))
    while not (assignment := await _ask_once(world, wait)):
        await asyncio.sleep(0.5)
    assert assignment["environment"]["CLUSTER_GATEWAY_MEMBER"] == process.member.name
    assert [p for p in world.processes if p.member.name == process.member.name] == [process]
    files = {name: base64.b64decode(text) for name, text in assignment["files"].items()}
    shape = replace(process.launch.shape, files=files)
    process.launch = Launch(process.member, shape, assignment["environment"])
    world.warm_starts += 1
    await world.live(process)


async def _ask_once(world, request):
    """The connection ends with the spare, and with a gateway that has fallen silent."""
    if not (serving := [gateway for gateway in world.gateways if gateway.is_serving]):
        return None
    gateway = world.faults.random.choice(serving)
    answer = gateway.spawn(request(gateway))
    answer.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        while not (answer.done() or gateway.is_silent_for(20)):
            await asyncio.wait([answer], timeout=5)
    finally:
        answer.cancel()
    if not answer.done() or answer.cancelled() or isinstance(answer.exception(), Refusal):
        return None
    return answer.result()
