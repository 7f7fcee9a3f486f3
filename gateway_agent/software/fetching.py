"""Asks the gateway for the cluster's present software, and puts it into the node's cache."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Callable
from pathlib import Path

from ..early import EARLY_VARIABLE
from ..requests import Gateway, Refused
from ..ticket import own_link
from . import platform
from .cache import NodeCache, require_digest
from .messages import Delivery
from .state import State
from .unpacking import unpack_build

# A worker that gives up is replaced, and meanwhile its user sees why.
_PATIENCE_OF_A_WORKER = 45
_TRIES = 3


def fetch(state: State, files: Path) -> State:
    """Return the state with the present software. Raises `SystemExit` or `OSError`."""
    gateway = _gateway(files)
    node = platform.describe(state.python, state.path, state.prefix)
    tries_left, said = _TRIES, None
    while True:
        delivery: Delivery = gateway.call("POST", "/software", node)
        if delivery["waiting"]:
            if delivery["waiting"] != said:
                print(said := delivery["waiting"], flush=True)
            continue
        try:
            return _fetch_archives(gateway, state, delivery)
        except Refused as refusal:
            # The software may have been changed since the gateway named its archives.
            tries_left -= 1
            if refusal.status != 404 or not tries_left:
                raise


def _gateway(files: Path) -> Gateway:
    settings, path = own_link(files)
    if os.environ.keys() & {"CLUSTER_GATEWAY_SCHEDULER_HOST", EARLY_VARIABLE}:
        settings["orphan_timeout"] = _PATIENCE_OF_A_WORKER
    return Gateway(settings, "member", path)


def _fetch_archives(gateway: Gateway, state: State, delivery: Delivery) -> State:
    cache = NodeCache(delivery["cache"])

    def entry(kind: str, sha256: str | None, unpack: Callable[[Path, Path], None]) -> str | None:
        def fill(directory: Path, final: Path) -> None:
            archive = directory / ".archive"
            gateway.download(f"/archives/{sha256}", archive)
            require_digest(archive, str(sha256))
            unpack(archive, final)
            archive.unlink()

        # A build's scripts are made to name the site's Python, so each Python has its own entry.
        return sha256 and str(cache.entry(kind, f"{sha256} {state.executable}", fill))

    def unpack_packages(archive: Path, final: Path) -> None:
        unpack_build(archive, archive.parent, final, state.executable)

    return state._replace(
        revision=delivery["revision"],
        build=entry("build", delivery["build"], unpack_packages),
        code=entry("code", delivery["code"], _unpack_code),
    )


def _unpack_code(archive: Path, _final: Path) -> None:
    try:
        with zipfile.ZipFile(archive) as files:
            files.extractall(archive.parent)
    except zipfile.BadZipFile as error:
        raise OSError(f"The code is not a ZIP file: {error}") from None
