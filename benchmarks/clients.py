"""What a user's program does. It runs with either gateway's client, in that one's environment."""

import importlib
import json
import os
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import distributed
import psutil

from .tools import settle, until

# dask-gateway's finalizers can deadlock its client, so none is ever run.
_kept: list[object] = []


def first_result(gateway: Any, rounds: int, keywords: dict[str, Any]) -> list[float]:
    """Unless `keywords` have `n_workers`, the workers are asked for once the cluster runs."""
    times = []
    for _ in range(1 + rounds):
        settle()
        began = time.perf_counter()
        cluster = gateway.new_cluster(**keywords)
        if "n_workers" not in keywords:
            cluster.scale(2)
        client = cluster.get_client()
        assert client.submit(abs, -1).result() == 1
        times.append(time.perf_counter() - began)
        client.wait_for_workers(2)
        client.close()
        cluster.shutdown()
        _kept.append((cluster, client))
        until(lambda: not gateway.list_clusters(["running", "stopping"]), period=0.2)
    return times[1:]  # The first loads the client's own modules.


def gather(gateway: Any, rounds: int, size: int) -> dict[str, list[float]]:
    """By each way to the scheduler in turn, so that all meet the same state of the machine."""
    cluster = gateway.new_cluster()
    cluster.scale(1)
    client = cluster.get_client()
    client.publish_dataset(data=client.submit(os.urandom, size))
    address = client.scheduler_info()["address"]
    ways = {"direct": distributed.Client(address, security=cluster.security), "default": client}
    if cluster.scheduler_address.startswith("gateway+ws"):
        plain = cluster.scheduler_address.replace("+ws", "")
        ways["pass-through"] = distributed.Client(plain, security=cluster.security)
    times: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(1 + rounds):
        for way, through in ways.items():
            future, began = through.get_dataset("data"), time.perf_counter()
            assert len(through.gather(future, direct=False)) == size
            times[way].append(time.perf_counter() - began)
    for through in ways.values():
        through.close()
    cluster.shutdown()
    return {way: values[1:] for way, values in times.items()}


def between_workers(gateway: Any, rounds: int, size: int, pid: int) -> dict[str, Any]:
    """One worker's result goes to a worker of its network, and to one of another, in turn."""
    groups = {"near": {"n_workers": 2}, "far": {"backend": "far", "n_workers": 1}}
    taken: dict[str, Any] = {way: defaultdict(list) for way in ("direct", "relayed")}
    with gateway.new_cluster(worker_groups=groups) as cluster, cluster.get_client() as client:
        client.wait_for_workers(3)
        pids = client.run(os.getpid)
        sender, near, far = sorted(pids, key=lambda address: ".relay." in address)
        assert ".relay." in far and ".relay." not in near, pids

        def clocks(receiver: str) -> dict[str, float]:
            processes = {"sender": pids[sender], "gateway": pid, "receiver": pids[receiver]}
            cpu = {name: sum(psutil.Process(p).cpu_times()[:2]) for name, p in processes.items()}
            return cpu | {"time": time.perf_counter()}

        for number in range(1 + rounds):
            for way, receiver in (("direct", near), ("relayed", far)):
                data = client.submit(os.urandom, size, workers=[sender], pure=False)
                distributed.wait(data)
                before = clocks(receiver)
                assert client.submit(len, data, workers=[receiver], pure=False).result() == size
                if number:  # The first opens the connections.
                    for name, after in clocks(receiver).items():
                        taken[way][name].append(after - before[name])
    return taken


def shuffle(gateway: Any, rounds: int, under_way: str) -> list[float]:
    """Each of three workers sends to both others. The file exists while they do."""
    import dask.array as da

    groups = {name: {"backend": name, "n_workers": 1} for name in ("near", "far", "further")}
    times = []
    with gateway.new_cluster(worker_groups=groups) as cluster, cluster.get_client() as client:
        client.wait_for_workers(3)
        rows = da.ones((8192, 8192), chunks=(256, -1))
        for _ in range(1 + rounds):
            began = time.perf_counter()
            assert rows.rechunk((-1, 256), method="p2p").sum().compute() == rows.size
            times.append(time.perf_counter() - began)
            Path(under_way).touch()
        Path(under_way).unlink()
    return times[1:]  # The first loads NumPy on the workers.


if __name__ == "__main__":
    package, url, user, password, work, arguments = sys.argv[1:]
    module = importlib.import_module(package)
    connected = module.Gateway(url, auth=module.BasicAuth(user, password))
    print(json.dumps(globals()[work](connected, *json.loads(arguments))), flush=True)
    os._exit(0)
