"""What it costs to give a cluster its user's packages and code."""

import contextlib
import itertools
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from uv import find_uv_bin

from gateway_client import BasicAuth, Blocking, Gateway

from .gateways import OURS, PASSWORD, Running, running
from .tools import REPOSITORY, judge, settle, show, until

_WHEELS = REPOSITORY / ".cache/software/wheels"
_LARGE = ["dask[dataframe]", "xarray", "joblib", "prefect-dask"]
_SMALL = ["joblib"]
FROM_WHEELS = f"""
c.Software.node_cache = directory
c.ClusterConfig.environment = {{"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": {str(_WHEELS)!r}}}
"""
_SCAN = """
import sys, sysconfig, time
import dask.config
from gateway_client._engines import find_engine
from gateway_client._software import SoftwareChoice
began = time.perf_counter()
SoftwareChoice().select(find_engine(None))
sysconfig.get_paths()
sys.path[:], sys.platform = [*sys.path[1:4], sys.argv[1]], sys.argv[2]
assert len(SoftwareChoice("sync").select(find_engine(None)).pip) >= 290
print(time.perf_counter() - began)
"""


def software(rounds: int) -> None:
    """Building, starting with, and changing a user's software"""
    with running(OURS, f"{FROM_WHEELS}c.UnsafeLocalBackend.warm_start = False") as server:
        for title, packages in (("large", _LARGE), ("small", _SMALL)):
            _builds(server, title, packages, min(rounds, 3))
        _starts(server, rounds)
        _edits(server, rounds)
        _scans(server.directory, rounds)


def _client(server: Running, user: str = "alice") -> Gateway[Blocking]:
    return Gateway(server.url, auth=BasicAuth(user, PASSWORD), progress=False)


def _timed(work: Callable[[], object]) -> float:
    settle()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _builds(server: Running, title: str, packages: list[str], rounds: int) -> None:
    """uv alone installs exactly what the build holds, from the same wheels on the same disk."""

    def build() -> None:
        name = gateway.submit(software=packages)
        until(lambda: [one.status for one in gateway.list_builds()] == ["ready"], 600, 0.05)
        gateway.stop_cluster(name)

    def uv_alone() -> None:
        uv = find_uv_bin()
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, target], check=True)
        install = [uv, "pip", "install", "--quiet", "--python", target, "--compile-bytecode"]
        sources = ["--cache-dir", f"{target}/cache", "--no-index", "--find-links", str(_WHEELS)]
        subprocess.run([*install, *sources, "--no-deps", *pins], check=True)

    ours, alone = [], []
    for number in range(rounds):
        gateway = _client(server, f"{title}-{number}")
        ours.append(_timed(build))
        report = gateway.get_build(gateway.list_builds()[0].id)
        pins = [f"{name}=={version}" for name, version in report.installed.items()]
        with tempfile.TemporaryDirectory(dir=server.directory) as target:
            alone.append(_timed(uv_alone))
    print(f"  The {title} build has {len(pins)} packages in {(report.size or 0) / 2**20:.1f} MiB.")
    steps = re.findall(r"(?m)^(\w+) .* in ([\d.]+m?s)$", gateway.get_build_log(report.id))
    print(f"  Its steps: {', '.join(map(' '.join, steps))}.")
    ratio = show("a first build", ours, "s") / show("uv alone", alone, "s")
    judge("times uv alone", ratio, most=1.5)


def _starts(server: Running, rounds: int) -> None:
    gateway = _client(server)

    def start(packages: list[str] | None) -> float:
        settle()
        began = time.perf_counter()
        with gateway.new_cluster(software=packages, n_workers=2) as cluster:
            cluster.get_client().submit(sum, [1, 2]).result()
            return time.perf_counter() - began

    choices = {"no software, cold": None, "small software": _SMALL, "large software": _LARGE}
    times = [[start(packages) for packages in choices.values()] for _ in range(rounds + 1)][1:]
    cold, small, large = (
        show(f"a first result with {title}", column, "s")
        for title, column in zip(choices, zip(*times, strict=True), strict=True)
    )
    judge("times a cold start, small", small / cold, most=1.25)
    judge("times a cold start, large", large / cold, most=1.25)


def _edits(server: Running, rounds: int) -> None:
    """The user's code is this repository, and their packages are those of this environment."""
    (work := server.directory / "work").mkdir()
    times = []
    with (
        contextlib.chdir(work),
        _client(server).new_cluster(software="sync", n_workers=2) as cluster,
    ):
        cluster.wait_for_workers(2)
        for number in range(rounds):
            (work / "edited.py").write_text(f"N = {number}")
            times.append(_timed(cluster.sync))
    judge("seconds for sync() of one edit", show("sync()", times, "s"), most=1)


def _scans(directory: Path, rounds: int) -> None:
    """Each package has the metadata of a real one. The time includes importing the scanner."""
    library = directory / "scanned/site-packages"
    real = itertools.cycle(sorted(Path(sysconfig.get_path("purelib")).glob("*.dist-info")))
    for number, metadata in zip(range(300), real, strict=False):
        copy = library / f"p{number}_{metadata.name}"
        shutil.copytree(metadata, copy, ignore=shutil.ignore_patterns("direct_url.json"))
    for platform in ("linux", "darwin"):
        command = [sys.executable, "-c", _SCAN, str(library), platform]
        times = [float(subprocess.check_output(command, cwd=library.parent)) for _ in range(rounds)]
        judge("seconds", show(f"scanning 300 packages, as on {platform}", times, "s"), most=0.5)
