"""Hands each line from a client to the next worker, and its answer back."""

import asyncio
import socket
import ssl
import sys

from ..agent import Agent, Status
from ..link import GatewayLink
from ..member import MemberContext
from ..stream_server import StreamServer
from ..tasks import BackgroundTasks
from .tls import context


def main():
    sys.exit(asyncio.run(serve(MemberContext())).message)


async def serve(member):
    settings, tasks = member.settings("agent.json"), BackgroundTasks()
    tls = context(member.files, ssl.Purpose.CLIENT_AUTH)
    ports = {n: socket.create_server((member.host, 0)) for n in ("scheduler", "stream", "workers")}
    endpoints = {name: port.getsockname()[1] for name, port in ports.items()}
    agent = ShoutAgent(GatewayLink(settings), {"endpoints": endpoints, "versions": {"shout": "1"}})

    def protocol():
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), agent.serve_client)

    def take(stream):
        tasks.spawn(asyncio.get_running_loop().connect_accepted_socket(protocol, stream, ssl=tls))

    await asyncio.start_server(agent.serve_client, sock=ports["scheduler"], ssl=tls)
    await asyncio.start_server(agent.add_worker, sock=ports["workers"], ssl=tls)
    tasks.spawn(StreamServer(settings["token"], take).serve(ports["stream"]))
    return await agent.run()


class ShoutAgent(Agent):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._workers, self._retired = {}, {}

    def status(self):
        return Status(
            dict.fromkeys(self._workers, "connected") | dict.fromkeys(self._retired, "retired")
        )

    def survey(self):
        for group in self.orders["groups"].values():
            staying = [name for name in group["members"] if name in self._workers]
            for name in staying[group["target"] :]:
                # Its connection stays open, or the worker would exit before it is stopped.
                self._retired[name] = self._workers.pop(name)

    async def add_worker(self, reader, writer):
        name = (await reader.readline()).decode().strip()
        self._workers[name] = reader, writer
        self.notify()

    async def serve_client(self, reader, writer):
        async for line in reader:
            name = next(iter(self._workers))
            answers, questions = self._workers[name] = self._workers.pop(name)
            questions.write(line)
            writer.write(await answers.readline())
        writer.close()
