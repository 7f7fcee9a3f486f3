"""The builder's process: it checks in, builds, sends the archive, and reports how that ended."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import signal
import sys
import threading
import time
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..member import MemberContext
from ..output import drain_output
from ..requests import Gateway, Refused
from ..software import platform
from ..software.cache import digest_of
from ..software.messages import BuildOrders, Manifest, Platform
from ..uploads import upload
from . import conda, overlay
from .bytecode import compile_modules
from .commands import BuildFailure
from .forwarder import Forwarder
from .packing import describe_distributions, pack
from .uv import Uv

_PAUSE_BETWEEN_STEPS = 0.5
_LONGEST_FAILURE = 4000


def main() -> None:
    # Without a handler, the first process of a container would ignore the signal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    member = MemberContext()
    settings = member.settings("agent.json")
    gateway = Gateway(settings, "builder", f"builders/{settings['cluster']}")
    site = platform.describe(platform.python_version(), sys.path, sys.prefix)
    orders = gateway.call("POST", "", {"instance": uuid.uuid4().hex, "platform": site})
    gateway.addresses.learn(orders["urls"])
    ending: dict[str, Any]
    try:
        ending = {"result": _build(gateway, orders, site, member.scratch)}
    except BuildFailure as failure:
        ending = {"failure": str(failure)[:_LONGEST_FAILURE]}
    except Refused as refusal:
        ending = {"failure": refusal.reason}
    except OSError as error:
        ending = {"failure": f"The builder's node reports: {error}."[:_LONGEST_FAILURE]}
    drain_output()
    gateway.call("PUT", "/ending", ending)
    shutil.rmtree(member.scratch, ignore_errors=True)


def _build(gateway: Gateway, orders: BuildOrders, site: Platform, scratch: Path) -> dict[str, Any]:
    announce = _announcer(gateway)
    inputs, archive = _fetch_inputs(gateway, orders, scratch), scratch / "build.tar.gz"
    with contextlib.closing(Forwarder(gateway)) as forwarder:
        uv = Uv(gateway, orders, forwarder, scratch, inputs, announce)
        from_site = conda.found_on_site(orders["conda"], site) if orders["uses_site"] else None
        if orders["site_python_will_do"] and (from_site is not None or not orders["conda"]):
            prefix, python = scratch / "environment", site["python"]
            used = overlay.install(uv, orders, site, prefix) | (from_site or {})
            needs: Platform = {**site, "packages": used}
        else:
            prefix = conda.install(uv, orders, site, forwarder, scratch, announce)
            python = platform.conda_packages(prefix)["conda:python"]
            needs = {**site, "python": None, "packages": {}}
    library = prefix / "lib/python{}.{}/site-packages".format(*str(python).split("."))
    announce("Compiling its modules.")
    compile_modules(sys.executable if needs["python"] else prefix / "bin/python", library)
    announce("Packing it.")
    began = time.monotonic()
    found, from_conda = platform.distributions([str(library)]), platform.conda_packages(prefix)
    manifest: Manifest = {
        "prefix": str(prefix),
        "relocate": [],
        "library": str(library.relative_to(prefix)),
        "conda": hashlib.sha256(repr(from_conda).encode()).hexdigest() if from_conda else None,
        "distributions": describe_distributions(found),
    }
    pack(prefix, manifest, archive, orders["max_size"])
    installed = {name: version for name, (version, _) in found.items()} | from_conda
    size, packed = archive.stat().st_size, time.monotonic()
    print(
        f"Packages in the build: {len(installed)}. Taken from the node: {len(needs['packages'])}."
    )
    print(f"Packed {size / 2**20:.1f} MiB in {packed - began:.1f}s")
    sha256 = _upload(gateway, archive, announce)
    print(f"Stored it in {time.monotonic() - packed:.1f}s")
    return {"sha256": sha256, "needs": needs, "python": python, "installed": installed}


def _fetch_inputs(gateway: Gateway, orders: BuildOrders, scratch: Path) -> Path:
    (inputs := scratch / "inputs").mkdir()
    if orders["has_inputs"]:
        gateway.download("/inputs", scratch / "inputs.zip")
        try:
            with zipfile.ZipFile(scratch / "inputs.zip") as archive:
                archive.extractall(inputs)
        except zipfile.BadZipFile:
            raise BuildFailure("Its inputs are not a ZIP file.") from None
    return inputs


def _upload(gateway: Gateway, archive: Path, announce: Callable[[str], None]) -> str:
    def read(position: int, count: int) -> bytes:
        announce(f"Storing it: {position >> 20} of {size >> 20} MiB.")
        file.seek(position)
        return file.read(count)

    sha256, size = digest_of(archive), archive.stat().st_size
    with archive.open("rb") as file:
        upload(gateway, sha256, size, read)
    return sha256


def _announcer(gateway: Gateway) -> Callable[[str], None]:
    """Return a function that tells the user of the latest step, and never waits for the gateway."""
    latest, has_news = [""], threading.Event()

    def send() -> None:
        while has_news.wait():
            has_news.clear()
            gateway.call("PUT", "/step", {"text": latest[0][:1000]})
            time.sleep(_PAUSE_BETWEEN_STEPS)

    def announce(step: str) -> None:
        latest[0] = step
        has_news.set()

    threading.Thread(target=send, daemon=True).start()
    return announce
