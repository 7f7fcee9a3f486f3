"""Sends large contents to a simulation's gateway, and looks at what it keeps of them."""

import asyncio
import base64
import hashlib
import io
import json
import random
import zipfile

from gateway_server._registry import tables

from .simulation import basic
from .waiting import eventually

MIB = 1024**2
JOBS, UPLOADS = "/api/v2/jobs", "/api/v2/uploads"


def content(size, seed=0):
    return random.Random(seed).randbytes(size)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


async def begin(sim, data, user="alice"):
    return await sim.call("POST", UPLOADS, {"sizes": {sha256(data): len(data)}}, user=user)


async def progress(sim, data, user="alice"):
    [report] = (await begin(sim, data, user)).json["items"]
    return report


async def send(sim, data, start=0, end=None, user="alice"):
    path = f"{UPLOADS}/{sha256(data)}?offset={start}"
    return await sim.call("PUT", path, data=io.BytesIO(data[start:end]), user=user)


async def upload(sim, data, user="alice"):
    await begin(sim, data, user)
    reply = await send(sim, data, user=user)
    assert reply.json.get("is_complete"), reply.body
    return sha256(data)


async def submit_base64(sim, id, files, user="alice"):
    encoded = {name: base64.b64encode(data).decode() for name, data in files.items()}
    body = json.dumps({"id": id, "command": ["true"], "workers": 0, "files": encoded})
    return await sim.call("POST", JOBS, data=io.BytesIO(body.encode()), user=user)


async def files_of(driver):
    """As the driver would find them, by their paths."""
    archive = zipfile.ZipFile(io.BytesIO((await driver.call("GET", "/files")).body))
    files = {name: archive.read(name) for name in archive.namelist()}
    for number, path in enumerate(json.loads(files.pop("uploads.json", "[]"))):
        files[path] = (await driver.call("GET", f"/files/{number}")).body
    return files


async def run(sim, id, result, user="alice"):
    await sim.submit(id, workers=0, user=user)
    await (await sim.driver(id, user=user)).finish(result=io.BytesIO(result))
    return await sim.job_ends(id, user=user)


async def result_of(sim, id, **details):
    return await sim.call("GET", f"{JOBS}/{id}/result", **details)


async def begin_request(sim, line, size, part, headers=None):
    """Send only `part` of a body of `size` bytes. Returns the connection's writer."""
    headers = {"Host": "gateway", "Content-Length": size} | (headers or basic("alice"))
    lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    _, writer = await asyncio.open_connection("127.0.0.1", sim.port)
    writer.write("\r\n".join([*lines, "", ""]).encode() + part)
    await writer.drain()
    return writer


async def rows(sim, table=tables.blobs):
    database = sim.registry.blobs.store.database
    return await database.read(lambda connection: connection.execute(table.select()).all())


async def stored(sim):
    """The ids of the blobs that have chunks, in the store for new ones."""
    return await sim.registry.blobs.store.current.blobs()


async def chunk_exists(sim, number):
    store = sim.registry.blobs.store.current
    return any([await store.get(row.id, number) for row in await rows(sim)])


async def nothing_is_kept(sim):
    async def is_empty():
        return not await rows(sim) and not await stored(sim)

    await eventually(is_empty)
