"""What it costs the gateway to keep clusters' histories of use, and to check budgets."""

import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from .fleet import WORKERS, simulated
from .tools import judge, show, until

_CLUSTERS, _SECONDS = 1000, 62
_COSTS = "c.Costs.update(prices={'default': {'core': 1}}, user_budget=1e9)"


def true_use(rounds: int) -> None:
    """1,000 clusters of 10 simulated workers with a budget, before and while they report use"""
    with simulated(_COSTS) as (gateway, ask):
        with ThreadPoolExecutor(32) as threads:
            create = "POST", "/api/v2/clusters", {"workers": WORKERS}
            created = list(threads.map(lambda _: gateway.call(*create), range(_CLUSTERS)))
        until(lambda: ask() == _CLUSTERS * WORKERS, 600, 0.05)
        time.sleep(3)
        process = psutil.Process(gateway.process.pid)
        show("silent", [process.cpu_percent(_SECONDS)], "%")
        ask("report-use")
        reporting = show("reporting", [process.cpu_percent(_SECONDS)], "%")
        for cluster in created[::50]:
            if not gateway.call("GET", f"/api/v2/clusters/{cluster['name']}/use")["workers"]:
                raise RuntimeError("A history has not arrived.")
        judge("percent of a core for the whole gateway", reporting, most=5)
