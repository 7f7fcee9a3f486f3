"""A first result on the Slurm or the YARN rig, beside the first release."""

import argparse
import os

from .gateways import FIRST_RELEASE, OURS, first_release
from .starts import ACCOUNT, AT_CREATE, Way, first_results
from .tools import judge

# All timings are the defaults. The members are small enough for the rigs.
_CONFIG = """
c.DaskGateway.backend_class = {backend!r}
c.SimpleAuthenticator.allow_impersonation = True
c.Backend.api_url = "http://" + c.Proxy.address
c.ClusterConfig.update(scheduler_memory="384 MiB", worker_memory="512 MiB")
"""
_ON_YARN = "import sys; c.YarnClusterConfig.python = sys.executable"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-queues ARGS=")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("backend", choices=["slurm", "yarn"])
    arguments = parser.parse_args()
    config, user = _CONFIG.format(backend=arguments.backend), ACCOUNT
    if arguments.backend == "yarn":
        config, user, os.environ["HADOOP_USER_NAME"] = config + _ON_YARN, "alice", "gateway"
    kinds = {FIRST_RELEASE: first_release(), "ours": OURS}
    ways = {f"{arguments.backend}: {w}": Way(k, config, AT_CREATE, user) for w, k in kinds.items()}
    before, now = first_results(ways, arguments.rounds)
    judge(f"share of {FIRST_RELEASE}'s time", now / before, most=0.75)
