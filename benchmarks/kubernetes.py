"""On the Kubernetes rig: a first result with a warm pool, and scaling against kubectl."""

import argparse
import os
import time
from typing import Any

from tests.rigs.kubernetes.access import Namespace, Release

from .tools import judge, settle, show, until

WORKERS = 10
_SMALL = {"scheduler_cores": 0.05, "worker_cores": 0.05, "cores_limit": 1, "worker_memory": "512Mi"}
_POOL: dict[str, Any] = {
    "backend": {"warm_pools": {"usual": {"schedulers": 1, "workers": 2}}},
    "gateway": {
        "extraConfig": """
from gateway_server.options import Options, String
c.Backend.cluster_options = Options(
    String("memory", "512Mi"),
    handler=lambda chosen: dict.fromkeys(["scheduler_memory", "worker_memory"], chosen.memory),
)
"""
    },
}


def pool(release: Any, rounds: int) -> None:
    """The same gateway starts both kinds in turn. Pods of another size match no pool."""

    namespace, gateway = release.namespace, release.client()
    times: dict[str, list[float]] = {"without a pool": [], "with a pool": []}
    for _ in range(1 + rounds):
        for what, memory in zip(times, ("513Mi", "512Mi"), strict=True):
            until(
                lambda: release.ready_spares() == len(namespace.of_clusters("pods")) == 3, 300, 0.5
            )
            settle()
            began = time.perf_counter()
            cluster = gateway.new_cluster(n_workers=2, memory=memory)
            with cluster, cluster.get_client() as client:
                assert client.submit(abs, -1).result() == 1
                times[what].append(time.perf_counter() - began)
                client.wait_for_workers(2)
    # The first round loads the client's own modules.
    cold, warm = (show(f"first result {what}", values[1:], "s") for what, values in times.items())
    judge("seconds with a pool", warm, most=1)
    judge("times as soon", cold / warm, least=5)


def compare(release: Any, rounds: int) -> None:
    """Either way, the clock stops when the same scheduler has all the workers."""
    namespace, gateway = release.namespace, release.client()
    scaled, direct = [], []
    with gateway.new_cluster() as cluster, cluster.get_client() as client:

        def seconds_since(began: float) -> float:
            until(lambda: len(client.nthreads()) == WORKERS, 300, 0.1)
            return time.perf_counter() - began

        def until_empty() -> None:
            until(lambda: len(namespace.list("pods")) == 2 and not client.nthreads(), 300, 0.5)
            settle()

        for turn in range(rounds):
            until_empty()
            began = time.perf_counter()
            cluster.scale(WORKERS)
            scaled.append(seconds_since(began))
            workers = [
                p for p in namespace.of_clusters("pods") if "worker" in p["metadata"]["name"]
            ]
            twins = [_twin(pod, f"direct-{turn}-{index}") for index, pod in enumerate(workers)]
            cluster.scale(0)

            until_empty()
            began = time.perf_counter()
            namespace.kubectl(
                "create", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": twins}
            )
            direct.append(seconds_since(began))
            namespace.kubectl("delete", "pods", "--selector", "direct")
    ours = show(f"scale 0 to {WORKERS}", scaled, "s")
    judge("times as long", ours / show("kubectl create", direct, "s"), most=1.2)


def _twin(pod: dict[str, Any], name: str) -> dict[str, Any]:
    del pod["spec"]["nodeName"]
    for variable in pod["spec"]["containers"][0]["env"]:
        if variable["name"] == "CLUSTER_GATEWAY_MEMBER":
            variable["value"] = name
    metadata = {"name": name, "labels": {"direct": "yes"}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench-kubernetes ARGS=")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("work", nargs="?", choices=["pool", "scale"], help="By default both.")
    arguments = parser.parse_args()
    values = {"clusterConfig": {"image": os.environ["TEST_DASK_IMAGE"], **_SMALL}}
    for name, work, more in (("pool", pool, _POOL), ("scale", compare, {})):
        if arguments.work in (None, name):
            release = Release(namespace := Namespace(), values | more).apply()
            work(release, arguments.rounds)
            namespace.delete()
