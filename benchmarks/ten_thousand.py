"""Ten thousand clusters on PostgreSQL, and the death of their leader."""

import contextlib
import signal
import time

import psutil
from cryptography.fernet import Fernet

from tests.rigs.postgres import Postgres

from .fleet import IDLE_SECONDS, WORKERS, create_all, simulated
from .gateways import OURS, running
from .tools import judge, settle, show, until

# A site with this many clusters raises its limit on open files. The benchmark's account may be
# unable to, and needs only one for each cluster, so the gateway is told that it has more.
_CONFIG = """
import gateway_server._proxy.allowances
gateway_server._proxy.allowances.open_files_limit = lambda: 131072
c.DaskGateway.db_url, c.DaskGateway.db_encrypt_keys = {url!r}, [{key!r}]
"""


def ten_thousand(rounds: int, count: int = 10_000) -> None:
    """10,000 clusters of 10 simulated workers on PostgreSQL, all with their agents on the leader"""
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(Postgres()).new_database()
        config = _CONFIG.format(url=url, key=Fernet.generate_key().decode())
        leader, ask = stack.enter_context(simulated(config))
        show("create all", [create_all(leader, ask, count)], "s")
        follower = stack.enter_context(running(OURS, leader.config, signal.SIGKILL))
        settle()
        processes = [psutil.Process(one.process.pid) for one in (leader, follower)]
        processes[1].cpu_percent()
        idle = show("the leader: idle", [processes[0].cpu_percent(IDLE_SECONDS)], "%")
        show("the follower: idle", [processes[1].cpu_percent()], "%")
        memory = show("the leader: memory", [processes[0].memory_info().rss / 2**20], "MiB")
        show("the follower: memory", [processes[1].memory_info().rss / 2**20], "MiB")

        began = time.perf_counter()
        leader.process.kill()
        leader.process.wait()
        ask("forget-checks")
        until(lambda: ask("checked") == count * (1 + WORKERS), 600, 0.2)
        show("kill -9 until all members are checked", [time.perf_counter() - began], "s")
        until(lambda: ask() == count * WORKERS, 600, 0.2)
        adopting = show("and until all agents have orders", [time.perf_counter() - began], "s")
        show("the new leader: memory", [processes[1].memory_info().rss / 2**20], "MiB")
        judge("MiB", memory, most=1024)
        judge("percent of a core when idle", idle, most=25)
        judge("seconds until a new leader has adopted all", adopting, most=30)
