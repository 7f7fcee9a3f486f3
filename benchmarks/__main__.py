import argparse
import compileall
import os
import platform
from importlib.metadata import version

from .allocation import allocation
from .commands import commands
from .comparisons import create, gather, read
from .fleet import fleet
from .history import history
from .large_cluster import large
from .maps import maps
from .relay import relay
from .software import software
from .starts import start
from .ten_thousand import ten_thousand
from .tools import REPOSITORY
from .transfers import transfers
from .true_use import true_use
from .turns import turns
from .waiting import waiting

WORKS = {
    work.__name__: work
    for work in (
        start,
        read,
        create,
        gather,
        relay,
        fleet,
        ten_thousand,
        large,
        turns,
        allocation,
        true_use,
        history,
        transfers,
        maps,
        waiting,
        commands,
        software,
    )
}

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("works", nargs="*", help=f"Any of {', '.join(WORKS)}. By default all.")
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()
if unknown := set(arguments.works) - WORKS.keys():
    parser.error(f"there is no work called {unknown.pop()!r}")

# As pip does at an install, and has done for dask-gateway.
for package in ("gateway_server", "gateway_client", "gateway_agent", "backends", "migrations"):
    compileall.compile_dir(REPOSITORY / package, quiet=1)
print(f"{os.cpu_count()} cores, Python {platform.python_version()}, Dask {version('distributed')}")
print("Each figure is a median, with the range in brackets.")
for name in arguments.works or WORKS:
    print(f"\n{name}: {WORKS[name].__doc__}", flush=True)
    WORKS[name](arguments.rounds)
