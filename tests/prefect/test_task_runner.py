"""Prefect's own task runner, with Prefect's temporary server on loopback."""

import os
import subprocess
import sys

FLOW = """
from distributed import get_worker
from prefect import flow, task
from prefect_dask import DaskTaskRunner

@task
def square(x):
    return x * x, get_worker().name

runner = DaskTaskRunner(
    cluster_class="gateway_client.GatewayCluster",
    cluster_kwargs={"worker_memory": "1 GiB"},
    adapt_kwargs={"minimum": 1, "maximum": 1},
)

@flow(task_runner=runner)
def squares():
    return square.map([2, 3]).result()

for value, worker in squares():
    print("result", value, worker)
"""


def test_a_flow_gets_a_cluster_for_its_tasks_which_ends_with_it(server, gateway, tmp_path):
    settings = {
        "PREFECT_HOME": str(tmp_path),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "150",
        "DO_NOT_TRACK": "1",
    }
    environment = server.client_environment() | settings
    for name in os.environ.keys() & {"PREFECT_API_URL", "PREFECT_PROFILE"}:
        del environment[name]
    flow = FLOW.replace('"1 GiB"}', f'"1 GiB", "environment": {settings}}}')
    output = subprocess.check_output([sys.executable, "-c", flow], env=environment, text=True)
    [cluster] = gateway.list_clusters("all")
    results = [line.split()[1:] for line in output.splitlines() if line.startswith("result")]
    assert results == [[value, f"{cluster.name}-worker-1"] for value in ("4", "9")]
    assert cluster.reason.code == "requested"
