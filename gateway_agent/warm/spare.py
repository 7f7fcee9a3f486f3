"""A spare loads Dask, waits on a connection to the gateway, and becomes one member."""

from __future__ import annotations

import asyncio
import base64
import gc
import json
import os
import pkgutil
import runpy
import signal
import sys
import threading
import uuid
from pathlib import Path

from ..link import GatewayLink, Orphaned
from ..websocket import WebSocket
from . import loading
from .messages import Assignment, SpareOrder


def serve(order: SpareOrder, added_variables: list[str], directory: Path) -> None:
    # The first process of a container ignores a signal for which it has no handler.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    load = pkgutil.resolve_name(
        f"{__name__.partition('.')[0]}.{order['function'].partition('.')[2]}"
    )
    sources = [*load(), *sys.path, *_module_files()]
    loaded, is_forkable = _fingerprint(sources), threading.active_count() == 1
    gc.freeze()  # Otherwise each collection would make a worker copy the pages of its nanny.
    try:
        assignment = asyncio.run(_wait(order))
    except Orphaned as reason:
        sys.exit(f"{reason}, so the spare ends itself.")
    asyncio.set_event_loop_policy(None)  # A new process has no loop that was closed.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for name in added_variables:
        del os.environ[name]
    os.environ.update(assignment["environment"])
    for name, content in assignment["files"].items():
        (directory / name).write_bytes(base64.b64decode(content))
        (directory / name).chmod(0o444)
    sys.argv, sys.path[0] = [str(directory / assignment["script"])], str(directory)
    if is_forkable and assignment["agent"] == loading.digest and _fingerprint(sources) == loaded:
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        os.execv(sys.executable, [sys.executable, *sys.argv])


async def _wait(order: SpareOrder) -> Assignment:
    async def converse(gateway: WebSocket) -> Assignment | None:
        text = await gateway.read_message()
        assignment: Assignment | None = json.loads(text) if text else None
        return assignment

    # The gateway takes the secret only from the process that first shows it.
    path = f"/api/v2/spares/{order['name']}?instance={uuid.uuid4().hex}"
    return await GatewayLink(order["link"], path).stay_connected(converse)


def _module_files() -> list[str]:
    files = (vars(module).get("__file__") for module in list(sys.modules.values()))
    return [file for file in files if isinstance(file, str)]


def _fingerprint(paths: list[str]) -> list[int | None]:
    """A volume may have brought other packages or settings while the spare has waited."""

    def changed_at(path: str) -> int | None:
        try:
            return os.stat(path).st_ctime_ns  # noqa: PTH116
        except OSError:
            return None

    return [changed_at(path) for path in paths]
