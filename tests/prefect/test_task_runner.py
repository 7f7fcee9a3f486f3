"""Prefect's own task runner. It runs no flow, whose server would take minutes to set up."""

from distributed import get_worker


def test_it_makes_adapts_and_stops_a_cluster(server, gateway, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    monkeypatch.setenv("DO_NOT_TRACK", "1")
    from prefect_dask import DaskTaskRunner

    runner = DaskTaskRunner(
        cluster_class="gateway_client.GatewayCluster",
        cluster_kwargs={"address": server.url, "auth": gateway.auth, "worker_memory": "1 GiB"},
        adapt_kwargs={"minimum": 1, "maximum": 1},
    )
    with runner:
        worker = runner.client.submit(lambda: get_worker().name).result(120)
    [cluster] = gateway.list_clusters("all")
    assert worker == f"{cluster.name}-worker-1"
    assert cluster.reason.code == "requested"
