"""One cluster with very many workers. Its cost must grow with their number, not its square."""

import psutil

from .fleet import simulated
from .tools import judge, show, until

_FEW, _MANY = 200, 2000
_CONFIG = f"c.DaskGateway.max_workers_per_cluster = {_MANY}"


def large(rounds: int) -> None:
    """The gateway's CPU to bring one cluster to 2,000 simulated workers, and to 200"""
    measured = [(measure(_FEW), measure(_MANY)) for _ in range(min(rounds, 3))]
    for index, work in enumerate(("scaling up", "stopping")):
        few = show(f"{work}: {_FEW} workers", [one[index] for one, _ in measured], "CPU-s")
        many = show(f"{work}: {_MANY} workers", [one[index] for _, one in measured], "CPU-s")
        judge(f"{work}, times that of {_FEW}", many / few, most=12)


def measure(workers: int) -> tuple[float, float]:
    """Return the CPU-seconds from a scale until all workers run, and from a stop until the end."""
    with simulated(_CONFIG) as (gateway, served):
        process = psutil.Process(gateway.process.pid)

        def cpu_seconds() -> float:
            return float(sum(process.cpu_times()[:2]))

        # The first worker pays for imports and caches, which would flatter the ratio.
        path = (
            "/api/v2/clusters/" + gateway.call("POST", "/api/v2/clusters", {"workers": 1})["name"]
        )
        until(lambda: served() == 1)
        began = cpu_seconds()
        gateway.call("POST", f"{path}/scale", {"count": workers})
        until(lambda: served() == workers, 1200, 0.1)
        scaled = cpu_seconds()
        gateway.call("DELETE", path)
        until(lambda: gateway.call("GET", path)["status"] == "stopped", 1200, 0.5)
        return scaled - began, cpu_seconds() - scaled
